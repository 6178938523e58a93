//! The time within a loop that is in no call. Batching saves it too, as far as it is the trip to a
//! driver and back.

use std::collections::BTreeMap;

use foldhash::HashSet;
use spanscope_format::Nanos;

use crate::model::NodeId;
use crate::rules::{Observed, TRIP};

/// In a loop, a [`TRIP`] may also wait this long for a thread or a connection.
pub(super) const TRIP_WAITING: Nanos = Nanos::millis(5);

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
    let first = members.iter().copied().min();
    let mut gaps = BTreeMap::<NodeId, Nanos>::new();
    for id in members {
        let parent = request.parent(id).unwrap_or(holder);
        let siblings = request.children(parent);
        let since = if id == siblings.start { request[parent].start } else { request[id - 1].end };
        let gap = gaps.entry(parent).or_default();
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
    pub fn total(&self) -> Nanos {
        self.0.iter().map(|own| own.computing + own.waiting).sum()
    }

    /// The part that is small enough to be the trips of this many statements. Calls that `compete`
    /// for connections or permits can wait for any time.
    pub fn trips(self, statements: u64, compete: bool) -> Vec<(NodeId, Nanos)> {
        let counts_computing =
            self.0.iter().map(|own| own.computing).sum::<Nanos>() <= TRIP * statements;
        let counts_waiting = compete
            || self.0.iter().map(|own| own.waiting).sum::<Nanos>() <= TRIP_WAITING * statements;
        let trips = self.0.into_iter().map(|own| {
            (
                own.span,
                own.computing * u64::from(counts_computing)
                    + own.waiting * u64::from(counts_waiting),
            )
        });
        trips.filter(|(_, time)| *time > Nanos::ZERO).collect()
    }
}
