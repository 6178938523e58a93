//! The time model: from a stream of spans to request trees, and from those to critical paths.

mod abandoned;
mod assembler;
mod critical_path;
mod fit;
mod forest;
mod line_up;
mod loose;
mod replay;
mod sampling;
mod stages;
mod streams;
#[cfg(test)]
mod tests;
mod waits;
mod worker;

pub(crate) use assembler::{Assembler, Orphans, Sink};
pub(crate) use critical_path::Timing;
pub(crate) use forest::{Linked, State};
pub(crate) use replay::saving;
pub(crate) use sampling::Sampling;
pub(crate) use stages::mark_stages;
pub(crate) use streams::cut_streams;
