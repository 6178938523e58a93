//! Finds the loops of one request: runs that take turns, less those that are as they should be.

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::pace::Pace;
use super::runs::{Arguments, Run, runs, waits_for};

use crate::model::{Effect, NodeId, Span};
use crate::rules::{Observed, Partition, trips};

/// The least mean pause of a poll whose arguments are seen to be the same, and of one whose are not.
const POLL_PAUSE: Nanos = Nanos::millis(1);
const BLIND_POLL_PAUSE: Nanos = Nanos::millis(25);

pub(super) struct Loop {
    pub runs: Vec<Run>,
    /// The innermost span that holds them all.
    pub holder: NodeId,
    /// That of the run that takes longest.
    pub pace: Pace,
    /// The spans whose own time went to the trips, and how much.
    pub trips: Vec<(NodeId, Nanos)>,
}

/// The loops, and the calls of polls.
pub(super) fn loops(seen: &Observed<'_>) -> (Vec<Loop>, Vec<NodeId>) {
    let mut runs = runs(seen);
    runs.retain(|run| !run.is_retried(seen.request));
    let mut unbatched = Vec::new();
    for group in taking_turns(runs, seen) {
        // What is done once per batch, such as saving progress, is a part of the batch.
        let batches =
            group.iter().filter(|run| run.is_batched(seen)).map(|run| run.calls.len() + 1).max();
        unbatched.extend(group.into_iter().filter(|run| Some(run.calls.len()) > batches));
    }
    let (mut loops, mut polls) = (Vec::new(), Vec::new());
    // Two loops that only took turns with the same pages come apart here.
    for runs in taking_turns(unbatched, seen) {
        let is_control =
            |run: &Run| seen.call(run.calls[0]).is_some_and(|call| call.effect >= Effect::Begin);
        // A COMMIT per batch is how batches are written.
        if !runs.iter().all(is_control) {
            as_loop(runs, seen).map_or_else(|calls| polls.extend(calls), |found| loops.push(found));
        }
    }
    (loops, polls)
}

/// Groups runs whose calls alternate. One loop after another changes sides only once.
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

/// Gives back the calls of a poll.
fn as_loop(runs: Vec<Run>, seen: &Observed<'_>) -> Result<Loop, Vec<NodeId>> {
    let ids = || runs.iter().flat_map(|run| run.calls.iter().copied());
    let calls = || ids().map(|id| &seen.request[id]);
    let time_of =
        |run: &&Run| run.calls.iter().map(|id| seen.request[*id].duration()).sum::<Nanos>();
    let pace = runs.iter().max_by_key(time_of).map_or(Pace::Serial, |run| run.pace);
    let holder = runs.iter().map(|run| run.holder).min().unwrap_or_default();
    let between = trips::between(ids(), holder, seen);

    // A poll or a retry asks the same thing again after a pause.
    let is_crowded = calls().any(Span::is_crowded);
    let has = |arguments| runs.iter().any(|run| run.arguments == arguments);
    let (ratio, pause) =
        if has(Arguments::Unseen) { (4, BLIND_POLL_PAUSE) } else { (1, POLL_PAUSE) };
    let least = (calls().map(|call| call.duration()).sum::<Nanos>() * ratio)
        .max(pause * (calls().count() as u64 - 1));
    if pace == Pace::Serial
        && !is_crowded
        && !has(Arguments::Different)
        && between.waiting() >= least
    {
        return Err(ids().collect());
    }

    let compete = match pace {
        Pace::Serial => is_crowded,
        Pace::Capped { .. } if runs.iter().all(|run| seen.call(run.paced[0]).is_some()) => true,
        _ => calls().any(Span::is_timed_by_driver),
    };
    Ok(Loop { trips: between.trips(compete), runs, holder, pace })
}
