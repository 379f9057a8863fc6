//! `gpupool report`.

use std::path::Path;

use serde_json::json;

use super::{Exit, Session};
use crate::{Report, Result};

pub fn run(input: &Path, session: &Session) -> Result<Exit> {
    let beside = input.with_extension(if input == "-" { "" } else { "html" });
    let path = session.settings.output.as_deref().unwrap_or(&beside);
    let page = (path != "-").then(|| session.output_at(path, &["html"], &[input])).transpose()?;
    let report = Report::open(input)?;
    let Some(page) = page else {
        let print = |to: &mut dyn std::io::Write| to.write_all(report.to_html().as_bytes());
        return session.print_last(print).map(|()| Exit::Done);
    };
    page.write(&report.to_html())?;
    let Report { events, skipped_lines, dropped_events, .. } = report;
    if skipped_lines > 0 {
        session.observer().notice(format!("lines that were cut off or damaged: {skipped_lines}"));
    }
    let result = json!({
        "events": events, "skipped_lines": skipped_lines, "dropped_events": dropped_events,
        "jobs": report.jobs(),
    });
    session.print_only(&json!({ "result": result }), &format!("wrote {}\n", path.display()))?;
    Ok(Exit::Done)
}
