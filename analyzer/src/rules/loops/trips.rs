//! The time within a loop that is in no call. Batching saves it too, as far as it is the trip to a
//! driver and back.

use foldhash::HashSet;
use spanscope_format::Nanos;

use crate::model::NodeId;
use crate::rules::Observed;

struct OwnTime {
    span: NodeId,
    computing: Nanos,
    waiting: Nanos,
}

pub(super) struct Between(Vec<OwnTime>);

/// Each call, and each helper above it, has the gap before it. The last in a helper has the gap
/// after it too. So two loops in one span never claim the same time.
pub(super) fn between(calls: Vec<NodeId>, holder: NodeId, seen: &Observed<'_>) -> Between {
    let request = seen.request;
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
    Between(own_times.collect())
}

impl Between {
    /// The time in which the loop awaited something.
    pub fn waiting(&self) -> Nanos {
        self.0.iter().map(|own| own.waiting).sum()
    }

    /// As much of it as can be trips. Anything beyond is other work that the loop does per item.
    pub fn trips(self, most_computing: Nanos, most_waiting: Nanos) -> Vec<(NodeId, Nanos)> {
        let computing =
            most_computing.share_of(self.0.iter().map(|own| own.computing).sum()).min(1.0);
        let waiting = most_waiting.share_of(self.waiting()).min(1.0);
        let trips = self
            .0
            .into_iter()
            .map(|own| (own.span, own.computing.scaled(computing) + own.waiting.scaled(waiting)));
        trips.filter(|(_, time)| *time > Nanos::ZERO).collect()
    }
}
