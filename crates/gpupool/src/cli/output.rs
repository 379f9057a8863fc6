//! Results as people read them, and the file that `-o` names.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use comfy_table::{Table, presets};
use gpupool_runtime::folders;

use crate::{Ending, Error, Result, Run};

/// Columns under their headings.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings).add_rows(rows);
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

/// One line on how a run went, and how to go on.
pub fn summary(run: &Run) -> String {
    let units = (run.units - run.resumed_units) as f64;
    let working = run.devices.iter().filter(|device| device.units > 0);
    let shares: Vec<_> = working
        .map(|device| format!(", {:.0}% on {}", 100.0 * device.units as f64 / units, device.id))
        .collect();
    let done = format!("{} units in {:.2} s{}", metric(units), run.seconds, shares.concat());
    let why = match run.ending {
        Ending::Complete => return done,
        Ending::TimeLimit => "time is up",
        Ending::Interrupted => "interrupted",
    };
    let next = run.saved_to.as_ref().map_or("no progress is saved".into(), |path| {
        format!("progress is saved in {}: repeat the command to go on", path.display())
    });
    format!("{why} after {done}; {next}")
}

/// A file for a printed result, which appears whole or not at all.
pub struct OutputFile(PathBuf);

impl OutputFile {
    /// Fails before the job, if the file is one that is `in_use` or cannot be written.
    pub fn new(path: &Path, in_use: &[&Path]) -> Result<Self> {
        let file = Self(folders::resolve(path)?);
        if path.is_dir() {
            return Err(Error::input("the output is a folder").at(path.display()));
        }
        if !file.is_special() {
            folders::check_distinct(path, in_use)?;
            file.draft().map_err(|error| Error::io(path, error.kind().into()))?;
        }
        Ok(file)
    }

    pub fn is_json(&self) -> bool {
        self.0.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    }

    /// Whether it is a pipe or a device, which must not be replaced.
    fn is_special(&self) -> bool {
        self.0.metadata().is_ok_and(|found| !found.is_file())
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        builder.tempfile_in(self.0.parent().unwrap_or(&self.0))
    }

    pub fn write(&self, text: &str) -> Result<()> {
        self.fill(|file| file.write_all(text.as_bytes()))
    }

    pub fn fill(&self, write: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let replace = || {
            let mut draft = self.draft()?;
            if let Ok(old) = self.0.metadata() {
                draft.as_file().set_permissions(old.permissions())?;
            }
            write(&mut draft)?;
            draft.as_file().sync_all()?;
            draft.persist(&self.0).map(drop).map_err(io::Error::from)
        };
        if self.is_special() {
            std::fs::File::create(&self.0).and_then(|mut file| write(&mut file))
        } else {
            replace()
        }
        .map_err(|error| Error::io(&self.0, error))
    }
}
