//! The output formats, and where they go.

pub mod folded;
pub mod json;
pub mod stacks;
pub mod svg;
pub mod text;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::input::Inputs;

const DEFAULT_WIDTH: usize = 80;
const MAX_WIDTH: usize = 120;

pub enum Destination {
    StandardOutput,
    File(PathBuf),
}

impl Destination {
    /// Refuses a file that holds measurements, which cannot be made again.
    pub fn new(path: Option<PathBuf>, inputs: &Inputs) -> Result<Self> {
        let Some(path) = path.filter(|path| path != "-") else { return Ok(Self::StandardOutput) };
        let is_capture = path.extension().is_some_and(|it| it == "spanscope") && path.exists();
        ensure!(
            !is_capture && !inputs.includes(&path),
            "{}: will not overwrite a capture",
            path.display()
        );
        Ok(Self::File(path))
    }

    /// The columns that text may take.
    pub fn width(&self) -> usize {
        let terminal = terminal_size::terminal_size_of(io::stdout());
        match (self, terminal) {
            (Self::StandardOutput, Some((width, _))) => {
                usize::from(width.0).clamp(DEFAULT_WIDTH, MAX_WIDTH)
            }
            _ => DEFAULT_WIDTH,
        }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::StandardOutput => print(io::stdout().lock(), bytes),
            Self::File(path) => {
                std::fs::write(path, bytes).with_context(|| path.display().to_string())
            }
        }
    }

    /// Colours are kept only for a terminal, and only without `NO_COLOR`.
    pub fn write_styled(&self, text: &str) -> Result<()> {
        match self {
            Self::StandardOutput => print(anstream::stdout().lock(), text.as_bytes()),
            Self::File(_) => self.write(anstream::adapter::strip_str(text).to_string().as_bytes()),
        }
    }
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("standard output"),
    }
}
