//! The time within a loop that is in no call. Batching saves it too, as far as it is the trip to a
//! driver and back.

use std::collections::BTreeMap;

use foldhash::HashSet;
use spanscope_format::Nanos;

use super::{Observed, TRIP};
use crate::aggregate::PathId;
use crate::model::NodeId;

struct OwnTime {
    span: NodeId,
    computing: Nanos,
    waiting: Nanos,
}

pub(super) struct Between {
    own_times: Vec<OwnTime>,
    /// The calls that a driver timed.
    statements: u64,
    /// A pool pings its connection, which takes no longer than the quickest statement.
    ping: Nanos,
}

/// Each call, and each helper above it, has the gap before it. The last in a helper has the gap
/// after it too. So two loops in one span never claim the same time.
pub(super) fn between(
    calls: impl Iterator<Item = NodeId> + Clone,
    holder: NodeId,
    seen: &Observed<'_>,
) -> Between {
    let request = seen.request;
    let statements = calls.clone().map(|id| &request[id]).filter(|call| call.is_timed_by_driver());
    let ping = statements.clone().map(|call| call.duration()).min().unwrap_or_default();
    let mut members = HashSet::default();
    for call in calls {
        let _ = std::iter::once(call)
            .chain(request.ancestors(call))
            .find(|id| *id <= holder || !members.insert(*id));
    }
    let mut members = Vec::from_iter(members);
    members.sort_unstable();
    let first = members.first().copied();
    // Parents are in the order of their children.
    let mut gaps = Vec::<(NodeId, Nanos)>::new();
    for id in members {
        let parent = request.parent(id).unwrap_or(holder);
        let siblings = request.children(parent);
        let since = if id == siblings.start { request[parent].start } else { request[id - 1].end };
        if gaps.last().is_none_or(|(last, _)| *last != parent) {
            gaps.push((parent, Nanos::ZERO));
        }
        let Some((_, gap)) = gaps.last_mut() else { continue };
        if Some(id) != first {
            *gap += request[id].start - since;
        }
        if id + 1 == siblings.end && parent != holder {
            *gap += request[parent].end - request[id].end;
        }
    }
    // The time of children that were not recorded is nobody's.
    let own_times =
        gaps.into_iter().filter(|(span, _)| !request[*span].has_gaps).map(|(span, time)| {
            let timing = &seen.timings[span];
            let time = time.min(timing.uncovered);
            let computing = time.scaled(timing.own_busy.share_of(timing.uncovered).min(1.0));
            OwnTime { span, computing, waiting: time - computing }
        });
    Between { own_times: own_times.collect(), statements: statements.count() as u64, ping }
}

impl Between {
    /// The time in which the loop awaited something.
    pub fn waiting(&self) -> Nanos {
        self.own_times.iter().map(|own| own.waiting).sum()
    }

    /// As much of it as can be trips. Anything beyond is other work that the loop does per item.
    /// Calls that `compete` for connections or permits can wait for any time.
    pub fn trips(self, compete: bool) -> Vec<(NodeId, Nanos)> {
        let most_computing = TRIP * self.statements;
        let most_waiting = if compete { Nanos::MAX } else { (TRIP + self.ping) * self.statements };
        let computing =
            most_computing.share_of(self.own_times.iter().map(|own| own.computing).sum()).min(1.0);
        let waiting = most_waiting.share_of(self.waiting()).min(1.0);
        let trips = self
            .own_times
            .into_iter()
            .map(|own| (own.span, own.computing.scaled(computing) + own.waiting.scaled(waiting)));
        trips.filter(|(_, time)| *time > Nanos::ZERO).collect()
    }
}

/// Adds to `claims` what of these trips is on the critical path, and gives its sum.
pub(super) fn claim<'a>(
    trips: impl IntoIterator<Item = &'a (NodeId, Nanos)>,
    claims: &mut BTreeMap<PathId, Nanos>,
    seen: &Observed<'_>,
) -> Nanos {
    let mut sum = Nanos::ZERO;
    for &(span, time) in trips {
        let on_path = time.min(seen.timings[span].unexplained());
        *claims.entry(seen.paths[span]).or_default() += on_path;
        sum += on_path;
    }
    sum
}
