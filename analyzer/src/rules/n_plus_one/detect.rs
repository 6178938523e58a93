//! Finds the loops of one request.

use std::ops::Range;

use foldhash::HashSet;
use spanscope_format::Nanos;

use crate::model::{Clocked, Effect, NodeId, Request, are_serial};
use crate::rules::{Observed, TRIP};

const MIN_CALLS: usize = 5;
/// A call that moves this many rows, or lists this many items, is a batch already.
const BATCH_ROWS: u64 = 100;
const BATCH_ITEMS: u64 = 10;
/// In a loop, a [`TRIP`] may also wait this long for a thread or a connection.
const TRIP_WAITING: Nanos = Nanos::millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arguments {
    Unseen,
    Same,
    Different,
}

/// Calls from one call site, each of which waited for the one before.
pub(super) struct Run {
    pub calls: Vec<NodeId>,
    /// The innermost span that holds them all.
    pub holder: NodeId,
    /// The span that has the loop statement, as far as can be told.
    pub looper: NodeId,
    /// The holder's children from the first call to the last.
    turns: Range<NodeId>,
    pub arguments: Arguments,
}

/// Runs that take turns.
pub(super) struct Loop {
    pub runs: Vec<Run>,
    /// The spans whose own time went to the trips, and how much.
    pub trips: Vec<(NodeId, Nanos)>,
}

pub(super) fn loops(seen: &Observed<'_>) -> Vec<Loop> {
    let mut runs = runs(seen);
    runs.retain(|run| !is_exempt(run, seen));
    runs.sort_by_key(|run| (run.holder, run.turns.start));
    let mut groups: Vec<(Range<NodeId>, Vec<Run>)> = Vec::new();
    for run in runs {
        match groups.last_mut() {
            Some((turns, runs))
                if runs[0].holder == run.holder && run.turns.start + 1 < turns.end =>
            {
                turns.end = turns.end.max(run.turns.end);
                runs.push(run);
            }
            _ => groups.push((run.turns.clone(), vec![run])),
        }
    }
    groups.into_iter().filter_map(|(turns, runs)| as_loop(turns, runs, seen)).collect()
}

fn runs(seen: &Observed<'_>) -> Vec<Run> {
    let request = seen.request;
    // What a remote service does once per call is no loop of its own.
    let mut scopes = vec![Request::ROOT; request.ids().len()];
    let mut calls = Vec::new();
    for id in request.ids() {
        if seen.call(id).is_some() {
            calls.push((scopes[id], seen.paths[id], id));
        }
        let scope = if seen.call(id).is_some() { id } else { scopes[id] };
        scopes[request.children(id)].fill(scope);
    }
    calls.sort_unstable();

    let mut runs = Vec::new();
    for site in
        calls.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|site| site.len() >= MIN_CALLS)
    {
        let calls: Vec<NodeId> = site.iter().map(|(_, _, id)| *id).collect();
        let waits = |earlier: &NodeId, later: &NodeId| {
            let (earlier, later) = fork(request, *earlier, *later);
            are_serial(&request[earlier], &request[later])
        };
        let chains: Vec<&[NodeId]> = calls.chunk_by(waits).collect();
        // A few parallel shards each have a loop. Calls that mostly overlap have none.
        if (chains.len() - 1) * MIN_CALLS < calls.len() {
            let long = chains.into_iter().filter(|chain| chain.len() >= MIN_CALLS);
            runs.extend(long.map(|chain| run(chain, seen)));
        }
    }
    runs
}

/// The two siblings under which two spans part ways.
fn fork(request: &Request, mut a: NodeId, mut b: NodeId) -> (NodeId, NodeId) {
    loop {
        match request.parent(a).zip(request.parent(b)) {
            Some((above_a, above_b)) if above_a > above_b => a = above_a,
            Some((above_a, above_b)) if above_a < above_b => b = above_b,
            _ => return (a, b),
        }
    }
}

