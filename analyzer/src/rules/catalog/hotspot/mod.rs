//! `hotspot`: much of an endpoint's time goes to one span or call, and no other rule says why.

mod sampled;

use foldhash::HashMap;
use spanscope_format::{Activity as Sampled, Nanos, Protocol};

use super::cpu_limit::{CORES_EXPLAIN_IT, is_stretched, lost_to_cores};
use crate::aggregate::{Latency, Path, PathId, Summary};
use crate::model::{Group, Role};
use crate::rules::candidate::{Claims, largest, total};
use crate::rules::words::{Diagnosis, REVEAL_POOL_WAIT, Wording, Words};
use crate::rules::{Candidate, Certainty, Context, Detector, Rule, Share, is_costly};
use crate::text::{duration, mean, percent};

/// A smaller share of its endpoint is not even a candidate, or every span would be one.
const MIN_CANDIDATE_SHARE: f64 = 0.05;
/// The least share of all requests, or of all jobs. Even a health check has a largest part.
const MIN_GROUP_SHARE: f64 = 0.02;

/// Requests and jobs are ranked apart, so a request that only starts a long job would top its list.
/// A place is such a trifle if it has less than this share of both together, and is rare or brief.
const TRIFLE_SHARE: f64 = 0.001;
/// A place in fewer requests than this is rare.
const TRIFLE_REQUESTS: u64 = 20;
/// A place with less time per request than this is brief.
const TRIFLE_TIME: Nanos = Nanos::micros(250);

#[derive(Default)]
pub(super) struct Hotspot;

impl Detector for Hotspot {
    fn candidates_for_rest(&self, context: &Context<'_>, unclaimed: &[Nanos]) -> Vec<Candidate> {
        let summary = context.summary;
        let scales = Scales::of(summary);
        let mut unclaimed = unclaimed.to_vec();
        let mut found = sampled::candidates(&mut unclaimed, &scales, context);
        // One function or call site is one hotspot, however many paths lead to it.
        let mut places = HashMap::<_, Claims>::default();
        for (id, path) in summary.selected_paths() {
            let (time, role) = (unclaimed[id.index()], summary.frame(id).role);
            let is_code = !matches!(role, Role::StandIn | Role::Unrecorded | Role::Wait(_));
            if time > Nanos::ZERO && is_code {
                let place = (path.endpoint, path.frame, summary.location(id));
                places.entry(place).or_default().push((id, time));
            }
        }
        found.extend(places.into_values().filter_map(|claims| of_span(claims, &scales, context)));
        found.sort_by_key(|candidate| candidate.anchor);
        found
    }
}

/// A hotspot for a span or a call as a whole.
fn of_span(own_claims: Claims, scales: &Scales<'_>, context: &Context<'_>) -> Option<Candidate> {
    let (summary, anchor, time) = (context.summary, largest(&own_claims)?, total(&own_claims));
    let paths = || own_claims.iter().map(|(id, _)| &summary.paths[*id]);
    let requests = paths().map(|path| path.requests.count).max()?;
    let trips = paths().flat_map(|path| &path.children).map(|id| summary.paths[*id].trip).sum();
    let diagnosis = Spent::new(anchor, time / requests, trips > Nanos::ZERO, summary);
    // A driver's thread enters the span too, and few samples cannot tell its waits from work.
    let may_be_preemption = trips > Nanos::ZERO
        && summary.lack_of_cores(anchor).is_some()
        && matches!(diagnosis.activity, Activity::Computing { .. } | Activity::Several(_));
    let certainty =
        if may_be_preemption { CORES_EXPLAIN_IT } else { Certainty::high("the time is measured") };
    let candidate = Candidate {
        // Time that the trips of its statements can explain is not the span's fault.
        is_significant: time > trips,
        own_claims,
        ..Candidate::new(Rule::Hotspot, anchor, certainty, diagnosis, summary)
    };
    weighed(candidate, context.thresholds.hotspot_share, scales, context)
}

