//! Sums over all requests, and the report's tables made from them.

mod distribution;
mod paths;

mod summary;
mod tail;

pub(crate) use distribution::Distribution;
pub(crate) use paths::{Path, PathId, Paths};
pub(crate) use summary::Summary;
