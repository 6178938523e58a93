//! A place in the user's code.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The place of a span or a function in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Location {
    /// The span's or the function's name.
    pub span: Arc<str>,
    /// The source file. A build without debug information tells only the function.
    pub file: Option<Arc<str>>,
    /// The line in that file, counting from 1.
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.file.as_ref().unwrap_or(&self.span))?;
        self.line.map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}
