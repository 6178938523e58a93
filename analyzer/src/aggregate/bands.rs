//! The sums from which the report tells an endpoint's slowest requests from its usual ones.
//!
//! Which requests are the slowest is known only at the end, so each call path sums its own time by
//! how long the request took, in bands that are 3% to 6% wide.

use std::ops::Range;

use spanscope_format::Nanos;

use crate::model::Weight;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Band(u16);

impl Band {
    /// The exponent of a float and the first four bits of its fraction make a cheap logarithm.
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
#[derive(Clone, Debug, Default)]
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
    pub fn weights(&self, ranks: Range<f64>) -> Vec<(Band, f64)> {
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

    /// The own milliseconds and the number of spans per request, over the bands of `weights`.
    pub fn mean(&self, weights: &[(Band, f64)]) -> (f64, f64) {
        weights.iter().fold((0.0, 0.0), |(millis, spans), (band, weight)| {
            match self.0.binary_search_by_key(band, |sum| sum.band).map(|at| self.0[at]) {
                Ok(sum) => (millis + sum.own.as_millis() * weight, spans + sum.spans * weight),
                Err(_) => (millis, spans),
            }
        })
    }
}
