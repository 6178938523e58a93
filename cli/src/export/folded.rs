//! Folded stacks as a file, for other flamegraph tools.

use anyhow::Result;
use spanscope_analyzer::Report;

use super::stacks::{self, View};

pub fn stacks(report: &Report, view: View) -> Result<Vec<u8>> {
    let lines = stacks::lines(report, view, |_, name| stacks::frame(name))?;
    Ok((lines.join("\n") + "\n").into_bytes())
}
