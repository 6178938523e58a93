//! `pool-wait`: requests wait for a connection.

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::{FrameId, ProcessId, Role, Wait};
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{counted, duration, mean};

/// A pool that has a connection at hand gives it in less.
const MIN_WAIT_MS: f64 = 0.5;

/// The time that one process spent in statements, and in waiting for each of its pools.
#[derive(Default)]
struct Usage {
    statements: Nanos,
    waits: HashMap<FrameId, Nanos>,
}

/// Each process has pools of its own.
#[derive(Default)]
pub(super) struct PoolWait(HashMap<ProcessId, Usage>);

impl PoolWait {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let request = seen.request;
        let usage = self.0.entry(request.process()).or_default();
        for span in request.ids().map(|id| &request[id]) {
            let (frame, time) = (&seen.frames[span.frame], request.weight().times(span.duration()));
            if frame.is_sql() {
                usage.statements += time;
            } else if frame.role == Role::Wait(Wait::Pool) {
                *usage.waits.entry(span.frame).or_default() += time;
            }
        }
    }

    /// How many tasks wait at once for the pool of this path, and how many connections are in use,
    /// in the process where most wait.
    fn load(&self, wait: PathId, summary: &Summary<'_>) -> Option<(f64, f64)> {
        let is_this_pool = |frame: FrameId| summary.frames[frame].name == summary.frame(wait).name;
        // By Little's law, the time that all spend in a state, over the length of the run, is how
        // many are in that state at once.
        let at_once = |process| {
            let (usage, run) = (self.0.get(&process)?, summary.presence.duration([process]));
            let waits = usage.waits.iter().filter(|(frame, _)| is_this_pool(**frame));
            let waited: Nanos = waits.map(|(_, time)| *time).sum();
            Some((waited.share_of(run), usage.statements.share_of(run)))
        };
        let loads = summary.paths[wait].presence.processes().filter_map(at_once);
        loads.max_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let waits = super::waits_by_endpoint(summary, Wait::Pool);
        waits.into_values().filter_map(|waits| self.candidate(waits, summary)).collect()
    }

    fn candidate(&self, waits: Vec<PathId>, summary: &Summary<'_>) -> Option<Candidate> {
        let claims: Vec<_> = waits.into_iter().map(|id| (id, summary.paths[id].critical)).collect();
        let (anchor, _) = *claims.iter().max_by_key(|(_, time)| *time)?;
        let latency = summary.paths[anchor].durations.latency();
        let (waiting, in_use) = self.load(anchor, summary)?;
        let more = counted(waiting.ceil() as u64, "more connection");
        let in_all = if in_use > 0.0 {
            format!(", {} in all", (in_use + waiting).ceil())
        } else {
            String::new()
        };
        let mut candidate = Candidate {
            claims,
            saving_is_upper_bound: true,
            fix: format!(
                "This load needs about {more}{in_all}. Raise the pool's size if the database can take it, or hold connections for less time."
            ),
            ..Candidate::of_path(
                Rule::PoolWait,
                anchor,
                Confidence::High,
                "the wait is measured",
                summary,
            )
        };
        candidate.saving = Some(candidate.time());
        let each = duration((candidate.time() / summary.endpoint(anchor).count()).as_millis());
        let (noun, p99) = (summary.noun(anchor), duration(latency.p99_ms));
        candidate.evidence = format!(
            "Waits {each} a {noun} for a connection (p99 {p99}). On average {} tasks are waiting.",
            mean(waiting)
        );
        // Opening the first connections is no queue.
        candidate.is_significant = candidate.reaches(summary.thresholds.wait_share, summary)
            && latency.mean_ms >= MIN_WAIT_MS
            && waiting >= 0.5;
        Some(candidate)
    }
}
