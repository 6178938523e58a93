//! What differs between an endpoint's slowest requests and its usual ones.
//!
//! Which requests are the slowest is known only at the end, so each call path sums its own time by
//! how long the request took, in bands that are 3% to 6% wide.

use std::ops::Range;

use spanscope_format::Nanos;

use super::{PathId, Summary};
use crate::model::Weight;
use crate::report::{Tail, TailCause};

const MIN_REQUESTS: u64 = 20;
const SLOWEST: Range<f64> = 0.99..1.0;
const USUAL: Range<f64> = 0.4..0.6;
const MAX_CAUSES: usize = 3;
/// Of the whole difference.
const MIN_CAUSE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Band(u16);

impl Band {
    /// A float's exponent and first four bits are a logarithm.
    pub fn of(duration: Nanos) -> Self {
        Self(((duration.0 as f32).to_bits() >> (f32::MANTISSA_DIGITS - 5)) as u16)
    }
}

#[derive(Clone, Copy, Debug)]
struct Sum {
    band: Band,
    spans: f64,
    own: Nanos,
}

/// One call path's sums, in the order of their bands.
#[derive(Debug, Default)]
pub(crate) struct Bands(Vec<Sum>);

impl Bands {
    #[inline]
    pub fn add(&mut self, band: Band, own: Nanos, weight: Weight) {
        let at = self.0.binary_search_by_key(&band, |sum| sum.band).unwrap_or_else(|at| {
            self.0.insert(at, Sum { band, spans: 0.0, own: Nanos::ZERO });
            at
        });
        self.0[at].spans += weight.get();
        self.0[at].own += weight.times(own);
    }

    /// For an endpoint, how much one request of each band counts in the mean of those whose rank is
    /// in `ranks`.
    fn weights(&self, ranks: Range<f64>) -> Vec<(Band, f64)> {
        let total = self.0.iter().map(|sum| sum.spans).sum::<f64>();
        let mut reached = 0.0;
        let weigh = |sum: &Sum| {
            let from = reached;
            reached += sum.spans / total;
            let inside = (f64::min(reached, ranks.end) - f64::max(from, ranks.start)).max(0.0);
            (sum.band, inside / (ranks.end - ranks.start) / sum.spans)
        };
        self.0.iter().map(weigh).filter(|(_, weight)| *weight > 0.0).collect()
    }

    /// Own milliseconds and spans per request.
    fn mean(&self, weights: &[(Band, f64)]) -> (f64, f64) {
        weights.iter().fold((0.0, 0.0), |(millis, spans), (band, weight)| {
            match self.0.binary_search_by_key(band, |sum| sum.band).map(|at| self.0[at]) {
                Ok(sum) => (millis + sum.own.as_millis() * weight, spans + sum.spans * weight),
                Err(_) => (millis, spans),
            }
        })
    }
}

pub(super) fn tail(summary: &Summary<'_>, endpoint: PathId) -> Option<Tail> {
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
