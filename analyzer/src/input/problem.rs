//! Why an input cannot be read.

use std::io;

use spanscope_format::ReadError;

/// What is wrong with an input.
#[derive(Debug, thiserror::Error)]
pub enum InputProblem {
    /// It has no content.
    #[error("the file is empty")]
    Empty,
    /// It is in no known format.
    #[error("it is neither a spanscope capture nor JSON nor folded stacks")]
    Foreign,
    /// It is JSON of some other kind.
    #[error("it is JSON, but holds no trace of OTLP, Jaeger or Zipkin v2")]
    NoTraces,
    /// It is the output of `report --format json`.
    #[error("it is a saved report, which only `diff` and `check` read, and only from a plain file")]
    SavedReport,
    /// It begins with the byte order mark of UTF-16.
    #[error("it is UTF-16 text, and JSON must be UTF-8; save it again as UTF-8")]
    Utf16,
    /// It is folded stacks with a line beyond the limit.
    #[error("a line of its stacks is over 16 MiB")]
    LongLine,
    /// It is not valid JSON.
    #[error("broken JSON at line {line}, column {column}: {cause}")]
    Json {
        /// The line of the fault, counting from 1.
        line: usize,
        /// The column of the fault, counting from 1.
        column: usize,
        /// What the parser said.
        cause: String,
    },
    /// It is a capture whose header cannot be used.
    #[error(transparent)]
    Capture(#[from] ReadError),
    /// Reading or unpacking it failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
