use std::path::PathBuf;

use anyhow::Result;

use crate::input::{Inputs, Selection};
use crate::output::stacks::View;
use crate::output::{Destination, file_for_terminal, folded, svg};
use crate::tell;

pub const DEFAULT_SVG: &str = "spanscope.svg";

#[derive(clap::Args)]
pub struct Flame {
    /// Captures, OTLP, Jaeger or Zipkin JSON, or folded stacks: files, folders, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Which time to draw
    #[arg(long, value_enum, default_value_t)]
    view: View,
    /// A picture, or folded stacks in nanoseconds for other tools
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file [default: standard output; spanscope.svg if an SVG would go to a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Svg,
    Folded,
}

impl Flame {
    pub fn execute(self) -> Result<()> {
        let inputs = Inputs::find(&self.inputs)?;
        let output = self
            .output
            .or_else(|| (self.format == Format::Svg).then(|| file_for_terminal(DEFAULT_SVG))?);
        let destination = Destination::new(output, &[&inputs])?;
        let report = inputs.analyze(self.selection.options()?)?;
        report.input.warnings.iter().for_each(tell);
        destination.write(&match self.format {
            Format::Svg => svg::render(&report, self.view)?,
            Format::Folded => folded::render(&report, self.view)?,
        })
    }
}
