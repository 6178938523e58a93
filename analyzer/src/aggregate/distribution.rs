//! Percentiles and means of many values, in bounded memory.

use hdrhistogram::Histogram;
use serde::Serialize;
use spanscope_format::Nanos;

use crate::model::Weight;

/// A histogram takes some 20 KB, and most call paths are seen too seldom to be worth one.
const EXACT_SAMPLES: usize = 512;
const SIGNIFICANT_DIGITS: u8 = 2;
/// The most that hdrhistogram can grow to hold.
const LARGEST: u64 = i64::MAX as u64 / 2;

/// How long something took. Percentiles are exact up to 512 samples, and within 1% beyond.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Latency {
    /// The mean.
    pub mean_ms: f64,
    /// The median.
    pub p50_ms: f64,
    /// The 95th percentile.
    pub p95_ms: f64,
    /// The 99th percentile.
    pub p99_ms: f64,
    /// The longest.
    pub max_ms: f64,
}

/// Values whose percentiles are wanted. Percentiles and the mean go by their weights.
#[derive(Clone, Debug, Default)]
pub(crate) struct Distribution {
    /// Each value with its weight, until there are enough for a histogram.
    exact: Vec<(u64, u32)>,
    histogram: Option<Box<Histogram<u64>>>,
    count: u64,
    sum: u128,
    /// The sum of the weights, in the units of [`Weight::units`].
    units: u64,
    weighted_sum: u128,
    max: u64,
}

impl Distribution {
    pub fn add(&mut self, value: u64) {
        self.add_weighted(value, Weight::ONE);
    }

    #[inline]
    pub fn add_weighted(&mut self, value: u64, weight: Weight) {
        self.add_units(value, weight.units());
    }

    #[inline]
    fn add_units(&mut self, value: u64, units: u32) {
        self.count += 1;
        self.sum += u128::from(value);
        self.units += u64::from(units);
        self.weighted_sum += u128::from(value) * u128::from(units);
        self.max = self.max.max(value);
        if self.histogram.is_none() && self.exact.len() < EXACT_SAMPLES {
            self.exact.push((value, units));
        } else {
            record(self.histogram(), value, units);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let Some(theirs) = &other.histogram else {
            return other.exact.iter().for_each(|&(value, units)| self.add_units(value, units));
        };
        self.histogram().add(&**theirs).expect("the histogram grows as needed");
        self.count += other.count;
        self.sum += other.sum;
        self.units += other.units;
        self.weighted_sum += other.weighted_sum;
        self.max = self.max.max(other.max);
    }

    fn histogram(&mut self) -> &mut Histogram<u64> {
        self.histogram.get_or_insert_with(|| {
            let mut histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("two digits are valid");
            std::mem::take(&mut self.exact)
                .into_iter()
                .for_each(|(value, units)| record(&mut histogram, value, units));
            Box::new(histogram)
        })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The sum, as a duration.
    pub fn total(&self) -> Nanos {
        Nanos(self.sum.try_into().unwrap_or(u64::MAX))
    }

    pub fn max(&self) -> u64 {
        self.max
    }

    /// For each fraction, the least value that this fraction of the samples does not exceed.
    pub fn quantiles<const N: usize>(&self, fractions: [f64; N]) -> [u64; N] {
        if let Some(histogram) = &self.histogram {
            return fractions.map(|fraction| histogram.value_at_quantile(fraction).min(self.max));
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        fractions.map(|fraction| {
            let (wanted, mut reached) = ((fraction * self.units as f64).round() as u64, 0);
            let found = sorted.iter().find(|(_, units)| {
                reached += u64::from(*units);
                reached >= wanted
            });
            found.map_or(0, |(value, _)| *value)
        })
    }

    /// The values as durations in nanoseconds.
    pub fn latency(&self) -> Latency {
        let [p50_ms, p95_ms, p99_ms] =
            self.quantiles([0.5, 0.95, 0.99]).map(|it| Nanos(it).as_millis());
        let mean_ms = self.weighted_sum as f64 / self.units.max(1) as f64 / 1e6;
        Latency { mean_ms, p50_ms, p95_ms, p99_ms, max_ms: Nanos(self.max).as_millis() }
    }
}

/// Values whose mean and spread are wanted. Their count is kept elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    sum: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64, weight: Weight) {
        self.sum += value * weight.get();
        self.squares += value * value * weight.get();
    }

    /// `weights` is the sum of the values' weights.
    pub fn mean(self, weights: f64) -> f64 {
        self.sum / weights
    }

    /// The standard error of the mean of `count` values.
    pub fn error(self, weights: f64, count: u64) -> f64 {
        let variance = (self.squares / weights - self.mean(weights).powi(2)).max(0.0);
        (variance / (count.max(2) - 1) as f64).sqrt()
    }
}

#[inline]
fn record(histogram: &mut Histogram<u64>, value: u64, units: u32) {
    histogram.record_n(value.min(LARGEST), units.into()).expect("the histogram grows as needed");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn few_values_are_exact_and_many_are_within_one_percent() {
        assert_eq!(of(1..=100).quantiles([0.5, 0.99, 1.0]), [50, 99, 100]);
        let [p50, p99] = of((1..=100_000).map(|value| value * 1_000)).quantiles([0.5, 0.99]);
        assert!(p50.abs_diff(50_000_000) <= 500_000 && p99.abs_diff(99_000_000) <= 990_000);
    }

    #[test]
    fn merging_gives_what_adding_to_one_would() {
        let mut merged = of(1..=300);
        merged.merge(&of(301..=2_000));
        merged.merge(&of([2_001, u64::MAX].into_iter()));
        let whole = of((1..=2_001).chain([u64::MAX]));
        assert_eq!(merged.quantiles([0.1, 0.5, 0.99]), whole.quantiles([0.1, 0.5, 0.99]));
        assert_eq!((merged.count(), merged.sum), (whole.count(), whole.sum));
    }
}
