//! Links the spans that wait in the assembler to their parents, for the length of one sweep.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};

use crate::model::{Clocked, Frames, Linked, Role, State};

const NONE: u32 = u32::MAX;

/// Spans are known by their index in `spans`.
pub(super) struct Forest {
    pub spans: Vec<Linked>,
    pub roots: Vec<usize>,
    /// Spans whose parent has not been read.
    pub orphans: Vec<usize>,
    /// How many records were of a span that had one already.
    pub repeats: u64,
    parents: Vec<u32>,
    /// The children of span `n` are `children[first_child[n]..first_child[n + 1]]`.
    first_child: Vec<u32>,
    children: Vec<u32>,
    /// The spans that have gone into a request, or were left out.
    taken: Vec<bool>,
}

impl Forest {
    pub fn link(mut spans: Vec<Linked>) -> Self {
        let mut taken = vec![false; spans.len()];
        let mut index = HashMap::with_capacity(spans.len());
        let mut repeats = 0;
        for at in 0..spans.len() {
            match spans[at].id.map(|id| index.entry(id)) {
                None => {}
                Some(Entry::Vacant(free)) => drop(free.insert(at as u32)),
                Some(Entry::Occupied(mut known)) => {
                    let earlier = *known.get() as usize;
                    let (kept, replaced) =
                        if spans[earlier].is_open() { (at, earlier) } else { (earlier, at) };
                    spans[kept].holds_requests |= spans[replaced].holds_requests;
                    spans[kept].sliced_until =
                        spans[kept].sliced_until.or(spans[replaced].sliced_until);
                    taken[replaced] = true;
                    known.insert(kept as u32);
                    repeats += 1;
                }
            }
        }

        let (mut roots, mut orphans) = (Vec::new(), Vec::new());
        let mut parents = vec![NONE; spans.len()];
        let mut first_child = vec![0; spans.len() + 2];
        for at in (0..spans.len()).filter(|&at| !taken[at]) {
            match spans[at].parent.map(|parent| index.get(&parent)) {
                None => roots.push(at),
                Some(None) => orphans.push(at),
                Some(Some(&parent)) => {
                    parents[at] = parent;
                    first_child[parent as usize + 2] += 1;
                }
            }
        }
        (2..first_child.len()).for_each(|at| first_child[at] += first_child[at - 1]);
        let mut children = vec![0; first_child[spans.len() + 1] as usize];
        for (at, &parent) in parents.iter().enumerate().filter(|(_, parent)| **parent != NONE) {
            let slot = &mut first_child[parent as usize + 1];
            children[*slot as usize] = at as u32;
            *slot += 1;
        }
        Self { spans, roots, orphans, repeats, parents, first_child, children, taken }
    }

    pub fn parent(&self, at: usize) -> Option<usize> {
        Some(self.parents[at]).filter(|parent| *parent != NONE).map(|parent| parent as usize)
    }

    /// The children that no request has taken.
    pub fn children(&self, at: usize) -> impl Iterator<Item = usize> {
        let all = &self.children[self.first_child[at] as usize..self.first_child[at + 1] as usize];
        all.iter().map(|child| *child as usize).filter(|child| !self.taken[*child])
    }

    /// A span and its descendants, parents first.
    pub fn subtree(&self, top: usize) -> Vec<usize> {
        let mut found = vec![top];
        let mut next = 0;
        while let Some(&at) = found.get(next) {
            found.extend(self.children(at));
            next += 1;
        }
        found
    }

    pub fn take(&mut self, at: usize) {
        self.taken[at] = true;
    }

    /// Leaves a subtree out, and gives its size.
    pub fn discard(&mut self, top: usize) -> u64 {
        let subtree = self.subtree(top);
        subtree.iter().for_each(|&at| self.take(at));
        subtree.len() as u64
    }

    /// Gives spans with no exact end the extent of what happened in them: those that were never
    /// entered, and those that were still open.
    pub fn settle_extents(&mut self, top: usize, frames: &Frames) {
        for at in self.subtree(top).into_iter().rev() {
            let Linked { span, state, .. } = &self.spans[at];
            let role = frames[span.frame].role;
            let children = || self.children(at).map(|child| &self.spans[child].span);
            let (start, end) = match state {
                _ if span.clocked == Clocked::NeverEntered && role == Role::Span => {
                    let start = children().map(|child| child.start).min().unwrap_or(span.start);
                    (start, children().map(|child| child.end).max().unwrap_or(start))
                }
                State::Open { .. } => {
                    // A request may be over, and only held open by work that it spawned.
                    let own = children()
                        .filter(|child| role != Role::Server || child.runner == span.runner);
                    (span.start, own.map(|child| child.end).fold(span.end, Ord::max))
                }
                _ => continue,
            };
            let is_running = matches!(state, State::Open { running: true, .. });
            let span = &mut self.spans[at].span;
            span.busy += (end - span.end) * u64::from(is_running);
            (span.start, span.end) = (start, end);
        }
    }

    /// The spans that no request took.
    pub fn into_rest(mut self) -> Vec<Linked> {
        let mut taken = self.taken.iter();
        self.spans.retain(|_| taken.next() == Some(&false));
        self.spans
    }
}
