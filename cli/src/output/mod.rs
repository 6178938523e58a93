//! The output formats, and where they go.

pub mod content;
pub mod detail;
pub mod folded;
pub mod html;
pub mod json;
pub mod layout;
pub mod markdown;
pub mod stacks;
pub mod svg;
pub mod text;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::layout::Layout;
use crate::input::Inputs;

const DEFAULT_WIDTH: usize = 80;
const MAX_WIDTH: usize = 120;

/// How a comparison is written.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For programs
    Json,
    /// For a comment on a pull request
    Markdown,
}

pub enum Destination {
    StandardOutput,
    StandardError,
    File(PathBuf),
}

impl Destination {
    /// Refuses a file that holds measurements, which cannot be made again.
    pub fn new(path: Option<PathBuf>, inputs: &[&Inputs]) -> Result<Self> {
        let Some(path) = path.filter(|path| path != "-") else { return Ok(Self::StandardOutput) };
        let is_capture = path.extension().is_some_and(|it| it == "spanscope") && path.exists();
        ensure!(
            !is_capture && !inputs.iter().any(|inputs| inputs.includes(&path)),
            "{}: will not overwrite a capture",
            path.display()
        );
        Ok(Self::File(path))
    }

    /// The columns that text may take.
    pub fn width(&self) -> usize {
        let terminal = match self {
            Self::StandardOutput => terminal_size::terminal_size_of(io::stdout()),
            Self::StandardError => terminal_size::terminal_size_of(io::stderr()),
            Self::File(_) => None,
        };
        terminal.map_or(0, |(width, _)| usize::from(width.0)).clamp(DEFAULT_WIDTH, MAX_WIDTH)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::StandardOutput => print(io::stdout().lock(), bytes).context("standard output"),
            Self::StandardError => print(io::stderr().lock(), bytes).context("standard error"),
            Self::File(path) => {
                std::fs::write(path, bytes).with_context(|| path.display().to_string())
            }
        }
    }

    /// Writes `value` as JSON, or else what `content` says of it.
    pub fn write_as(
        &self,
        format: Format,
        value: &impl serde::Serialize,
        content: impl Fn(&mut dyn Layout),
    ) -> Result<()> {
        match format {
            Format::Json => self.write(&json::pretty(value)?),
            Format::Text => {
                let mut page = text::Page::new(self.width(), usize::MAX);
                content(&mut page);
                self.write_styled(&page.into_text())
            }
            Format::Markdown => {
                let mut page = markdown::Markdown::new(usize::MAX);
                content(&mut page);
                self.write(page.into_text().as_bytes())
            }
        }
    }

    /// Colours are kept only for a terminal, and only without `NO_COLOR`.
    pub fn write_styled(&self, text: &str) -> Result<()> {
        match self {
            Self::StandardOutput => {
                print(anstream::stdout().lock(), text.as_bytes()).context("standard output")
            }
            Self::StandardError => {
                print(anstream::stderr().lock(), text.as_bytes()).context("standard error")
            }
            Self::File(_) => self.write(anstream::adapter::strip_str(text).to_string().as_bytes()),
        }
    }
}

/// Markup is of no use on a terminal, so it goes to this file then.
pub fn file_for_terminal(name: &str) -> Option<PathBuf> {
    io::stdout()
        .is_terminal()
        .then(|| name.into())
        .inspect(|_| crate::tell(format_args!("writing {name}")))
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
