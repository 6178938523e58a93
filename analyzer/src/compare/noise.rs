//! Tells a change from noise. Two runs differ by more than their requests do among themselves, so a
//! change must both clear the confidence intervals and have a least size.

use serde::{Deserialize, Serialize};
use spanscope_format::Nanos;

use crate::aggregate::Distribution;

/// Standard errors on each side of a 95% interval. Two of those stay apart by chance less than once
/// in a hundred.
pub(super) const Z: f64 = 1.96;

/// A figure and its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    pub(super) fn around(value: f64, margin: f64) -> Self {
        Self { value, low: value - margin, high: value + margin }
    }

    pub(super) fn of_fraction(value: f64, samples: u64) -> Self {
        Self::around(value, Z * (value * (1.0 - value) / samples as f64).sqrt())
    }

    /// The number of samples below a percentile is binomial, whatever their distribution.
    pub(super) fn of_percentile(durations: &Distribution, fraction: f64) -> Self {
        let margin = Z * (fraction * (1.0 - fraction) / durations.count() as f64).sqrt();
        let fractions =
            [fraction, fraction - margin, fraction + margin].map(|it| it.clamp(0.0, 1.0));
        let [value, low, high] =
            durations.quantiles(fractions).map(|nanos| Nanos(nanos).as_millis());
        Self { value, low, high }
    }
}

/// Which way a figure went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Direction {
    Down,
    Unchanged,
    Up,
}

/// One figure in two runs.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    pub direction: Direction,
}

impl Change {
    /// `exceeds` says whether the first is far enough above the second, once their intervals are apart.
    pub(super) fn new(
        before: Estimate,
        after: Estimate,
        exceeds: impl Fn(Estimate, Estimate) -> bool,
    ) -> Self {
        let is_above = |a: Estimate, b: Estimate| a.low > b.high && exceeds(a, b);
        let direction = match (is_above(after, before), is_above(before, after)) {
            (true, _) => Direction::Up,
            (_, true) => Direction::Down,
            _ => Direction::Unchanged,
        };
        Self { before: before.value, after: after.value, direction }
    }
}
