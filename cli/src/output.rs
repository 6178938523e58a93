//! Where output goes: to a standard stream or to a file. Messages to the user go through [`tell`].

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use spanscope_analyzer::text::printable;

const DEFAULT_WIDTH: usize = 80;
const MAX_WIDTH: usize = 120;

/// The place that a command writes its result to.
pub enum Destination {
    StandardOutput,
    StandardError,
    File(PathBuf),
}

impl Destination {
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

    /// Writes text that may have colours. They are kept only on a terminal without `NO_COLOR`.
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

/// Writes one line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "spanscope: {}", printable(&message.to_string()));
}

/// A closed pipe is no error: it means that a reader such as `head` has seen enough.
fn print(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
