//! `executor-queue`: work is ready, and waits for a thread.
//!
//! The wait before a span's first entry, and what `spanscope::scheduled` reports, are measured and
//! are in the tree. Without the latter, the waits of later polls are estimated from the probes.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::{Request, Role, Wait};
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{duration, percent};

/// A shorter wait is that of any task on a busy machine.
const MIN_DELAY: Nanos = Nanos::millis(1);

/// For each endpoint, the estimated waits within each path's own time.
#[derive(Default)]
pub(super) struct ExecutorQueue(BTreeMap<PathId, BTreeMap<PathId, Nanos>>);

impl ExecutorQueue {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let (request, delay) = (seen.request, seen.likely_delay);
        let role = |id| seen.frames[request[id].frame].role;
        if delay < MIN_DELAY {
            return;
        }
        let awaited = |id: usize| seen.timings[id].unexplained() - seen.timings[id].own_busy;
        // SQLite's statements run on threads of their own.
        let is_on_task = |id: &usize| request[*id].runner.is_task();
        let awaiting = || {
            request
                .ids()
                .filter(is_on_task)
                .filter(|id| !matches!(role(*id), Role::Wait(_)) && awaited(*id) > Nanos::ZERO)
        };
        let fraction = delay.share_of(awaiting().map(awaited).sum()).min(1.0);
        let estimates = self.0.entry(seen.paths[Request::ROOT]).or_default();
        awaiting().for_each(|id| {
            *estimates.entry(seen.paths[id]).or_default() += awaited(id).scaled(fraction)
        });
    }

    /// `blockers` are the spans that hold workers, the worst first.
    pub fn candidates(&self, summary: &Summary<'_>, blockers: &[PathId]) -> Vec<Candidate> {
        let mut measured = super::waits_by_endpoint(summary, Wait::Start);
        for (endpoint, waits) in super::waits_by_endpoint(summary, Wait::Scheduling) {
            measured.entry(endpoint).or_default().extend(waits);
        }
        for endpoint in self.0.keys() {
            measured.entry(*endpoint).or_default();
        }
        measured
            .into_iter()
            .map(|(endpoint, waits)| self.candidate(endpoint, &waits, summary, blockers))
            .collect()
    }

    fn candidate(
        &self,
        endpoint: PathId,
        waits: &[PathId],
        summary: &Summary<'_>,
        blockers: &[PathId],
    ) -> Candidate {
        let claims: Vec<_> = waits.iter().map(|id| (*id, summary.paths[*id].critical)).collect();
        let is_measured =
            waits.iter().any(|id| summary.frame(*id).role == Role::Wait(Wait::Scheduling));
        let own_claims: Vec<_> = self
            .0
            .get(&endpoint)
            .filter(|_| !is_measured)
            .into_iter()
            .flatten()
            .map(|(id, time)| (*id, *time))
            .collect();
        let [measured, estimated] = [&claims, &own_claims]
            .map(|claims| claims.iter().map(|(_, time)| *time).sum::<Nanos>());
        let largest =
            claims.iter().copied().max_by_key(|(_, time)| *time).filter(|_| measured >= estimated);
        let (anchor, confidence, reason) = match largest {
            Some((wait, _)) => (wait, Confidence::High, "the wait is measured"),
            None => (
                endpoint,
                Confidence::Medium,
                "estimated from a probe task; `spanscope::scheduled` measures it",
            ),
        };
        let each = duration(((measured + estimated) / summary.paths[endpoint].count()).as_millis());
        let about = if largest.is_some() { "" } else { "roughly " };
        let mut evidence =
            format!("Is ready, and waits {about}{each} a {} for a thread.", summary.noun(endpoint));
        // Only what runs in the same process can be the cause.
        let processes = || summary.paths[anchor].presence.processes();
        let blocker = blockers.iter().copied().find(|id| {
            processes().any(|process| summary.paths[*id].presence.period(process).is_some())
        });
        let hosts = processes().filter_map(|id| summary.process(id));
        let runtimes = hosts.flat_map(|process| process.runtimes.values());
        let busiest = runtimes.map(|runtime| runtime.load()).fold(0.0, f64::max);
        let fix = match blocker.map(|id| (summary.frame(id), summary.location(id))) {
            Some((frame, location)) => {
                let place = location.map(|location| format!(" ({location})")).unwrap_or_default();
                evidence += &format!(" The workers are held by {}{place}.", frame.name);
                "Mend the blocking-poll finding first."
            }
            None => {
                if busiest > 0.5 {
                    evidence += &format!(" Tokio's workers are {} busy.", percent(busiest));
                }
                "Give the executor or pool more threads if there are cores for them, or give it less to do at once."
            }
        };
        let mut candidate = Candidate {
            claims,
            own_claims,
            saving: largest.map(|_| measured),
            saving_is_upper_bound: true,
            evidence,
            fix: fix.to_owned(),
            ..Candidate::of_path(Rule::ExecutorQueue, anchor, confidence, reason, summary)
        };
        // Starting a thread or waking one can be most of a very short request.
        let usual = Nanos::micros((summary.paths[anchor].durations.latency().mean_ms * 1e3) as u64);
        candidate.is_significant = candidate.reaches(summary.thresholds.wait_share, summary)
            && (largest.is_none() || usual >= MIN_DELAY);
        candidate
    }
}
