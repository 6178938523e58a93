//! `executor-queue`: work is ready, and waits for a thread.
//!
//! The wait before a span's first entry is measured, and is a node of the tree. So are the waits of
//! later polls under `spanscope::scheduled`. Otherwise those are estimated from the probe tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use spanscope_format::{Activity, Nanos};

use super::cpu_limit::CORES_EXPLAIN_IT;
use crate::aggregate::PathId;
use crate::model::{Location, NodeId, Request, Role, Wait};
use crate::rules::candidate::{Claims, largest, total};
use crate::rules::words::{Diagnosis, Wording, Words};
use crate::rules::{Candidate, Certainty, Context, Detector, Observed, Rule};
use crate::text::{duration, percent};

/// Any task on a busy machine waits this long, as does one for which a thread is started or woken.
const MIN_DELAY: Nanos = Nanos::millis(1);
/// Workers that are less busy than this do not explain the wait, so their load is not mentioned.
const MIN_MENTIONED_LOAD: f64 = 0.5;

/// For each endpoint, the estimated waits within the own time of each of its paths.
#[derive(Default)]
pub(super) struct ExecutorQueue(BTreeMap<PathId, BTreeMap<PathId, Nanos>>);

impl Detector for ExecutorQueue {
    /// Spreads the request's likely delay over the time in which its tasks awaited something.
    fn observe(&mut self, seen: &Observed<'_>) {
        let (request, delay) = (seen.request, seen.likely_delay);
        if delay < MIN_DELAY {
            return;
        }
        let awaited = |id: NodeId| seen.timings[id].unexplained() - seen.timings[id].own_busy;
        let may_have_queued = |id: &NodeId| {
            let span = &request[*id];
            // Spans on threads of their own, such as SQLite's statements, wait for no worker.
            span.runner.is_task()
                && !matches!(seen.frames[span.frame].role, Role::Wait(_))
                && awaited(*id) > Nanos::ZERO
        };
        let awaiting = || request.ids().filter(may_have_queued);
        let fraction = delay.share_of(awaiting().map(awaited).sum()).min(1.0);
        let estimates = self.0.entry(seen.paths[Request::ROOT]).or_default();
        for id in awaiting() {
            *estimates.entry(seen.paths[id]).or_default() += awaited(id).scaled(fraction);
        }
    }

    fn candidates(&self, context: &Context<'_>) -> Vec<Candidate> {
        let mut waits = context.measured_waits(&[Wait::Start, Wait::Scheduling]);
        for endpoint in self.0.keys() {
            waits.entry(*endpoint).or_default();
        }
        let candidate = |(endpoint, claims)| self.candidate(endpoint, claims, context);
        waits.into_iter().map(candidate).collect()
    }
}

impl ExecutorQueue {
    /// `claims` are the endpoint's measured waits.
    fn candidate(&self, endpoint: PathId, claims: Claims, context: &Context<'_>) -> Candidate {
        let summary = context.summary;
        let measures_polls =
            claims.iter().any(|(id, _)| summary.frame(*id).role == Role::Wait(Wait::Scheduling));
        // Await stacks come from the same wrapper that measures every wait, even if there was none.
        let has_wrapper = |id| summary.sampled_time(id, Activity::Awaiting) > Nanos::ZERO;
        let is_measured = measures_polls || summary.paths.subtree(endpoint).any(has_wrapper);
        let estimates = self.0.get(&endpoint).filter(|_| !is_measured);
        let own_claims = Claims::from_iter(estimates.cloned().unwrap_or_default());
        let (measured, estimated) = (total(&claims), total(&own_claims));
        let main_wait = largest(&claims).filter(|_| measured >= estimated);
        let anchor = main_wait.unwrap_or(endpoint);
        let fix = Fix::choose(anchor, context);
        // More workers cannot help without cores. A pool's threads may all be asleep, though.
        let is_for_pool = summary.frame(anchor).role == Role::Wait(Wait::Start);
        let lacks_cores = summary.lack_of_cores(endpoint).is_some_and(|waited| {
            matches!(fix, Fix::AddThreads { .. }) && (!is_for_pool || waited >= measured)
        });
        let certainty = match main_wait {
            _ if lacks_cores => CORES_EXPLAIN_IT,
            Some(_) => Certainty::high("the wait is measured"),
            None => {
                Certainty::medium("estimated from a probe task; `spanscope::scheduled` measures it")
            }
        };
        let diagnosis = Queued {
            per_request: (measured + estimated) / summary.paths[endpoint].count(),
            is_measured: main_wait.is_some(),
            fix,
        };
        // A wait that is too short to be a queue can still be most of a very short request.
        let is_long =
            |wait: PathId| summary.paths[wait].durations.latency().mean_ms >= MIN_DELAY.as_millis();
        let candidate = Candidate {
            claims,
            own_claims,
            saving: main_wait.map(|_| measured),
            saving_is_upper_bound: true,
            is_significant: main_wait.is_none_or(is_long),
            ..Candidate::new(Rule::ExecutorQueue, anchor, certainty, diagnosis, summary)
        };
        candidate.significant_from(context.thresholds.wait_share, context)
    }
}

struct Queued {
    per_request: Nanos,
    /// Most of the wait is measured, not estimated.
    is_measured: bool,
    fix: Fix,
}

enum Fix {
    /// A `blocking-poll` finding holds the workers.
    MendBlocker { span: Arc<str>, location: Option<Location> },
    /// `load` is that of the busiest runtime.
    AddThreads { load: f64 },
}

impl Fix {
    fn choose(anchor: PathId, context: &Context<'_>) -> Self {
        let summary = context.summary;
        // Only what runs in the same process can be the cause.
        let processes = || summary.paths[anchor].presence.processes();
        let blockers = context.proposed_by(Rule::BlockingPoll).iter().filter(|it| {
            let presence = &summary.paths[it.anchor].presence;
            it.is_shown_by_default() && processes().any(|id| presence.period(id).is_some())
        });
        if let Some(worst) = blockers.max_by_key(|it| it.time()) {
            let span = summary.frame(worst.anchor).name.clone();
            return Self::MendBlocker { span, location: worst.location(summary).cloned() };
        }
        let hosts = processes().filter_map(|id| summary.process(id));
        let runtimes = hosts.flat_map(|process| process.runtimes.values());
        Self::AddThreads { load: runtimes.map(|runtime| runtime.load()).fold(0.0, f64::max) }
    }
}

impl Diagnosis for Queued {
    fn words(&self, wording: &Wording) -> Words {
        let mut evidence = format!(
            "Is ready, and waits {}{} a {} for a thread.",
            if self.is_measured { "" } else { "roughly " },
            duration(self.per_request.as_millis()),
            wording.noun
        );
        let fix = match &self.fix {
            Fix::MendBlocker { span, location } => {
                let place = location.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                evidence += &format!(" The workers are held by {span}{place}.");
                "Mend the blocking-poll finding first."
            }
            Fix::AddThreads { load } => {
                if *load > MIN_MENTIONED_LOAD {
                    evidence += &format!(" Tokio's workers are {} busy.", percent(*load));
                }
                "Give the executor or pool more threads if there are cores for them, or give it \
                 less to do at once."
            }
        };
        Words::new(evidence, fix)
    }
}