fn run(calls: &[NodeId], seen: &Observed<'_>) -> Run {
    let request = seen.request;
    let holder_of = |a, b| request.parent(fork(request, a, b).0).unwrap_or(Request::ROOT);
    let (first, last) = fork(request, calls[0], calls[calls.len() - 1]);
    let holder = holder_of(first, last);
    // A loop that is entered twice is still in the inner span, not in its caller.
    let mut holders: Vec<NodeId> =
        calls.windows(2).map(|pair| holder_of(pair[0], pair[1])).collect();
    holders.sort_unstable();
    let looper = holders.get(MIN_CALLS - 2).copied().unwrap_or(holder);

    // A helper's fields show what its statement's bound parameters hide.
    let visible = |call: &NodeId| {
        let helpers = request.ancestors(*call).take_while(|above| *above != holder);
        let mut sources = std::iter::once(*call).chain(helpers).map(|id| &request[id].args);
        sources.find(|args| !args.unseen && !args.hashes().is_empty())
    };
    let arguments = match visible(&calls[0]) {
        None => Arguments::Unseen,
        first if calls.iter().any(|call| visible(call) != first) => Arguments::Different,
        _ if request[calls[0]].args.unseen => Arguments::Unseen,
        _ => Arguments::Same,
    };
    Run { calls: calls.to_vec(), holder, looper, turns: first..last + 1, arguments }
}

fn is_exempt(run: &Run, seen: &Observed<'_>) -> bool {
    let calls = || run.calls.iter().map(|id| &seen.request[*id]);
    let count = run.calls.len() as u64;
    // Pages, cursor fetches and bulk writes are the cure, not the disease.
    if seen.call(run.calls[0]).is_some_and(|call| call.is_bulk)
        || calls().map(|call| u64::from(call.rows.unwrap_or(0))).sum::<u64>() >= BATCH_ROWS * count
        || calls().map(|call| u64::from(call.batch)).sum::<u64>() >= BATCH_ITEMS * count
    {
        return true;
    }
    // Retries: each but the last failed.
    run.arguments != Arguments::Different && calls().rev().skip(1).all(|call| call.failed)
}

fn as_loop(turns: Range<NodeId>, runs: Vec<Run>, seen: &Observed<'_>) -> Option<Loop> {
    let request = seen.request;
    let is_control =
        |run: &Run| seen.call(run.calls[0]).is_some_and(|call| call.effect >= Effect::Begin);
    // A COMMIT per batch is how batches are written.
    if runs.iter().all(is_control) {
        return None;
    }
    let calls = || runs.iter().flat_map(|run| &run.calls).map(|id| &request[*id]);
    let count = calls().count() as u64;
    let between = own_time_between(turns, &runs, seen);
    let computing: Nanos = between.iter().map(|own| own.computing).sum();
    let waiting: Nanos = between.iter().map(|own| own.waiting).sum();
    let is_crowded = calls().any(|call| call.clocked == Clocked::ByDriver { crowded: true });

    // A poll asks the same thing again after a pause.
    let pause = computing + waiting;
    let in_calls: Nanos = calls().map(|call| call.duration()).sum();
    let is_paced = !is_crowded && pause >= in_calls * 4 && pause >= TRIP_WAITING * (count - 1);
    if is_paced && runs.iter().all(|run| run.arguments != Arguments::Different) {
        return None;
    }

    let timed_by_driver =
        calls().filter(|call| matches!(call.clocked, Clocked::ByDriver { .. })).count() as u64;
    let counts_computing = computing <= TRIP * timed_by_driver;
    let counts_waiting = is_crowded || waiting <= TRIP_WAITING * timed_by_driver;
    let trips = between.into_iter().map(|own| {
        let part = |time, counts| if counts { time } else { Nanos::ZERO };
        (own.span, part(own.computing, counts_computing) + part(own.waiting, counts_waiting))
    });
    Some(Loop { runs, trips: trips.filter(|(_, time)| *time > Nanos::ZERO).collect() })
}

struct OwnTime {
    span: NodeId,
    computing: Nanos,
    waiting: Nanos,
}

/// The time within a loop that is in no call: the holder's gaps, and the helpers' own time.
fn own_time_between(turns: Range<NodeId>, runs: &[Run], seen: &Observed<'_>) -> Vec<OwnTime> {
    let request = seen.request;
    let holder = runs[0].holder;
    let split = |span: NodeId, time: Nanos| {
        let timing = &seen.timings[span];
        let computing = time.scaled(timing.own_busy.share_of(timing.uncovered).min(1.0));
        // The time of children that were not recorded is nobody's.
        (!request[span].has_gaps).then_some(OwnTime { span, computing, waiting: time - computing })
    };
    let extent = request[turns.end - 1].end - request[turns.start].start;
    let mut between = Vec::from_iter(split(holder, extent - request.covered_by(turns)));
    let mut known = HashSet::default();
    for call in runs.iter().flat_map(|run| &run.calls) {
        let helpers = request.ancestors(*call).take_while(|id| *id != holder && known.insert(*id));
        between.extend(helpers.filter_map(|id| split(id, seen.timings[id].uncovered)));
    }
    between
}
