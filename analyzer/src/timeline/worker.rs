//! Tells a worker's loop or a `main`, whose repeated children are the jobs, from one job that has a
//! loop in it.

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::forest::Forest;
use super::sampling::Sampling;
use crate::calls::words::has_word;
use crate::model::{Clocked, Frames, Role, Span};

const MIN_JOBS: usize = 5;
/// A span that is only idle must last this long to be taken for a loop.
const MIN_IDLE_LIFE: Nanos = Nanos::millis(250);
/// How far below `main` a loop is looked for.
const MAX_NESTING: usize = 4;
const LOOP_WORDS: &[&str] = &["consumer", "listen", "loop", "main", "scheduler", "serve", "worker"];

/// `recorded` is how long the input has lasted.
pub(super) fn is_worker_loop(
    forest: &Forest,
    frames: &Frames,
    at: usize,
    recorded: Nanos,
    sampling: Sampling,
) -> bool {
    Candidates { forest, frames, recorded, sampling }.holds_jobs(at, MAX_NESTING, false)
}

struct Candidates<'a> {
    forest: &'a Forest,
    frames: &'a Frames,
    recorded: Nanos,
    sampling: Sampling,
}

impl Candidates<'_> {
    fn span(&self, at: usize) -> &Span {
        &self.forest.spans[at].span
    }

    fn is_named_as_loop(&self, at: usize) -> bool {
        has_word(&self.frames[self.span(at).frame].name, LOOP_WORDS)
    }

    /// Whether the span, or one at most `nesting` levels below it, is a loop. Below a span that is
    /// not named like a loop, an idle child may be a stage of one job, so it `needs_name`.
    fn holds_jobs(&self, at: usize, nesting: usize, needs_name: bool) -> bool {
        let span = self.span(at);
        let is_long_lived = span.duration() * 2 >= self.recorded;
        if !is_long_lived || nesting == 0 || self.frames[span.frame].role != Role::Span {
            return false;
        }
        let is_named = self.is_named_as_loop(at);
        (is_named || !needs_name) && self.is_loop(at, is_named)
            || self.forest.children(at).any(|child| self.holds_jobs(child, nesting - 1, !is_named))
    }

    fn is_loop(&self, at: usize, is_named: bool) -> bool {
        let span = self.span(at);
        let mut repeats = HashMap::<_, usize>::default();
        let mut children: Vec<&Span> =
            self.forest.children(at).map(|child| self.span(child)).collect();
        for child in children.iter().filter(|child| !self.frames[child.frame].is_call()) {
            *repeats.entry(&self.frames[child.frame].span_name).or_default() += 1;
        }
        let jobs: usize = repeats.into_values().filter(|count| *count >= MIN_JOBS).sum();
        if jobs == 0 {
            return false;
        }
        children.sort_by_key(|child| child.start);
        let is_mostly_outside = self.sampling.occupancy(span, &children) < 0.5;
        if is_named {
            // Back-to-back jobs of a call or two are the turns of one loop, and are seen as that.
            return is_mostly_outside || self.forest.subtree(at).len() > children.len() + 3 * jobs;
        }
        // A thread that stays in the span may be computing, and then the time is the span's own.
        let is_waiting = span.clocked == Clocked::Imported || span.busy * 2 < span.duration();
        is_mostly_outside && is_waiting && span.duration() >= MIN_IDLE_LIFE
    }
}