/// Decides whether a hotspot is large enough to be a candidate, and to be shown.
fn weighed(
    mut candidate: Candidate,
    Share(least_share): Share,
    scales: &Scales<'_>,
    context: &Context<'_>,
) -> Option<Candidate> {
    let summary = context.summary;
    let (anchor, time) = (candidate.anchor, candidate.time());
    let endpoint = summary.endpoint(anchor);
    let whole_run_time = summary.paths[anchor].own_in_whole_run(time);
    let share = whole_run_time.share_of(scales.endpoints[&endpoint.endpoint]);
    if share < MIN_CANDIDATE_SHARE.min(least_share) {
        return None;
    }
    let paths = || candidate.own_claims.iter().map(|(id, _)| &summary.paths[*id]);
    let requests = paths().map(|path| path.requests.count).max()?;
    (candidate.requests, candidate.calls) = (requests, paths().map(|path| path.count()).sum());
    let is_a_trifle = time < summary.total_time().scaled(TRIFLE_SHARE)
        && (requests < TRIFLE_REQUESTS || time / requests < TRIFLE_TIME);
    candidate.is_significant &= share >= least_share
        && !is_a_trifle
        && whole_run_time.share_of(scales.groups[&endpoint.group]) >= MIN_GROUP_SHARE;
    if is_stretched(anchor, summary) {
        candidate.certainty = CORES_EXPLAIN_IT;
    } else if scales.busiest_jobs.are_awaited_by(anchor, summary) {
        candidate.certainty =
            Certainty::low("another job works all the while, and this one may be waiting for it");
    }
    Some(candidate)
}

/// What a hotspot is weighed against. The times leave out the wait for a core, so that a busy
/// machine hides no hotspot.
struct Scales<'a> {
    endpoints: HashMap<PathId, Nanos>,
    groups: HashMap<Group, Nanos>,
    busiest_jobs: BusiestJobs<'a>,
}

impl<'a> Scales<'a> {
    fn of(summary: &Summary<'a>) -> Self {
        let (mut endpoints, mut groups) = (HashMap::default(), HashMap::default());
        for &endpoint in &summary.endpoints {
            let root = &summary.paths[endpoint];
            let lost = summary.paths.subtree(endpoint).map(|id| lost_to_cores(id, summary)).sum();
            let time = root.whole_run.critical - root.critical_in_whole_run(lost);
            endpoints.insert(endpoint, time);
            *groups.entry(root.group).or_default() += time;
        }
        Self { endpoints, groups, busiest_jobs: BusiestJobs::of(summary) }
    }
}

/// The two long-lived jobs that idle least.
///
/// Stages that were spawned without their parent span are jobs side by side, and an idle one may be
/// waiting for a busy one. Two are kept, so that one is always another than the job in question.
struct BusiestJobs<'a>(Vec<&'a Path>);

impl<'a> BusiestJobs<'a> {
    fn of(summary: &Summary<'a>) -> Self {
        let roots = summary.paths.iter().map(|(_, path)| path).filter(|it| it.parent.is_none());
        let mut jobs = Vec::from_iter(roots.filter(|job| is_long_lived(job, summary)));
        jobs.sort_by(|a, b| idle(a).total_cmp(&idle(b)));
        jobs.truncate(2);
        Self(jobs)
    }

