use std::io;

use spanscope_format::ReadError;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input could not be read.
    #[error("{name}: {problem}")]
    #[allow(missing_docs)]
    Input { name: String, problem: InputProblem },
    /// [`Options::endpoint`](crate::Options::endpoint) matched nothing.
    #[error("no endpoint matches \"{wanted}\"; the largest are: {}", known.join(", "))]
    #[allow(missing_docs)]
    NoSuchEndpoint { wanted: String, known: Vec<String> },
}

/// What is wrong with an input.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum InputProblem {
    #[error("the file is empty")]
    Empty,
    #[error("it is neither a spanscope capture nor JSON nor folded stacks")]
    Foreign,
    #[error("it is JSON, but holds no trace of OTLP, Jaeger or Zipkin v2")]
    NoTraces,
    #[error("it is a saved report, which only `diff` and `check` read, and only from a plain file")]
    SavedReport,
    #[error("it is UTF-16 text, and JSON must be UTF-8; save it again as UTF-8")]
    Utf16,
    #[error("a line of its stacks is over 16 MiB")]
    LongLine,
    #[error("broken JSON at line {line}, column {column}: {cause}")]
    Json { line: usize, column: usize, cause: String },
    #[error(transparent)]
    Capture(#[from] ReadError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
