//! Throughput and latency over time. Requests come in any order, so periods are kept by their
//! number, and merge in pairs as the run grows.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use super::Process;
use super::{Distribution, Summary};
use crate::model::{Span, Weight};
use crate::report::{Group, Timeline};

const MAX_PERIODS: u64 = 120;
/// Periods are widened until the usual one has this many requests.
const MIN_REQUESTS: u64 = 30;
const MIN_PERIODS: usize = 8;

/// By whether the endpoint has exactly the name that was asked for, and by its group.
pub(crate) type PeriodsByKind = BTreeMap<(bool, Group), Periods>;

#[derive(Default)]
pub(crate) struct Periods {
    /// A period is two to this power nanoseconds long.
    width: u32,
    /// The durations of the requests that ended in each, and how many they and the failed ones
    /// among them stand for.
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

    /// None for a run of only a few requests.
    fn timelines(mut self, group: Group, origin: Nanos) -> Vec<Timeline> {
        let first = self.first_start.unwrap_or_default();
        let requests: u64 = self.periods.values().map(|(durations, _)| durations.count()).sum();
        while self.periods.len() > 2 * MIN_PERIODS
            && requests < self.periods.len() as u64 * MIN_REQUESTS
        {
            self.widen();
        }
        if self.periods.len() < MIN_PERIODS {
            return Vec::new();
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
        let lines = if rates[1].iter().any(|[_, failed]| *failed > 0.0) { 2 } else { 1 };
        let noun = if group == Group::Requests { "Requests" } else { "Jobs" };
        let named = |names: &[&str], lines: &[Vec<[f64; 2]>]| {
            names.iter().map(|name| name.to_string()).zip(lines.to_vec()).collect()
        };
        vec![
            Timeline {
                title: format!("{noun} per second"),
                is_duration: false,
                series: named(&["finished", "failed"], &rates[..lines]),
            },
            Timeline {
                title: format!("Latency of {}s", group.noun()),
                is_duration: true,
                series: named(&["p50", "p95", "p99"], &latencies),
            },
        ]
    }
}

/// Throughput and latency of each group, and then the depths of queues.
pub(crate) fn timelines(periods: PeriodsByKind, summary: &Summary<'_>) -> Vec<Timeline> {
    let has_exact = periods.keys().any(|(is_exact, _)| *is_exact);
    let wanted = periods.into_iter().filter(|((is_exact, _), _)| *is_exact == has_exact);
    let mut timelines = Vec::from_iter(
        wanted.flat_map(|((_, group), periods)| periods.timelines(group, summary.first_start())),
    );
    let mut depths = Vec::from_iter(summary.processes.iter().flat_map(Process::depths));
    depths.sort_by_key(|(_, depth)| std::cmp::Reverse(depth.values.max()));
    let series =
        depths.iter().map(|(name, depth)| (name.to_string(), depth.points(summary.first_start())));
    let series = Vec::from_iter(series.filter(|(_, points)| points.len() > 1));
    timelines.extend((!series.is_empty()).then(|| Timeline {
        title: "Queue depth".to_owned(),
        is_duration: false,
        series,
    }));
    timelines
}

#[cfg(test)]
#[test]
fn a_run_that_saturates_shows_it_in_both_lines() {
    use crate::test_trace::*;

    let calm = every(10, 0, 1_000, |_, at| server("GET /a", at, at + 2));
    let saturated = every(20, 10_000, 500, |_, at| server("GET /a", at, at + 20));
    let options = crate::Options { charts: true, ..Default::default() };
    let timelines = report_with(options, saturated.into_iter().chain(calm)).timelines;
    let ends = |line: &[[f64; 2]]| [line[1][1], line[line.len() - 2][1]];
    let ([early, late], latency) =
        (ends(&timelines[0].series[0].1), ends(&timelines[1].series[0].1));
    assert!(
        (early - 100.0).abs() < 5.0 && (late - 50.0).abs() < 5.0 && latency == [2.0, 20.0],
        "{timelines:?}"
    );
}
