//! Rules watch each request go by and end with candidates. The arbiter makes findings of those.

mod arbiter;
mod candidate;
mod data;
mod hotspot;
mod loops;
mod partition;
mod queues;
mod repeated_call;
mod serial_calls;
mod single_item_jobs;
mod trips;

use foldhash::HashMap;
use spanscope_format::{Nanos, Protocol};

use self::partition::Partition;

use crate::aggregate::{Measured, Path, PathId, Summary};
use crate::compare::Cause;
use crate::config::Thresholds;

use crate::model::{CallShape, Frames, NodeId, Request};
use crate::report::{Confidence, Finding, Rule};
use crate::timeline::{Timing, saving};

/// A driver times a statement without the trip to it: taking a connection, a thread switch,
/// decoding. Up to this much per statement of its caller's own time is taken to be that.
const TRIP: Nanos = Nanos::micros(250);
/// A quicker call is mostly its round trip, which neither an index nor a cache would spare.
const COSTLY_CALL: Nanos = Nanos::millis(1);
const REVEAL_POOL_WAIT: &str = "It may wait for a connection, which sqlx reveals with `.acquire_time_level(LevelFilter::Debug)` on its pool options. If not, put a span around what it awaits.";
/// Smaller causes are not replayed, which bounds the replays of one request.
const REPLAY_SHARE: f64 = 0.005;

fn is_costly(call: &Path) -> bool {
    call.durations.total() >= COSTLY_CALL * call.count()
}

/// One request, with what is known of each of its spans.
pub(crate) struct Observed<'a> {
    /// For [`Sightings::note`](crate::aggregate::Sightings::note).
    pub measured: &'a Measured<'a>,
    pub request: &'a Request,
    pub timings: &'a [Timing],
    pub paths: &'a [PathId],
    pub frames: &'a Frames,
    pub thresholds: &'a Thresholds,
    /// How long it may have waited to run, going by its process's probes.
    pub likely_delay: Nanos,
}

impl Observed<'_> {
    fn call(&self, id: NodeId) -> Option<CallShape> {
        self.frames[self.request[id].frame].call()
    }

    /// For each span, the call behind which it runs, or else the root. What a remote service does
    /// once per call is no repetition of its own.
    fn scopes(&self) -> Vec<NodeId> {
        let mut scopes = vec![Request::ROOT; self.request.ids().len()];
        for id in self.request.ids() {
            let scope = if self.call(id).is_some() { id } else { scopes[id] };
            scopes[self.request.children(id)].fill(scope);
        }
        scopes
    }

    /// Whether it is a read whose answer depends only on arguments that can be seen.
    fn is_plain_read(&self, id: NodeId) -> bool {
        let (span, Some(call)) = (&self.request[id], self.call(id)) else { return false };
        let shows_none = match call.protocol {
            Protocol::Sql => true,
            // A route with a parameter says nothing of its value.
            Protocol::Http => {
                call.is_described
                    && !self.frames[span.frame].name.contains(['{', '*', '<'])
                    && !self.frames[span.frame].name.contains("/:")
            }
            _ => false,
        };
        call.is_repeatable
            && !span.facts.args.unseen
            && (shows_none || !span.facts.args.hashes().is_empty())
    }

    /// What the request gains from `cuts` to spans that have `critical` time on its path.
    fn saving(&self, cuts: &[(NodeId, Nanos)], critical: Nanos) -> Nanos {
        match critical.share_of(self.request.duration()) >= REPLAY_SHARE {
            true => saving(self.request, cuts),
            false => critical.min(cuts.iter().map(|(_, cut)| *cut).sum()),
        }
    }
}

pub(crate) struct Verdict {
    /// By share.
    pub findings: Vec<Finding>,
    /// Every candidate, shown or not.
    pub causes: Vec<Cause>,
    /// The rule that names each path.
    pub marks: HashMap<PathId, Rule>,
}

#[derive(Default)]
pub(crate) struct Rules {
    data: data::DataRules,
    loops: loops::Loops,
    queues: queues::QueueRules,
    single_item_jobs: single_item_jobs::SingleItemJobs,
    repeated_call: repeated_call::RepeatedCall,
    serial_calls: serial_calls::SerialCalls,
}

impl Rules {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let calls = seen.request.ids().filter(|id| seen.call(*id).is_some()).take(2).count();
        self.queues.observe(seen);
        if calls > 0 {
            self.single_item_jobs.observe(seen);
            self.data.observe(seen);
        }
        if calls > 1 {
            let recurring = self.loops.observe(seen);
            self.repeated_call.observe(seen, &recurring);
            self.serial_calls.observe(seen, &recurring.in_loops);
        }
    }

    pub fn verdict(&self, summary: &Summary<'_>, all_findings: bool) -> Verdict {
        let mut candidates = self.loops.candidates(summary);
        candidates.extend(self.single_item_jobs.candidates(summary));
        candidates.extend(self.repeated_call.candidates(summary));
        candidates.extend(self.serial_calls.candidates(summary));
        for candidate in &mut candidates {
            let advises_concurrency =
                matches!(candidate.rule, Rule::SerialCalls | Rule::CappedConcurrency);
            if candidate
                .claims
                .iter()
                .any(|(path, _)| self.queues.contention.limits(*path, summary))
            {
                candidate.fix = candidate.fix.replace(loops::OR_CONCURRENTLY, "");
                if advises_concurrency {
                    (candidate.confidence, candidate.confidence_reason) =
                        (Confidence::Low, "the callee takes one call at a time");
                }
            }
        }
        candidates.extend(self.queues.candidates(summary));
        candidates.extend(self.data.candidates(summary));
        let mut verdict = arbiter::decide(candidates, summary, all_findings);
        for observation in
            queues::observations(summary).into_iter().chain(self.data.observations(summary))
        {
            verdict.causes.push(Cause::of_observation(&observation));
            verdict.findings.push(observation);
        }

        verdict
    }
}
