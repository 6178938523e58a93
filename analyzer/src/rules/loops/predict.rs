//! Works out which spans a loop's fix makes shorter, and by how much, for the request's replay.

use spanscope_format::Nanos;

use super::{Loop, Pace, Run};
use crate::model::{NodeId, Request, covered};

/// `remains` picks the span of each run whose time is left after the fix.
pub(super) fn cuts(
    found: &Loop,
    remains: impl Fn(&Run) -> Option<NodeId>,
    request: &Request,
) -> Vec<(NodeId, Nanos)> {
    if found.pace != Pace::Serial {
        let remains = found.runs.iter().filter_map(remains).collect();
        return vec![(found.holder, gain_of_concurrent(found, remains, request))];
    }
    let mut cuts = found.trips.clone();
    for run in &found.runs {
        let kept = remains(run);
        let gone = run.calls.iter().filter(|call| Some(**call) != kept);
        cuts.extend(gone.map(|call| (*call, request[*call].duration())));
    }
    cuts
}

/// A replay cannot tell which of several overlapping calls waited for which, so the gain is taken
/// off the span that holds them.
fn gain_of_concurrent(found: &Loop, mut remains: Vec<NodeId>, request: &Request) -> Nanos {
    remains.sort_unstable();
    remains.dedup();

    let mut paced: Vec<NodeId> =
        found.runs.iter().flat_map(|run| run.paced.iter().copied()).collect();
    paced.sort_by_key(|id| request[*id].start);
    let in_holder =
        found.trips.iter().filter(|(span, _)| *span == found.holder).map(|(_, time)| *time);
    let before = covered(paced.iter().map(|id| &request[*id])) + in_holder.sum();
    let gain = before - remains.iter().map(|id| request[*id].duration()).sum();

    // A branch that runs beside the loop from its start still has to finish.
    let branch = |id: &NodeId| {
        request.ancestors(*id).take_while(|above| *above > found.holder).last().unwrap_or(*id)
    };
    let mut own: Vec<NodeId> = paced.iter().map(branch).collect();
    own.sort_unstable();
    let first_end = request[paced[0]].end;
    let last_end = own.iter().map(|id| request[*id].end).max().unwrap_or_default();
    let early = request.children(found.holder).take_while(|id| request[*id].start < first_end);
    let beside = early.filter(|id| own.binary_search(id).is_err());
    beside.map(|id| last_end - request[id].end).fold(gain, Ord::min)
}
