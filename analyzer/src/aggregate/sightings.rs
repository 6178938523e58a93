//! Counts the requests in which something was seen, and keeps the slowest as an example.

use std::cell::OnceCell;
use std::sync::Arc;

use spanscope_format::Nanos;

use super::{PathId, Waterfall};
use crate::model::{JobId, Request};
use crate::timeline::Timing;

/// A request with what has been worked out for each of its spans.
pub(crate) struct Measured<'a> {
    pub request: &'a Request,
    pub timings: &'a [Timing],
    pub paths: &'a [PathId],
    /// Drawn when the request first becomes an example. `None` if the report has no charts.
    waterfall: Option<OnceCell<Arc<Waterfall>>>,
}

impl<'a> Measured<'a> {
    pub fn new(
        request: &'a Request,
        timings: &'a [Timing],
        paths: &'a [PathId],
        has_charts: bool,
    ) -> Self {
        Self { request, timings, paths, waterfall: has_charts.then(OnceCell::new) }
    }

    fn as_example(&self) -> Example {
        let root = &self.request[Request::ROOT];
        let draw = || Arc::new(Waterfall::of(self.request, self.timings, self.paths));
        Example {
            start: root.start,
            duration: root.duration(),
            is_slice: self.request.slice_of.is_some(),
            note: root.note.clone(),
            waterfall: self.waterfall.as_ref().map(|cell| cell.get_or_init(draw).clone()),
        }
    }
}

/// What is kept of a request, for a finding to show.
#[derive(Clone, Debug, Default)]
pub(crate) struct Example {
    pub start: Nanos,
    pub duration: Nanos,
    pub is_slice: bool,
    /// A trace id, or fields kept in clear.
    pub note: Option<Arc<String>>,
    pub waterfall: Option<Arc<Waterfall>>,
}

impl Example {
    pub fn keep_slower(&mut self, other: &Self) {
        if other.duration > self.duration {
            self.clone_from(other);
        }
    }
}

/// The requests in which something was seen. A job that comes in slices counts once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sightings {
    pub count: u64,
    pub slowest: Example,
    last_number: u64,
    /// The slices of several jobs take turns, so the last number is not enough for those.
    sliced_jobs: Vec<JobId>,
}

impl Sightings {
    /// Returns false if this request has just been noted.
    #[inline]
    pub fn note(&mut self, measured: &Measured<'_>) -> bool {
        let request = measured.request;
        if std::mem::replace(&mut self.last_number, request.number) == request.number {
            return false;
        }
        if request.duration() > self.slowest.duration {
            self.slowest = measured.as_example();
        }
        if request.slice_of.is_none_or(|job| !self.sliced_jobs.contains(&job)) {
            self.sliced_jobs.extend(request.slice_of);
            self.count += 1;
        }
        true
    }
}