    /// Whether a span mostly awaits, in a long-lived job, while another such job mostly works.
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

/// Whether it is a job that lasts for most of the recording.
fn is_long_lived(job: &Path, summary: &Summary<'_>) -> bool {
    job.group == Group::Jobs && job.critical * 2 > summary.duration() * job.count()
}

/// The part of a path's time in which it awaited something that no child explains.
fn idle(path: &Path) -> f64 {
    (path.unexplained - path.computing.unwrap_or_default()).share_of(path.critical)
}

struct Spent {
    per_request: Nanos,
    activity: Activity,
    fix: Fix,
}

/// `busy` is the part of a span's own time in which it was entered.
enum Activity {
    Calling {
        latency: Latency,
        mean_rows: Option<f64>,
    },
    Computing {
        busy: f64,
    },
    Awaiting {
        busy: f64,
    },
    /// Stack samples show several causes, each too small to be a finding. These are the largest.
    Several(Vec<String>),
    Unknown,
}

enum Fix {
    FewerCalls,
    ExplainStatement,
    LightenCall,
    DoLess,
    RevealPoolWait,
    RevealAwait,
    AddSpans,
    Spread,
}

impl Spent {
    fn new(anchor: PathId, per_request: Nanos, has_trips: bool, summary: &Summary<'_>) -> Self {
        let path = &summary.paths[anchor];
        // Stack samples may explain a part of the time. This is about the rest.
        let spots = summary.spots(anchor);
        let sampled = summary.time_in_spots(anchor);
        let entered = sampled - summary.sampled_time(anchor, Sampled::Awaiting);
        let busy = path.computing.map(|it| (it - entered).share_of(path.unexplained - sampled));
        let (activity, fix) = match (summary.frame(anchor).call(), busy) {
            (Some(call), _) => {
                let mean_rows = path.rows.map(|rows| rows as f64 / path.count() as f64);
                let fix = match call.protocol {
                    _ if !is_costly(path) => Fix::FewerCalls,
                    Protocol::Sql => Fix::ExplainStatement,
                    _ => Fix::LightenCall,
                };
                (Activity::Calling { latency: path.durations.latency(), mean_rows }, fix)
            }
            (None, _) if (path.unexplained - sampled) * 2 < per_request * path.requests.count => {
                (Activity::Several(sampled::largest_parts(spots, path.requests.count)), Fix::Spread)
            }
            (None, Some(busy)) if busy >= 0.5 => (Activity::Computing { busy }, Fix::DoLess),
            (None, Some(busy)) if has_trips => (Activity::Awaiting { busy }, Fix::RevealPoolWait),
            (None, Some(busy)) => (Activity::Awaiting { busy }, Fix::RevealAwait),
            (None, None) => (Activity::Unknown, Fix::AddSpans),
        };
        Self { per_request, activity, fix }
    }
}

impl Diagnosis for Spent {
    fn words(&self, wording: &Wording) -> Words {
        let time = format!("{} a {}", duration(self.per_request.as_millis()), wording.noun);
        let evidence = match &self.activity {
            Activity::Calling { latency, mean_rows } => {
                let (p50, p99) = (duration(latency.p50_ms), duration(latency.p99_ms));
                let rows = mean_rows.map(|it| format!(", rows {}", mean(it))).unwrap_or_default();
                format!("Waits {time} for this call (p50 {p50}, p99 {p99}{rows}).")
            }
            Activity::Computing { busy } => {
                let busy = percent(*busy);
                format!("Computes or blocks for {time}, outside any child span ({busy} busy).")
            }
            Activity::Awaiting { busy } => {
                format!("Awaits for {time}, and no child span says what ({} busy).", percent(*busy))
            }
            Activity::Several(parts) => {
                format!("Spends {time} in several places, most of all {}.", parts.join("; "))
            }
            Activity::Unknown => format!("Spends {time} outside any child span."),
        };
        let fix = match self.fix {
            Fix::FewerCalls => "Each call is quick, so mostly making fewer of them would help.",
            Fix::ExplainStatement => {
                "Run EXPLAIN on it, and look for a missing index or for rows that are read and not \
                 needed."
            }
            Fix::LightenCall => {
                "Ask for less, cache the answer, or profile the service that it calls."
            }
            Fix::DoLess => "Do less here, or add spans inside it to see which part is slow.",
            Fix::RevealPoolWait => REVEAL_POOL_WAIT,
            Fix::RevealAwait => {
                "Wrap the request's future in `spanscope::scheduled`, which shows the line that it \
                 awaits. Give a task that it spawns the span, with `.in_current_span()`."
            }
            Fix::Spread => "No one line has much of it. `--tree` shows them all.",
            Fix::AddSpans => "Add spans inside it to see whether it computes or waits.",
        };
        Words::new(evidence, fix)
    }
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
