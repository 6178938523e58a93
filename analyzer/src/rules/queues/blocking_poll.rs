//! `blocking-poll`: a span holds an async worker for long, so that other tasks cannot run on it.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::{NodeId, ProcessId};
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{counted, duration};

#[derive(Default)]
struct Polls {
    count: u64,
    longest: Nanos,
    held: Nanos,
    /// The part of the span's own time on the critical path that they took.
    own: Nanos,
}

impl Polls {
    fn and(self, other: &Self) -> Self {
        Self {
            count: self.count + other.count,
            longest: self.longest.max(other.longest),
            held: self.held + other.held,
            own: self.own + other.own,
        }
    }
}

#[derive(Default)]
pub(super) struct BlockingPoll(BTreeMap<PathId, BTreeMap<ProcessId, Polls>>);

impl BlockingPoll {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let (request, long) = (seen.request, Nanos::millis(seen.thresholds.long_poll_ms.get()));
        for id in request.ids().filter(|id| request[*id].longest_entry >= long) {
            let span = &request[id];
            let on_same_task = |other: &NodeId| request[*other].runner == span.runner;
            // `spawn_blocking` has task ids too, but only a future is entered more than once.
            let mut spans_of_task =
                std::iter::once(id).chain(request.ancestors(id).take_while(on_same_task));
            let is_async = span.runner.is_task() && spans_of_task.any(|id| request[id].entries > 1);
            let mut children = request.children(id).filter(on_same_task);
            if is_async
                && !children.any(|child| request[child].longest_entry * 2 > span.longest_entry)
            {
                let (polls, timing) = (
                    self.0.entry(seen.paths[id]).or_default().entry(span.process).or_default(),
                    &seen.timings[id],
                );
                polls.count += 1;
                polls.longest = polls.longest.max(span.longest_entry);
                polls.held += span.longest_entry;
                polls.own += timing.computing();
            }
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let very_long = Nanos::millis(summary.thresholds.long_poll_ms.get()) * 10;
        let candidate = |(&anchor, by_process): (&PathId, &BTreeMap<ProcessId, Polls>)| {
            let polls = by_process.values().fold(Polls::default(), Polls::and);
            let usual = polls.held / polls.count;
            // Only the process in which it ran can have victims, or show that it used no CPU.
            let hosts =
                || by_process.iter().filter_map(|(id, polls)| Some((summary.process(*id)?, polls)));
            let delays = hosts()
                .filter(|(host, polls)| host.longest_delay() * 2 >= polls.held / polls.count);
            let longest_delay = delays.map(|(host, _)| host.longest_delay()).max();
            let has_victims = longest_delay.is_some();
            let cpu_time = hosts().filter_map(|(host, _)| host.cpu_time()).reduce(|a, b| a + b);
            let sleeps = cpu_time.is_some_and(|cpu| cpu * 2 < polls.held);
            let (confidence, reason) = match (has_victims, sleeps) {
                (true, _) => (Confidence::High, "other tasks were seen to wait"),
                (false, true) => {
                    (Confidence::Medium, "the worker is blocked, but this load left others free")
                }
                (false, false) if usual >= very_long => (
                    Confidence::Medium,
                    "the poll is very long, but this load left other workers free",
                ),
                (false, false) => {
                    (Confidence::Low, "it computes, and no other task was seen to wait")
                }
            };
            let verb = if sleeps { "Blocks" } else { "Holds" };
            let (usual, longest) =
                (duration(usual.as_millis()), duration(polls.longest.as_millis()));
            let mut evidence = format!(
                "{verb} an async worker for {usual} at a time (at most {longest}), {}.",
                counted(polls.count, "time")
            );
            if let Some(longest_delay) = longest_delay {
                evidence += &format!(
                    " Meanwhile the tasks of other handlers waited up to {} to run.",
                    duration(longest_delay.as_millis())
                );
            }
            let mut candidate = Candidate {
                own_claims: vec![(anchor, polls.own)],
                evidence,
                fix: "Use the async form of what it calls, or move it to `tokio::task::spawn_blocking`.".to_owned(),
                ..Candidate::of_path(Rule::BlockingPoll, anchor, confidence, reason, summary)
            };
            // The system, too, now and then takes a thread away for a while.
            let is_a_habit = polls.count > 2 || polls.longest >= very_long;
            candidate.is_significant = is_a_habit
                && polls.held.share_of(summary.endpoint(anchor).critical)
                    >= summary.thresholds.wait_share.0;
            candidate
        };
        self.0.iter().map(candidate).collect()
    }
}
