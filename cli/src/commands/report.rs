use std::path::PathBuf;

use anyhow::Result;

use crate::input::{Inputs, Selection};
use crate::output::{Destination, json, text};

#[derive(clap::Args)]
pub struct Report {
    /// Captures, OTLP, Jaeger or Zipkin JSON, or folded stacks: files, folders, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    detail: text::Detail,
    /// Text for people, or JSON for programs
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Report {
    pub fn execute(self) -> Result<()> {
        let inputs = Inputs::find(&self.inputs)?;
        let destination = Destination::new(self.output, &inputs)?;
        let report = self.detail.sorted(inputs.analyze(self.selection.options()?)?);
        match self.format {
            Format::Text => {
                destination.write_styled(&text::render(&report, &self.detail, destination.width()))
            }
            Format::Json => destination.write(&json::render(report, &self.detail)?),
        }
    }
}
