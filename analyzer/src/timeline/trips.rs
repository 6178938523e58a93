//! The time that a database driver does not measure.
//!
//! A driver times a statement without the trip to it and back: taking a connection, a switch of
//! threads, decoding the rows. That time looks like its caller's own, but goes away with the
//! statement. [`trip`] is the one estimate of it. Later stages read it from
//! [`Timing::trip`], and [`Gaps`] finds it in the spans around a loop's calls.
//!
//! ```text
//! caller      ▒▒░░    ░▒▒▒▒░░    ░▒▒    ▒ is its own work, and ░ the trips
//! statements      ████       ████
//! ```

use foldhash::HashSet;
use spanscope_format::Nanos;

use super::Timing;
use crate::model::{NodeId, Request, Span};

/// The most that a trip is taken to cost while a connection is free.
const MAX_TRIP: Nanos = Nanos::micros(250);

/// How much of its callers' own time may belong to a span. It is zero unless a driver timed it.
pub(super) fn trip(span: &Span) -> Nanos {
    if span.is_timed_by_driver() { MAX_TRIP } else { Nanos::ZERO }
}

/// The time from the end of a span's previous sibling, or else from its parent's start, to its own.
pub(super) fn gap_before(request: &Request, parent: NodeId, id: NodeId) -> Nanos {
    let is_first = id == request.children(parent).start;
    request[id].start - if is_first { request[parent].start } else { request[id - 1].end }
}

/// How a loop's calls run, which decides whether they can queue behind one another.
#[derive(Clone, Copy)]
pub(crate) enum Overlap {
    /// One after another. They queue only if other requests keep the pool busy.
    None,
    /// Side by side. Statements then compete for connections.
    Free,
    /// Behind a limit such as a semaphore, at which any kind of call queues.
    Limited,
}

/// The own time of the spans around a loop's calls.
pub(crate) struct Gaps {
    gaps: Vec<Gap>,
    /// The sum of the calls' trips.
    trips: Nanos,
    /// A pool pings a connection before it lends it. Each ping takes no longer than the quickest
    /// statement.
    pings: Nanos,
    /// Their process was running statements back to back, so its pool may have had a queue.
    is_crowded: bool,
}

/// The gaps within one span.
struct Gap {
    span: NodeId,
    computing: Nanos,
    waiting: Nanos,
}

impl Gaps {
    /// `holder` is the innermost span that holds all `calls`.
    ///
    /// Each call, and each helper span above it, brings the gap before it. The last span in a
    /// helper brings the gap after it too. So two loops in one span never claim the same time.
    pub fn around(
        calls: impl Iterator<Item = NodeId> + Clone,
        holder: NodeId,
        request: &Request,
        timings: &[Timing],
    ) -> Self {
        let mut times = Vec::<(NodeId, Nanos)>::new();
        // Ids are breadth-first, so the children of one parent come together.
        for (at, id) in with_helpers(calls.clone(), holder, request).into_iter().enumerate() {
            let parent = request.parent(id).unwrap_or(holder);
            // What comes before the loop's first turn is other work.
            let mut time = if at == 0 { Nanos::ZERO } else { gap_before(request, parent, id) };
            if id + 1 == request.children(parent).end && parent != holder {
                time += request[parent].end - request[id].end;
            }
            match times.last_mut() {
                Some((last, sum)) if *last == parent => *sum += time,
                _ => times.push((parent, time)),
            }
        }
        // In a span that lost children, a gap may be the time of one of those.
        times.retain(|(span, _)| !request[*span].has_gaps);
        let gaps = times.into_iter().map(|(span, time)| {
            let Timing { uncovered, own_busy, .. } = timings[span];
            let time = time.min(uncovered);
            let computing = time.scaled(own_busy.share_of(uncovered).min(1.0));
            Gap { span, computing, waiting: time - computing }
        });
        let statements = calls.filter(|id| timings[*id].trip > Nanos::ZERO);
        let quickest = statements.clone().map(|id| request[id].duration()).min();
        Self {
            gaps: gaps.collect(),
            trips: statements.clone().map(|id| timings[id].trip).sum(),
            pings: quickest.unwrap_or_default() * statements.clone().count() as u64,
            is_crowded: statements.into_iter().any(|id| request[id].is_crowded()),
        }
    }

    /// The waiting that seems deliberate, because no queue for a connection can explain it.
    pub fn pauses(&self) -> Nanos {
        if self.is_crowded { Nanos::ZERO } else { self.waiting() }
    }

    /// For each span, as much of its gaps as can be trips. The rest is other work that the loop
    /// does per item. Calls that queue can wait for any time, so then all waiting counts.
    pub fn trips(&self, overlap: Overlap) -> Vec<(NodeId, Nanos)> {
        let may_queue = match overlap {
            Overlap::None => self.is_crowded,
            Overlap::Free => self.trips > Nanos::ZERO,
            Overlap::Limited => true,
        };
        let most_waiting = if may_queue { Nanos::MAX } else { self.trips + self.pings };
        let waiting = most_waiting.share_of(self.waiting()).min(1.0);
        let computing = self.trips.share_of(self.gaps.iter().map(|it| it.computing).sum()).min(1.0);
        let trips = |gap: &Gap| gap.computing.scaled(computing) + gap.waiting.scaled(waiting);
        let by_span = self.gaps.iter().map(|gap| (gap.span, trips(gap)));
        by_span.filter(|(_, time)| *time > Nanos::ZERO).collect()
    }

    fn waiting(&self) -> Nanos {
        self.gaps.iter().map(|gap| gap.waiting).sum()
    }
}

/// The calls and the spans between them and `holder`, by id.
fn with_helpers(
    calls: impl Iterator<Item = NodeId>,
    holder: NodeId,
    request: &Request,
) -> Vec<NodeId> {
    let mut members = HashSet::default();
    for call in calls {
        for id in std::iter::once(call).chain(request.ancestors(call)) {
            if id <= holder || !members.insert(id) {
                break;
            }
        }
    }
    let mut members = Vec::from_iter(members);
    members.sort_unstable();
    members
}
