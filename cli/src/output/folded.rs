use anyhow::Result;
use spanscope_analyzer::Report;

use super::stacks::{self, View};

pub fn render(report: &Report, view: View) -> Result<Vec<u8>> {
    let lines = stacks::lines(report, view, |node| stacks::frame(&node.name))?;
    Ok((lines.join("\n") + "\n").into_bytes())
}
