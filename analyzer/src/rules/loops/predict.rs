//! What a loop's fix takes off which spans.

use spanscope_format::Nanos;

use super::detect::Loop;
use super::pace::Pace;
use crate::model::{NodeId, Request, covered};

pub(super) fn cuts(found: &Loop, request: &Request) -> Vec<(NodeId, Nanos)> {
    if found.pace != Pace::Serial {
        return vec![(found.holder, gain_of_concurrent(found, request))];
    }
    // At best, a batch takes as long as the quickest of the calls that it replaces.
    let mut cuts = found.trips.clone();
    for run in &found.runs {
        let durations = run.calls.iter().map(|call| (*call, request[*call].duration()));
        let kept = durations.clone().min_by_key(|(_, duration)| *duration);
        cuts.extend(durations.filter(|cut| Some(*cut) != kept));
    }
    cuts
}

/// Without its cap a loop takes as long as its slowest turn, and as a batch at best as long as its
/// quickest call.
fn gain_of_concurrent(found: &Loop, request: &Request) -> Nanos {
    let duration = |id: &&NodeId| request[**id].duration();
    let remains = found.runs.iter().filter_map(|run| match found.pace {
        Pace::AllAtOnce => run.calls.iter().min_by_key(duration),
        _ => run.paced.iter().max_by_key(duration),
    });
    let mut remains: Vec<&NodeId> = remains.collect();
    remains.sort_unstable();
    remains.dedup();

    let mut paced: Vec<NodeId> =
        found.runs.iter().flat_map(|run| run.paced.iter().copied()).collect();
    paced.sort_by_key(|id| request[*id].start);
    let in_holder =
        found.trips.iter().filter(|(span, _)| *span == found.holder).map(|(_, time)| *time);
    let before = covered(paced.iter().map(|id| &request[*id])) + in_holder.sum();
    let gain = before - remains.iter().map(duration).sum();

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
