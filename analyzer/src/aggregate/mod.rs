//! Sums over all requests, and the report's tables made from them.

mod bands;
mod distribution;
mod estimates;
mod paths;
mod periods;
mod presence;
mod process;
mod sightings;
mod summary;
mod waterfall;

pub(crate) use distribution::Distribution;
pub use distribution::Latency;
pub(crate) use estimates::in_proportion;
pub(crate) use paths::{MAX_PATHS, Path, PathId, Paths};
pub(crate) use periods::{PeriodsByKind, timelines};
pub(crate) use presence::Presence;
pub(crate) use process::{Process, Series};
pub(crate) use sightings::{Example, Measured, Sightings};
pub(crate) use summary::Summary;
pub use waterfall::Lane;
pub(crate) use waterfall::Waterfall;
