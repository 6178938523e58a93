//! `hotspot`: much of an endpoint's time goes to one span or call, and no other rule says why.

use foldhash::HashMap;
use spanscope_format::{Nanos, Protocol};

use super::candidate::Candidate;
use super::{REVEAL_POOL_WAIT, TRIP, is_costly};
use crate::aggregate::{Path, PathId, Summary};
use crate::model::Role;
use crate::report::{Confidence, Group, Rule};
use crate::text::{duration, mean, percent};

/// Of the endpoint's time.
const MIN_SHARE: f64 = 0.05;
/// Of all time. Some frame is the largest part of every health check.
const SIGNIFICANT_OVERALL_SHARE: f64 = 0.02;

const MANY_REQUESTS: u64 = 20;

/// `unclaimed` has, for each path, the time that is left to explain.
pub(super) fn candidates(summary: &Summary<'_>, unclaimed: &[Nanos]) -> Vec<Candidate> {
    // One function or call site is one hotspot, however many paths lead to it.
    let mut places = HashMap::<_, Vec<(PathId, Nanos)>>::default();
    for (id, path) in summary.selected_paths().filter(|(id, _)| unclaimed[id.index()] > Nanos::ZERO)
    {
        if !matches!(summary.frame(id).role, Role::StandIn | Role::Unrecorded | Role::Wait(_)) {
            let place = summary.location(id);
            places
                .entry((path.endpoint, path.frame, place))
                .or_default()
                .push((id, unclaimed[id.index()]));
        }
    }
    let busiest_jobs = BusiestJobs::of(summary);
    let mut found: Vec<_> =
        places.into_values().filter_map(|paths| candidate(summary, paths, &busiest_jobs)).collect();
    found.sort_by_key(|candidate| candidate.anchor);
    found
}

fn candidate(
    summary: &Summary<'_>,
    own_claims: Vec<(PathId, Nanos)>,
    busiest_jobs: &BusiestJobs<'_>,
) -> Option<Candidate> {
    let (anchor, _) = *own_claims.iter().max_by_key(|(_, time)| *time)?;
    let time: Nanos = own_claims.iter().map(|(_, time)| *time).sum();
    let endpoint = summary.endpoint(anchor);
    let share = summary.paths[anchor].own_in_whole_run(time).share_of(endpoint.whole_run.critical);
    if share < MIN_SHARE.min(summary.thresholds.hotspot_share.0) {
        return None;
    }
    let (path, frame) = (&summary.paths[anchor], summary.frame(anchor));
    let paths = || own_claims.iter().map(|(id, _)| &summary.paths[*id]);
    let calls: u64 = paths().map(|path| path.count()).sum();
    let requests = paths().map(|path| path.requests.count).max()?;
    let children = paths().flat_map(|path| &path.children).map(|id| &summary.paths[*id]);
    let statements: u64 = children.filter(|it| it.is_timed_by_driver).map(|it| it.count()).sum();
    // Requests are ranked apart, but the one that only starts a long job is not worth a finding.
    let is_a_trifle =
        (requests < MANY_REQUESTS || time / requests < TRIP) && time * 1_000 < summary.total_time();
    let per_request =
        format!("{} a {}", duration((time / requests).as_millis()), summary.noun(anchor));
    let (confidence, reason) = match busiest_jobs.are_awaited_by(anchor, summary) {
        true => {
            (Confidence::Low, "another job works all the while, and this one may be waiting for it")
        }
        false => (Confidence::High, "the time is measured"),
    };

    let (evidence, fix) = if let Some(call) = frame.call() {
        let latency = path.durations.latency();
        let (p50, p99) = (duration(latency.p50_ms), duration(latency.p99_ms));
        let rows =
            path.rows.map(|rows| format!(", rows {}", mean(rows as f64 / path.count() as f64)));
        let fix = match call.protocol {
            _ if !is_costly(path) => {
                "Each call is quick, so mostly making fewer of them would help."
            }
            Protocol::Sql => {
                "Run EXPLAIN on it, and look for a missing index or for rows that are read and not needed."
            }
            _ => "Ask for less, cache the answer, or profile the service that it calls.",
        };
        let rows = rows.unwrap_or_default();
        (format!("Waits {per_request} for this call (p50 {p50}, p99 {p99}{rows})."), fix)
    } else {
        match path.computing.map(|computing| computing.share_of(path.unexplained)) {
            Some(busy) if busy >= 0.5 => (
                format!(
                    "Computes or blocks for {per_request}, outside any child span ({} busy).",
                    percent(busy)
                ),
                "Do less here, or add spans inside it to see which part is slow.",
            ),
            Some(busy) => (
                format!(
                    "Awaits for {per_request}, and no child span says what ({} busy).",
                    percent(busy)
                ),
                if statements > 0 {
                    REVEAL_POOL_WAIT
                } else {
                    "Put a span around what it awaits: a call, a lock or a timer, or `spanscope::pool_span` for a pool. Give a task that it spawns the span, with `.in_current_span()`."
                },
            ),
            None => (
                format!("Spends {per_request} outside any child span."),
                "Add spans inside it to see whether it computes or waits.",
            ),
        }
    };
    Some(Candidate {
        subjects: vec![frame.name.clone()],
        requests,
        calls,
        evidence,
        fix: fix.to_owned(),
        example: path.requests.slowest.clone(),
        is_significant: share >= summary.thresholds.hotspot_share.0
            && !is_a_trifle
            && time > TRIP * statements
            && summary.whole_run_share(path.own_in_whole_run(time), endpoint.group)
                >= SIGNIFICANT_OVERALL_SHARE,
        own_claims,
        ..Candidate::new(Rule::Hotspot, anchor, confidence, reason)
    })
}

