//! Finds the critical path: the time that a request really waited for. Sums and rules rest on it.
//!
//! Walk back from a span's end, through the child that finished last, to that child's start, and
//! repeat. The gaps are the span's own time.
//!
//! ```text
//! parent   ├──────────────────────┤
//! a          ├──────┤
//! b                   ├─────┤          off the path: c finished later
//! c                    ├────────┤
//! path     ▒▒aaaaaaaa▒▒cccccccccc▒▒    ▒ is the parent's own
//! ```

use std::cmp::Reverse;

use spanscope_format::Nanos;

use super::trips::trip;
use crate::model::{NodeId, Request, are_serial};

/// Where one span's time went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timing {
    /// Its time on the critical path, with its children's.
    pub critical: Nanos,
    /// The part of `critical` that none of its children has.
    pub own: Nanos,
    /// The time in which none of its children ran, on the path or off it.
    pub uncovered: Nanos,
    /// The time it was entered and none of its children was.
    pub own_busy: Nanos,
    /// How much sooner it can end before a parallel branch holds the request up.
    pub slack: Nanos,
    /// For a call that a driver timed, the most that the trip to the driver adds to its callers'
    /// own time. It is zero for any other span.
    pub trip: Nanos,
}

impl Timing {
    /// Its own time on the critical path, less what it spent on children that are off the path.
    pub fn unexplained(&self) -> Nanos {
        self.own.min(self.uncovered)
    }

    /// The part of its unexplained time in which it was entered.
    pub fn computing(&self) -> Nanos {
        self.own_busy.min(self.unexplained())
    }

    /// The most that the request gains if the span takes no time.
    pub fn at_stake(&self) -> Nanos {
        self.critical.min(self.slack)
    }

    /// The timings of a request's spans, by their ids.
    pub fn of(request: &Request) -> Vec<Self> {
        let mut timings = vec![Self::default(); request.ids().len()];
        timings[Request::ROOT].critical = request.duration();
        timings[Request::ROOT].slack = Nanos::MAX;
        let mut by_end = Vec::new();
        for id in request.ids() {
            let (span, children) = (&request[id], request.children(id));
            timings[id].own_busy = request.own_busy(id);
            timings[id].uncovered = span.duration() - request.covered_by(children.clone());
            timings[id].own = timings[id].critical;
            timings[id].trip = trip(span);
            if timings[id].critical > Nanos::ZERO && !children.is_empty() {
                by_end.clear();
                by_end.extend(children);
                // Of two that end together, the one that started first comes first.
                by_end.sort_by_key(|&child| Reverse(request.needed_until(child)));
                walk_back(request, id, &by_end, &mut timings);
            }
        }
        timings
    }
}

/// Shares out a parent's critical time among its children. `by_end` has the last to end first.
fn walk_back(request: &Request, parent: NodeId, by_end: &[NodeId], timings: &mut [Timing]) {
    // The parent's end may have been trimmed for a sibling that overlaps it slightly.
    let mut cursor = request[parent].start + timings[parent].critical;
    let mut last_on_path: Option<NodeId> = None;
    for &child in by_end {
        let span = &request[child];
        // A span of no length sorts after a sibling that ends with it, but is not beside it.
        let is_beside = |later: &NodeId| {
            !are_serial(span, &request[*later]) && span.start < request[*later].end
        };
        if let Some(later) = last_on_path.filter(is_beside) {
            // A parallel branch limits the gain, unless it is of the same kind and gains too.
            if span.frame != request[later].frame {
                timings[later].slack =
                    timings[later].slack.min(request[later].end - request.needed_until(child));
            }
        } else if span.start < cursor && span.duration() > Nanos::ZERO {
            let critical = span.end.min(cursor) - span.start;
            (timings[child].critical, timings[child].slack) = (critical, timings[parent].slack);
            timings[parent].own = timings[parent].own - critical;
            (cursor, last_on_path) = (span.start, Some(child));
        }
    }
}
