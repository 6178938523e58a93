//! Moves spans whose starts were rounded down to where they most likely were.
//!
//! A span keeps its duration, and its start stays within its tick. It is moved only as far as it
//! must be to lie within its parent, to follow the sibling that it may have waited for, and to
//! hold its children.
//!
//! ```text
//! ticks      ┊         ┊         ┊          ┊         ┊         ┊
//! request    ├────────────────┤                 ├────────────────┤
//! a                    ├──┤           becomes         ├──┤
//! b                    ├──────┤                          ├──────┤
//! ```

use spanscope_format::Nanos;

use super::forest::Forest;
use crate::model::{Frames, Span};

/// Whether a span says more about its duration than about its start. If both are in whole ticks,
/// rounding has kept the order of things, and there is nothing to move.
pub(super) fn is_misplaced(span: &Span) -> bool {
    let tick = span.resolution.tick();
    tick > Nanos::ZERO && !span.duration().0.is_multiple_of(tick.0)
}

pub(super) fn line_up(forest: &mut Forest, frames: &Frames, top: usize) {
    let (subtree, mut children) = (forest.subtree(top), Vec::new());
    for &parent in subtree.iter().rev() {
        list_children(forest, frames, parent, &mut children);
        line_up_siblings(forest, parent, &children);
        hold_children(forest, parent, &children);
    }
    // A parent that has moved takes its first children along.
    for &parent in &subtree {
        list_children(forest, frames, parent, &mut children);
        line_up_siblings(forest, parent, &children);
    }
}

/// The children that read their parent's clock, by tick. The order within a tick is not known, but
/// only the last can reach beyond it, so the longest comes last.
fn list_children(forest: &Forest, frames: &Frames, parent: usize, children: &mut Vec<usize>) {
    let span = |at: &usize| &forest.spans[*at].span;
    let service = |at: &usize| &frames[span(at).frame].service;
    let is_local = |at: &usize| !forest.spans[*at].is_detached && service(at) == service(&parent);
    children.clear();
    children.extend(forest.children(parent).filter(is_local));
    children.sort_by_key(|at| (span(at).latest_start(), span(at).duration()));
}

fn line_up_siblings(forest: &mut Forest, parent: usize, mut rest: &[usize]) {
    let Span { start: parent_start, end: parent_end, .. } = forest.spans[parent].span;
    // The ends of the siblings that started in earlier ticks.
    let mut ends = std::collections::BTreeSet::new();
    while let Some(&first) = rest.first() {
        let span = |at: &usize| &forest.spans[*at].span;
        let latest = span(&first).latest_start();
        let group;
        (group, rest) = rest.split_at(rest.partition_point(|at| span(at).latest_start() == latest));

        // These spans probably waited for a sibling that ends in their tick.
        let tick_start = latest + Nanos(1) - span(&first).resolution.tick().max(Nanos(1));
        let awaited = ends.range(tick_start.min(latest)..=latest).next().copied();
        let within_parent = Some(parent_start).filter(|start| *start <= latest);
        let mut next_start = awaited.max(within_parent).unwrap_or_default().max(tick_start);

        // They were in series only if all of them can start in the tick, and fit in the parent.
        let total: Nanos = group.iter().map(|at| span(at).duration()).sum();
        let before_last = total - span(&group[group.len() - 1]).duration();
        let is_series = next_start + before_last <= latest && total <= parent_end - parent_start;
        for &at in group {
            let span = &mut forest.spans[at].span;
            span.delay_until(next_start);
            ends.insert(span.end);
            if is_series {
                next_start = span.end;
            }
        }
    }
}

/// Moves a parent to end with the last child that it can have waited for.
fn hold_children(forest: &mut Forest, parent: usize, children: &[usize]) {
    let spans = || children.iter().map(|at| &forest.spans[*at].span);
    let above = &forest.spans[parent].span;
    let latest = spans().map(Span::latest_start).fold(above.latest_start(), Nanos::min);
    let starts = spans().map(|child| child.end - above.duration());
    if let Some(start) = starts.filter(|start| *start <= latest).max() {
        forest.spans[parent].span.delay_until(start);
    }
}
