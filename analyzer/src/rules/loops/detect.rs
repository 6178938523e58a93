//! Groups a request's runs into loops, and sets aside those that are as they should be: retries,
//! batches and polls.

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::pace::Pace;
use super::runs::{Arguments, Run, runs, waits_for};
use crate::aggregate::PathId;
use crate::model::{Effect, NodeId};
use crate::rules::Observed;
use crate::rules::partition::Partition;
use crate::rules::thresholds::DELIBERATE_PAUSE_RATIO;
use crate::timeline::{Gaps, Overlap};

/// Calls with the same arguments are a poll if they pause this long on average. A timer cannot
/// sleep for less.
const MIN_POLL_PAUSE: Nanos = Nanos::millis(1);
/// With hidden arguments, only a pause too long for the work on one item shows a poll.
const MIN_BLIND_POLL_PAUSE: Nanos = Nanos::millis(25);

/// The calls of a request that recur.
#[derive(Default)]
pub(in crate::rules) struct Recurring {
    /// In the order of their first sites.
    pub loops: Vec<Loop>,
    /// The runs that handle many items per call, and what is done once for each such call.
    pub batches: Vec<Run>,
    /// The calls that ask the same thing again after a pause.
    pub polls: Vec<NodeId>,
}

pub(in crate::rules) struct Loop {
    pub runs: Vec<Run>,
    /// The innermost span that holds all runs.
    pub holder: NodeId,
    /// The pace of the run that takes longest.
    pub pace: Pace,
    /// The spans whose own time went to the calls' trips, and how much.
    pub trips: Vec<(NodeId, Nanos)>,
    /// How long it waited between its calls, where that seems deliberate.
    pauses: Nanos,
}

impl Recurring {
    pub fn find(seen: &Observed<'_>) -> Self {
        let mut found = Self::default();
        if seen.calls.len() < seen.thresholds.loop_calls.0 {
            return found;
        }
        let mut runs = runs(seen);
        runs.retain(|run| !run.is_retried(seen.request));
        let mut unbatched = Vec::new();
        for group in taking_turns(runs, seen) {
            // What is done once per batch, such as saving progress, is a part of the batch.
            let batched = group.iter().filter(|run| run.is_batched(seen));
            let turns = batched.map(|run| run.calls.len() + 1).max().unwrap_or(0);
            for run in group {
                if run.calls.len() > turns { unbatched.push(run) } else { found.batches.push(run) }
            }
        }
        let is_transaction_control =
            |run: &Run| seen.call(run.calls[0]).is_some_and(|call| call.effect >= Effect::Begin);
        // Runs are grouped again, since two loops may only have taken turns with the same pages.
        for runs in taking_turns(unbatched, seen) {
            // A COMMIT per batch is how batches are written.
            if runs.iter().all(is_transaction_control) {
                continue;
            }
            match Loop::new(runs, seen) {
                poll if poll.is_poll(seen) => found.polls.extend(poll.calls()),
                other => found.loops.push(other),
            }
        }
        found.loops.sort_by_cached_key(Loop::first_site);
        found
    }
}

impl Loop {
    pub fn new(runs: Vec<Run>, seen: &Observed<'_>) -> Self {
        let pace = runs.iter().max_by_key(|run| run.time(seen)).map_or(Pace::Serial, |it| it.pace);
        let holder = runs.iter().map(|run| run.holder).min().unwrap_or_default();
        let calls = runs.iter().flat_map(|run| run.calls.iter().copied());
        let gaps = Gaps::around(calls, holder, seen.request, seen.timings);
        // A cap on the calls themselves is inside their helpers, so the helpers wait for it.
        let is_on_calls = |run: &Run| seen.call(run.paced[0]).is_some();
        let overlap = match pace {
            Pace::Serial => Overlap::None,
            Pace::Capped { .. } if runs.iter().all(is_on_calls) => Overlap::Limited,
            _ => Overlap::Free,
        };
        Self { trips: gaps.trips(overlap), pauses: gaps.pauses(), runs, holder, pace }
    }

    pub fn calls(&self) -> impl Iterator<Item = NodeId> {
        self.runs.iter().flat_map(|run| run.calls.iter().copied())
    }

    /// The lowest of its call sites, which stands for the whole loop across requests.
    pub fn first_site(&self) -> Option<PathId> {
        self.runs.iter().map(|run| run.site).min()
    }

    /// Whether it asks the same thing again after a pause, as a poll or a backoff does.
    fn is_poll(&self, seen: &Observed<'_>) -> bool {
        let has = |arguments| self.runs.iter().any(|run| run.arguments == arguments);
        if self.pace != Pace::Serial || has(Arguments::Different) {
            return false;
        }
        let (ratio, pause) = match has(Arguments::Unseen) {
            true => (DELIBERATE_PAUSE_RATIO, MIN_BLIND_POLL_PAUSE),
            false => (1, MIN_POLL_PAUSE),
        };
        let time: Nanos = self.runs.iter().map(|run| run.time(seen)).sum();
        self.pauses >= (time * ratio).max(pause * (self.calls().count() as u64 - 1))
    }
}

/// Groups the runs whose calls alternate. Where one loop merely follows another, the calls change
/// from one run to the other only once.
fn taking_turns(runs: Vec<Run>, seen: &Observed<'_>) -> Vec<Vec<Run>> {
    if runs.len() < 2 {
        return runs.into_iter().map(|run| vec![run]).collect();
    }
    let place = seen.request.depth_first_places();
    let mut calls = Vec::new();
    for (number, run) in runs.iter().enumerate() {
        calls.extend(run.calls.iter().map(|call| (place[*call], *call, number)));
    }
    calls.sort_unstable();
    let mut changes = HashMap::<(usize, usize), usize>::default();
    for pair in calls.windows(2).filter(|pair| pair[0].2 != pair[1].2) {
        let [(_, earlier, a), (_, later, b)] = [pair[0], pair[1]];
        let are_concurrent = runs[a].pace != Pace::Serial && runs[b].pace != Pace::Serial;
        if are_concurrent || waits_for(seen.request, earlier, later) {
            *changes.entry((a.min(b), a.max(b))).or_default() += 1;
        }
    }
    let mut partition = Partition::new(runs.len());
    for ((a, b), count) in changes {
        if count > 1 && count * 2 > runs[a].calls.len().min(runs[b].calls.len()) {
            partition.join(a, b);
        }
    }
    partition.split(runs)
}
