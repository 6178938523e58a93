//! Why an analysis gives no report.

use crate::input::InputProblem;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input could not be read.
    #[error("{name}: {problem}")]
    Input {
        /// The name that it was read under.
        name: String,
        /// What is wrong with it.
        problem: InputProblem,
    },
    /// [`Options::endpoint`](crate::Options::endpoint) matched nothing.
    #[error("no endpoint matches \"{wanted}\"; the largest are: {}", known.join(", "))]
    NoSuchEndpoint {
        /// What was asked for.
        wanted: String,
        /// The names of the largest endpoints.
        known: Vec<String>,
    },
}
