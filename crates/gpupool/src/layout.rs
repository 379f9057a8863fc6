//! Numbers and tables as people read them.

use comfy_table::{Table, presets};

/// Columns under their headings.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

/// A count to three figures, with a metric prefix.
pub fn metric(count: f64) -> String {
    let prefixes = ["", " k", " M", " G", " T", " P", " E"];
    let power = ((count.max(1.0).log10() / 3.0) as usize).min(prefixes.len() - 1);
    let scaled = count / 1000f64.powi(power as i32);
    let decimals = if power == 0 { 0 } else { 2usize.saturating_sub(scaled.log10() as usize) };
    format!("{scaled:.decimals$}{}", prefixes[power])
}