/// Stages that were spawned without their parent span are jobs side by side. These are the two
/// long-lived jobs that idle least, so that one of them is not the one in question.
struct BusiestJobs<'a>(Vec<&'a Path>);

impl<'a> BusiestJobs<'a> {
    fn of(summary: &Summary<'a>) -> Self {
        let roots = summary.paths.iter().map(|(_, path)| path).filter(|it| it.parent.is_none());
        let mut jobs = Vec::from_iter(roots.filter(|job| is_long_lived(job, summary)));
        jobs.sort_by(|a, b| idle(a).total_cmp(&idle(b)));
        jobs.truncate(2);
        Self(jobs)
    }

    fn are_awaited_by(&self, id: PathId, summary: &Summary<'_>) -> bool {
        let path = &summary.paths[id];
        let works_beside =
            |job: &&Path| job.endpoint != path.endpoint && idle(job) < idle(path).min(0.5);
        !summary.frame(id).is_call()
            && path.computing.unwrap_or_default() * 2 < path.unexplained
            && is_long_lived(summary.endpoint(id), summary)
            && self.0.iter().any(works_beside)
    }
}

fn is_long_lived(job: &Path, summary: &Summary<'_>) -> bool {
    job.group == Group::Jobs && job.critical * 2 > summary.duration() * job.count()
}

fn idle(path: &Path) -> f64 {
    (path.unexplained - path.computing.unwrap_or_default()).share_of(path.critical)
}

#[cfg(test)]
mod tests {
    use crate::report::Rule::Hotspot;
    use crate::test_trace::*;

    #[test]
    fn a_slow_call_and_a_slow_span_are_ranked_by_share() {
        let report = report([server("GET /a", 0, 100).with([
            sql("SELECT * FROM big", 0, 30),
            span("render", 30, 90).busy(60),
            span("log", 90, 100),
        ])]);
        assert_eq!(
            findings(&report),
            [(Hotspot, "render", 60), (Hotspot, "SELECT * FROM big", 30)]
        );
        assert!(report.findings[0].evidence.starts_with("Computes"));
        assert_eq!(report.findings[0].saving_ms, None);
    }

    #[test]
    fn the_trip_to_a_driver_is_no_hotspot() {
        let statement = sql("SELECT 1", 100, 200).timed_by_driver();
        let report = report([server("GET /a", 0, 200).busy(20).with([statement]).in_micros()]);
        assert_eq!(findings(&report), [(Hotspot, "SELECT ?", 50)]);
        assert!(report.findings[0].fix.starts_with("Each call is quick"));
    }

    #[test]
    fn a_job_that_waits_for_another_is_not_blamed() {
        let writes =
            every(100, 100, 10, |_, at| sql("INSERT INTO t VALUES (1), (2)", at, at + 5).rows(500));
        let report = report([
            span("read", 0, 1_000).busy(990),
            span("write", 0, 1_005).busy(1).with(writes),
        ]);
        assert_eq!(findings(&report), [(Hotspot, "read", 50)]);
    }

    #[test]
    fn the_request_that_starts_a_long_job_is_no_hotspot() {
        assert_eq!(
            findings(&report([server("POST /sync", 0, 2).with([span("sync", 1, 9_000)])])),
            [(Hotspot, "sync", 100)]
        );
    }

    #[test]
    fn waiting_is_told_from_computing() {
        let report = report([span("job", 0, 100).busy(2)]);
        assert!(report.findings[0].evidence.starts_with("Awaits"));
    }

    #[test]
    fn a_parent_is_not_blamed_for_waiting_on_a_child_that_is_off_the_path() {
        let report =
            report([server("GET /a", 0, 100).with([span("a", 0, 90), span("b", 60, 100)])]);
        assert_eq!(findings(&report), [(Hotspot, "b", 40)]);
    }

    #[test]
    fn an_endpoint_that_costs_nothing_has_no_hotspot() {
        let report = report([server("GET /slow", 0, 1_000), server("GET /health", 0, 1)]);
        assert_eq!(findings(&report), [(Hotspot, "GET /slow", 100)]);
    }

    #[test]
    fn one_function_under_several_callers_is_one_hotspot() {
        let caller = |name, at| span(name, at, at + 15).with([span("hash", at, at + 15)]);
        let rest = (0..7).map(|at| span(&format!("step_{at}"), 30 + at * 10, 40 + at * 10));
        let root = server("GET /a", 0, 100).with([caller("a", 0), caller("b", 15)]).with(rest);
        assert_eq!(findings(&report([root])), [(Hotspot, "hash", 30)]);
    }
}
