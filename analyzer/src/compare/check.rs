//! Decides whether a run passes.

use std::sync::Arc;

use serde::Serialize;

use super::causes::{Known, is_loop};
use super::{Baseline, Cause, Diff, Direction, EndpointDiff, Standing, Unanswered};
use crate::config::{Budget, Config};
use crate::report::Rule;
use crate::text::{counted, duration, mean, percent, printable};

/// How many more calls make a known loop worse.
const LOOP_GROWTH: f64 = 1.2;

/// One reason why a run fails.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    /// What is wrong, in a sentence.
    pub problem: String,
    /// The calls or frames that it is about.
    pub subjects: Vec<Arc<str>>,
    /// Where that is in the code.
    pub location: Option<String>,
}

impl Breach {
    fn new(problem: String) -> Self {
        Self { problem, subjects: Vec::new(), location: None }
    }

    fn of(kind: &str, cause: &Cause) -> Self {
        let Cause { rule, endpoint, subjects, location, .. } = cause.clone();
        Self { problem: format!("{kind} {rule} in {endpoint}"), subjects, location }
    }
}

/// Nothing, if the run keeps to its budgets and is no worse than the baseline.
pub fn check(run: &Baseline, baseline: Option<&Baseline>, config: &Config) -> Vec<Breach> {
    if run.endpoints.is_empty() {
        return vec![Breach::new("the run has no request".to_owned())];
    }
    let mut breaches =
        Vec::from_iter(config.budget.iter().flat_map(|budget| over_budget(run, budget)));
    // A request that hangs is in no percentile, so neither a budget nor a baseline would notice it.
    let stalled =
        run.causes.iter().filter(|it| it.rule == Rule::Stalled && it.standing == Standing::Shown);
    let is_checked = |cause: &&Cause| {
        baseline.is_some() || config.budget.iter().any(|budget| applies(budget, &cause.endpoint))
    };
    breaches.extend(stalled.filter(is_checked).map(|cause| Breach::of("spans", cause)));
    if let Some(baseline) = baseline {
        let diff = Diff::new(baseline, run, &config.thresholds);
        if diff.endpoints.is_empty() {
            breaches.push(Breach::new(
                "the run and the baseline have no endpoint in common".to_owned(),
            ));
        }
        breaches.extend(diff.endpoints.iter().filter_map(slowdown));
        // Requests that fail are often quick.
        for EndpointDiff { name, errors, .. } in
            diff.endpoints.iter().filter(|it| it.errors.direction == Direction::Up)
        {
            let [before, after] = [errors.before, errors.after].map(percent);
            breaches.push(Breach::new(format!("errors of {name} rose from {before} to {after}")));
        }
        // Something is always the largest, so a fix makes new hotspots. Stalls are listed above.
        let new = diff
            .findings
            .new
            .iter()
            .filter(|cause| !matches!(cause.rule, Rule::Hotspot | Rule::Stalled));
        breaches.extend(new.map(|cause| Breach::of("new", cause)));
        breaches.extend(longer_loops(run, baseline, &diff));
    }
    breaches
}

fn applies(budget: &Budget, endpoint: &str) -> bool {
    budget.endpoint.as_deref().is_none_or(|wanted| wanted == endpoint)
}

