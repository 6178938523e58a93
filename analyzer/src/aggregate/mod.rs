//! Sums over all requests, and the report's tables made from them.

mod distribution;
mod estimates;
mod paths;
mod periods;
mod presence;
mod sightings;
mod summary;
mod tail;
mod waterfall;

pub(crate) use distribution::Distribution;
pub(crate) use estimates::in_proportion;
pub(crate) use paths::{MAX_PATHS, Path, PathId, Paths};
pub(crate) use periods::{PeriodsByKind, timelines};
pub(crate) use presence::Presence;
pub(crate) use sightings::Sightings;
pub(crate) use summary::Summary;
pub(crate) use waterfall::Waterfall;
