//! Throughput and latency over time. Requests come in any order, so periods are kept by their
//! number, and merge in pairs as the run grows.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use super::Distribution;
use crate::model::{Group, Span, Weight};

const MAX_PERIODS: u64 = 120;
/// Periods are widened until the usual one has this many requests.
const MIN_REQUESTS: u64 = 30;
const MIN_PERIODS: usize = 8;

/// The key says whether the endpoint has exactly the name that `--endpoint` gives, and its group.
pub(crate) type PeriodsByKind = BTreeMap<(bool, Group), Periods>;

/// Each point is milliseconds after the first request, and the value then.
pub(crate) struct Lines {
    /// Requests per second: all, and those that failed.
    pub rates: [Vec<[f64; 2]>; 2],
    /// The median, the 95th and the 99th percentile, in milliseconds.
    pub latencies: [Vec<[f64; 2]>; 3],
}

#[derive(Clone, Default)]
pub(crate) struct Periods {
    /// A period is two to this power nanoseconds long.
    width: u32,
    /// For each period, the durations of the requests that ended in it, and the estimated numbers
    /// of all and of failed requests.
    periods: BTreeMap<u64, (Distribution, [f64; 2])>,
    first_start: Option<Nanos>,
    last_end: Nanos,
}

impl Periods {
    pub fn add(&mut self, root: &Span, weight: Weight) {
        let (durations, [all, failed]) = self.periods.entry(root.end.0 >> self.width).or_default();
        durations.add_weighted(root.duration().0, weight);
        *all += weight.get();
        *failed += weight.get() * f64::from(root.facts.failed);
        let first = self.first_start.map_or(root.start, |known| known.min(root.start));
        (self.first_start, self.last_end) = (Some(first), self.last_end.max(root.end));
        while (self.last_end - first).0 >> self.width >= MAX_PERIODS {
            self.widen();
        }
    }

    fn widen(&mut self) {
        self.width += 1;
        for (number, (durations, [all, failed])) in std::mem::take(&mut self.periods) {
            let merged = self.periods.entry(number / 2).or_default();
            merged.0.merge(&durations);
            merged.1 = [merged.1[0] + all, merged.1[1] + failed];
        }
    }

    /// `None` for a run of only a few requests. `origin` is when the first request began.
    pub fn into_lines(mut self, origin: Nanos) -> Option<Lines> {
        let first = self.first_start.unwrap_or_default();
        let requests: u64 = self.periods.values().map(|(durations, _)| durations.count()).sum();
        while self.periods.len() > 2 * MIN_PERIODS
            && requests < self.periods.len() as u64 * MIN_REQUESTS
        {
            self.widen();
        }
        if self.periods.len() < MIN_PERIODS {
            return None;
        }
        let (mut rates, mut latencies) = ([const { Vec::new() }; 2], [const { Vec::new() }; 3]);
        for number in first.0 >> self.width..=self.last_end.0 >> self.width {
            let width = Nanos(1 << self.width);
            let (start, end) =
                ((width * number).max(first), (width * number + width).min(self.last_end));
            let at = (start + (end - start) / 2 - origin).as_millis();
            let (durations, counts) = self.periods.remove(&number).unwrap_or_default();
            // A sliver of a period at either end says little about the rate.
            if (end - start) * 2 >= width {
                (0..).zip(counts).for_each(|(line, count)| {
                    rates[line].push([at, count / (end - start).as_secs()])
                });
            }
            if durations.count() > 0 {
                (0..)
                    .zip(durations.quantiles([0.5, 0.95, 0.99]))
                    .for_each(|(line, nanos)| latencies[line].push([at, Nanos(nanos).as_millis()]));
            }
        }
        Some(Lines { rates, latencies })
    }
}