fn over_budget(run: &Baseline, budget: &Budget) -> Vec<Breach> {
    let applies = |name: &str| applies(budget, name);
    let endpoints = || run.endpoints.iter().filter(|it| applies(&it.name));
    if let (Some(wanted), None) = (&budget.endpoint, endpoints().next()) {
        let known = Vec::from_iter(run.endpoints.iter().take(8).map(|it| &*it.name)).join(", ");
        return vec![Breach::new(format!(
            "the budget for \"{}\" matches no endpoint; the largest are: {known}",
            printable(wanted)
        ))];
    }
    if budget.p50_ms.or(budget.p99_ms).or(budget.calls_per_request).is_none()
        && budget.forbid.is_empty()
    {
        return vec![Breach::new("a budget sets no limit".to_owned())];
    }
    let mut breaches = Vec::new();
    for endpoint in endpoints() {
        let figures = [
            ("p50", endpoint.p50_ms, budget.p50_ms, duration as fn(f64) -> String),
            ("p99", endpoint.p99_ms, budget.p99_ms, duration),
            ("calls per request", endpoint.calls_per_request, budget.calls_per_request, mean),
        ];
        for (figure, measured, limit, show) in figures {
            breaches.extend(limit.filter(|limit| measured.value > limit.0).map(|limit| {
                Breach::new(format!(
                    "{figure} of {} is {}, over its budget of {}",
                    endpoint.name,
                    show(measured.value),
                    show(limit.0)
                ))
            }));
        }
    }
    let unanswered = run.unanswered.iter().filter(|it| applies(&it.endpoint));
    breaches.extend(unanswered.filter_map(|it| overdue(it, run, budget)));
    let is_forbidden = |it: &&Cause| {
        let least = if is_loop(it.rule) { Standing::Small } else { Standing::Shown };
        it.standing >= least
            && it.rule != Rule::Stalled
            && budget.forbid.contains(&it.rule)
            && applies(&it.endpoint)
    };
    breaches
        .extend(run.causes.iter().filter(is_forbidden).map(|cause| Breach::of("forbidden", cause)));
    breaches
}

/// Requests that never ended break a latency budget if enough of them were already over it.
fn overdue(unanswered: &Unanswered, run: &Baseline, budget: &Budget) -> Option<Breach> {
    let Unanswered { endpoint, count, median_age_ms } = unanswered;
    let answered = run.endpoints.iter().filter(|it| it.name == *endpoint).map(|it| it.count as f64);
    let late = count.div_ceil(2) as f64 / (*count as f64 + answered.sum::<f64>());
    let limits = [("p50", budget.p50_ms, 0.5), ("p99", budget.p99_ms, 0.01)];
    limits.into_iter().find_map(|(figure, limit, may_be_over)| {
        let limit = limit.filter(|limit| *median_age_ms > limit.0 && late > may_be_over)?;
        Some(Breach::new(format!(
            "{} of {endpoint} had not ended after {}, over its {figure} budget of {}",
            counted(*count, "request"),
            duration(*median_age_ms),
            duration(limit.0)
        )))
    })
}

fn slowdown(endpoint: &EndpointDiff) -> Option<Breach> {
    let (figure, change) = [("p50", endpoint.p50_ms), ("p99", endpoint.p99_ms)]
        .into_iter()
        .find(|(_, it)| it.direction == Direction::Up)?;
    let (before, after, growth) = (
        duration(change.before),
        duration(change.after),
        percent(change.after / change.before - 1.0),
    );
    let slower = endpoint.frames.iter().filter(|frame| frame.extra_ms() > 0.0).take(3);
    Some(Breach {
        subjects: slower
            .map(|frame| format!("+{} {}", duration(frame.extra_ms()), frame.name).into())
            .collect(),
        ..Breach::new(format!(
            "{figure} of {} rose by {growth}, from {before} to {after}",
            endpoint.name
        ))
    })
}

/// Known loops that make more calls, in endpoints whose calls have really risen.
fn longer_loops(run: &Baseline, baseline: &Baseline, diff: &Diff) -> Vec<Breach> {
    let known = Known::new(baseline);
    let busier: foldhash::HashSet<_> = diff
        .endpoints
        .iter()
        .filter(|it| it.calls_per_request.direction == Direction::Up)
        .map(|it| &it.name)
        .collect();
    // A loop can also spread to more requests.
    let calls = |cause: &Cause| cause.calls_per_request * cause.frequency;
    let growth = |cause: &Cause| {
        let (before, after) = (known.alike(cause).map(calls).reduce(f64::max)?, calls(cause));
        let mut breach = Breach::of("longer", cause);
        breach.problem += &format!(", from {} to {} calls a request", mean(before), mean(after));
        (after >= before * LOOP_GROWTH).then_some(breach)
    };
    let loops = run.causes.iter().filter(|it| {
        is_loop(it.rule) && it.standing > Standing::Doubtful && busier.contains(&it.endpoint)
    });
    loops.filter(|it| known.has(it)).filter_map(growth).collect()
}
