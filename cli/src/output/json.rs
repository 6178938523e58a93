use anyhow::Result;
use spanscope_analyzer::Report;

use super::detail::Detail;

/// Lists are whole unless `--top` is given.
pub fn render(mut report: Report, detail: &Detail) -> Result<Vec<u8>> {
    if !detail.tree {
        report.tree.clear();
    }
    if let Some(top) = detail.top {
        report.findings.truncate(top.get());
        report.endpoints.truncate(top.get());
        report.statements.truncate(top.get());
        report.frames.truncate(top.get());
    }
    pretty(&report)
}

pub fn pretty(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(value)?;
    json.push(b'\n');
    Ok(json)
}
