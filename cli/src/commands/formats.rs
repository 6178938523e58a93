//! The tables of output formats, from which `--format` takes its values and its help.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;
use spanscope_analyzer::Report;

use crate::document::{Document, Medium};
use crate::export::stacks::View;
use crate::export::{folded, svg};
use crate::output::tell;
use crate::render::{html, markdown, text};

pub const DEFAULT_SVG: &str = "spanscope.svg";

/// The formats of `report`, `diff` and `check`.
const RESULT_FORMATS: &[Format<Writer>] = &[
    Format::new("text", "For a terminal", Writer::Document(text::render, Medium::Linear)),
    Format::new("json", "For programs; a report in it can serve as a baseline", Writer::Json),
    Format::new(
        "html",
        "One page, which works offline",
        Writer::Document(html::render, Medium::Interactive),
    )
    .or_file("spanscope.html"),
    Format::new(
        "markdown",
        "For a comment on a pull request",
        Writer::Document(markdown::render, Medium::Linear),
    ),
];

/// The formats of `flame`.
const FLAME_FORMATS: &[Format<Exporter>] = &[
    Format::<Exporter>::new("svg", "A picture", svg::flamegraph).or_file(DEFAULT_SVG),
    Format::new("folded", "Stacks with nanoseconds, for other tools", folded::stacks),
];

/// One value of `--format`.
#[derive(Clone, Copy)]
pub struct Format<W> {
    name: &'static str,
    help: &'static str,
    file_for_terminal: Option<&'static str>,
    pub writer: W,
}

/// How a command's result becomes output.
#[derive(Clone, Copy)]
pub enum Writer {
    /// The result is serialized as it is.
    Json,
    /// A document is composed for this medium, and rendered to a width by this function.
    Document(fn(&Document, usize) -> String, Medium),
}

/// Writes the call tree of a report.
pub type Exporter = fn(&Report, View) -> Result<Vec<u8>>;

impl<W: Copy> Format<W> {
    const fn new(name: &'static str, help: &'static str, writer: W) -> Self {
        Self { name, help, file_for_terminal: None, writer }
    }

    /// Marks a format that is of no use on a terminal, and goes to this file instead.
    const fn or_file(self, name: &'static str) -> Self {
        Self { file_for_terminal: Some(name), ..self }
    }

    /// The file to write, given the user's `--output`. None stands for standard output.
    pub fn file(&self, output: Option<PathBuf>) -> Option<PathBuf> {
        output.or_else(|| {
            let name = self.file_for_terminal.filter(|_| io::stdout().is_terminal())?;
            tell(format_args!("writing {name}"));
            Some(name.into())
        })
    }
}

impl ValueEnum for Format<Writer> {
    fn value_variants<'a>() -> &'a [Self] {
        RESULT_FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.help))
    }
}

impl ValueEnum for Format<Exporter> {
    fn value_variants<'a>() -> &'a [Self] {
        FLAME_FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.help))
    }
}
