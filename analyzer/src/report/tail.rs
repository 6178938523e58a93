//! What differs between an endpoint's slowest requests and its usual ones.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::aggregate::{PathId, Summary};

const MIN_REQUESTS: u64 = 20;
/// The ranks, by duration, of the two sets of requests that are compared.
const SLOWEST: Range<f64> = 0.99..1.0;
const USUAL: Range<f64> = 0.4..0.6;
const MAX_CAUSES: usize = 3;
/// A cause must explain this part of the whole difference.
const MIN_CAUSE: f64 = 0.1;

/// How the slowest 1% of an endpoint's requests differ from those around its median.
#[derive(Clone, Debug, Serialize)]
pub struct Tail {
    /// The mean duration of the slowest.
    pub slowest_ms: f64,
    /// The mean duration of those around the median.
    pub median_ms: f64,
    /// What makes the difference, the largest first.
    pub causes: Vec<TailCause>,
}

/// A span or call that takes more of the slowest requests. Figures are per request.
#[derive(Clone, Debug, Serialize)]
pub struct TailCause {
    /// The span's name, statement or route.
    pub name: Arc<str>,
    /// How much more time it takes in one of the slowest.
    pub extra_ms: f64,
    /// How often it comes in one of the slowest.
    pub slowest_count: f64,
    /// How often it comes in a usual one.
    pub median_count: f64,
}

pub(super) fn of(summary: &Summary<'_>, endpoint: PathId) -> Option<Tail> {
    let root = Some(&summary.paths[endpoint]).filter(|root| root.count() >= MIN_REQUESTS)?;
    let (slowest, usual) = (root.bands.weights(SLOWEST), root.bands.weights(USUAL));
    let mut tail = Tail { slowest_ms: 0.0, median_ms: 0.0, causes: Vec::new() };
    for id in summary.paths.subtree(endpoint) {
        let bands = &summary.paths[id].bands;
        let ((slowest_ms, slowest_count), (median_ms, median_count)) =
            (bands.mean(&slowest), bands.mean(&usual));
        tail.slowest_ms += slowest_ms;
        tail.median_ms += median_ms;
        let name = summary.frame(id).name.clone();
        tail.causes.push(TailCause {
            name,
            extra_ms: slowest_ms - median_ms,
            slowest_count,
            median_count,
        });
    }
    let least = (tail.slowest_ms - tail.median_ms).max(tail.median_ms * MIN_CAUSE) * MIN_CAUSE;
    tail.causes.retain(|cause| cause.extra_ms > least);
    tail.causes.sort_by(|a, b| b.extra_ms.total_cmp(&a.extra_ms));
    tail.causes.truncate(MAX_CAUSES);
    Some(tail)
}

#[cfg(test)]
mod tests {
    use crate::test_trace::*;

    #[test]
    fn the_slowest_requests_are_explained_by_what_they_do_more_of() {
        let requests = every(1_000, 0, 200, |number, at| {
            let calls = if number % 100 == 7 { 40 } else { 2 };
            let lookups = every(5, at + 10, calls, |_, at| sql("SELECT a FROM t", at, at + 5));
            server("GET /a", at, at + 10 + calls * 5)
                .with([span("render", at, at + 10)])
                .with(lookups)
        });
        let tail = report(requests).endpoints.remove(0).tail.unwrap();
        let [cause] = &tail.causes[..] else { panic!("{tail:?}") };
        let figures = [
            tail.slowest_ms,
            tail.median_ms,
            cause.extra_ms,
            cause.slowest_count,
            cause.median_count,
        ];
        assert_eq!(
            (&*cause.name, figures.map(f64::round)),
            ("SELECT a FROM t", [210.0, 20.0, 190.0, 40.0, 2.0])
        );
    }
}
