//! The chance with which a request or job was recorded. This mirrors the recorder's admission.
//!
//! A request is picked by chance. So is any other root, but one that lives for [`LONG_LIVED`] is
//! always recorded, and from then on each of its children is picked by chance in its place.

use spanscope_format::{LONG_LIVED, Nanos};

use super::forest::Forest;
use crate::model::{Frames, Role, Span, Weight, covered};

/// The weight of what is picked by chance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sampling(pub Weight);

impl Sampling {
    /// The weight of the request or job that begins with this span or call.
    pub(super) fn weight(self, forest: &Forest, frames: &Frames, top: usize) -> Weight {
        let span = |at: usize| &forest.spans[at].span;
        let upwards = || std::iter::successors(Some(top), |at| forest.parent(*at));
        if self.0 == Weight::ONE || upwards().any(|at| frames[span(at).frame].role == Role::Server)
        {
            return self.0;
        }
        // A span lives for as long as anything in it does.
        let end = forest.subtree(top).into_iter().map(|at| span(at).end).max().unwrap_or_default();
        let is_long_lived = |at: usize| {
            at != top && forest.spans[at].is_open()
                || end.max(span(at).end) - created(span(at)) >= LONG_LIVED
        };
        // The outermost short span was picked, and all else came with it.
        let Some(picked) = upwards().take_while(|at| !is_long_lived(*at)).last() else {
            return Weight::ONE;
        };
        let holder = forest.parent(picked).map(span);
        let is_certain = span(picked).is_timed_by_driver()
            || holder.is_some_and(|holder| came_with(holder, span(picked)));
        if is_certain { Weight::ONE } else { self.0 }
    }

    /// The part of a span's time in which a child of it ran, recorded or not. `children` are those
    /// that were recorded, by their start.
    pub(super) fn occupancy(self, parent: &Span, children: &[&Span]) -> f64 {
        let recorded = covered(children.iter().copied());
        let is_picked = |child: &&Span| !came_with(parent, child) && !child.is_timed_by_driver();
        let picked = || children.iter().copied().filter(is_picked);
        if self.0 == Weight::ONE || !parent.has_gaps || picked().next().is_none() {
            return recorded.share_of(parent.duration());
        }
        // A few children say little, so the estimate is raised by its standard error.
        let doubt = 1.0 + 1.0 / (picked().count() as f64).sqrt();
        let left_out = covered(picked()).scaled(self.0.get() * doubt - 1.0);
        // Nothing is known of the time before the recorder took it up.
        (recorded + left_out).share_of(parent.end - children[0].start).min(1.0)
    }
}

fn created(span: &Span) -> Nanos {
    span.start - span.queued
}

/// Whether a child is so early that it was recorded only because its parent was, with all its
/// early siblings.
fn came_with(parent: &Span, child: &Span) -> bool {
    created(child) - created(parent) < LONG_LIVED
}
