use std::path::PathBuf;

use anyhow::Result;
use spanscope_analyzer::Options;

use crate::input::{Inputs, Selection};
use crate::output::{Destination, detail, file_for_terminal, html, json, markdown, text};

#[derive(clap::Args)]
pub struct Report {
    /// Captures, OTLP, Jaeger or Zipkin JSON, or folded stacks: files, folders, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    detail: detail::Detail,
    /// How to write it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file [default: standard output; spanscope.html if a page would go to a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For programs, and as a baseline
    Json,
    /// One page with charts, which works offline
    Html,
    /// For a comment on a pull request
    Markdown,
}

impl Report {
    pub fn execute(self) -> Result<()> {
        let inputs = Inputs::find(&self.inputs)?;
        let charts = self.format == Format::Html;
        let output = self.output.or_else(|| charts.then(|| file_for_terminal("spanscope.html"))?);
        let destination = Destination::new(output, &[&inputs])?;
        let report =
            self.detail.sorted(inputs.analyze(Options { charts, ..self.selection.options()? })?);
        match self.format {
            Format::Text => {
                destination.write_styled(&text::render(&report, &self.detail, destination.width()))
            }
            Format::Html => destination.write(html::render(&report, &inputs.title())?.as_bytes()),
            Format::Markdown => {
                destination.write(markdown::render(&report, self.detail.top()).as_bytes())
            }
            Format::Json => destination.write(&json::render(report, &self.detail)?),
        }
    }
}
