//! The report's charts: throughput, latency and the depths of queues over time.

use crate::aggregate::{Lines, PeriodsByKind, Process, Summary};
use crate::model::Group;

/// Figures over time that share a unit.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// What the figures are.
    pub title: String,
    /// Whether they are milliseconds, and not counts.
    pub is_duration: bool,
    /// Each line's name and points: milliseconds after the first request, and the value.
    pub series: Vec<(String, Vec<[f64; 2]>)>,
}

pub(super) fn of(periods: &PeriodsByKind, summary: &Summary<'_>) -> Vec<Timeline> {
    // An endpoint with exactly the name that was asked for wins over those that only contain it.
    let has_exact = periods.keys().any(|(is_exact, _)| *is_exact);
    let wanted = periods.iter().filter(|((is_exact, _), _)| *is_exact == has_exact);
    let loads = wanted.filter_map(|((_, group), periods)| {
        Some(load(*group, periods.clone().into_lines(summary.first_start())?))
    });
    loads.flatten().chain(queue_depths(summary)).collect()
}

fn load(group: Group, Lines { rates, latencies }: Lines) -> [Timeline; 2] {
    let has_failures = rates[1].iter().any(|[_, failed]| *failed > 0.0);
    let rate_names = ["finished", "failed"].into_iter().take(1 + usize::from(has_failures));
    let noun = if group == Group::Requests { "Requests" } else { "Jobs" };
    [
        Timeline {
            title: format!("{noun} per second"),
            is_duration: false,
            series: rate_names.map(str::to_owned).zip(rates).collect(),
        },
        Timeline {
            title: format!("Latency of {}s", group.noun()),
            is_duration: true,
            series: ["p50", "p95", "p99"].map(str::to_owned).into_iter().zip(latencies).collect(),
        },
    ]
}

fn queue_depths(summary: &Summary<'_>) -> Option<Timeline> {
    let mut depths = Vec::from_iter(summary.processes.iter().flat_map(Process::depths));
    depths.sort_by_key(|(_, depth)| std::cmp::Reverse(depth.values.max()));
    let series =
        depths.iter().map(|(name, depth)| (name.to_string(), depth.points(summary.first_start())));
    let series = Vec::from_iter(series.filter(|(_, points)| points.len() > 1));
    let title = "Queue depth".to_owned();
    (!series.is_empty()).then_some(Timeline { title, is_duration: false, series })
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
