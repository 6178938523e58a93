//! The spans that this thread has entered and not left.
//!
//! The Registry keeps such a stack too, but it must hold only the spans that the host would have
//! without the profiler. This one holds them all, and says where a new span or call belongs.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;
use spanscope_format::{Nanos, Runner};

use super::open_span::Audience;
use super::placement::Nearest;

/// Deeper stacks are kept on the heap.
const INLINE_DEPTH: usize = 24;

/// One entry of a span.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Visit {
    pub owner: RecorderId,
    /// The span's `tracing` id.
    pub key: u64,
    /// The parent for spans and calls that begin during this visit.
    pub nearest: Nearest,
    pub runner: Runner,
    /// When the span was entered.
    pub since: Nanos,
    /// An address on the thread's call stack at the entry. See `Arrival::reach`.
    pub stack_address: usize,
    /// The `tracing` id of an enclosing span that was left before this one, or 0.
    pub outlasted: u64,
    pub audience: Audience,
    /// The span was entered already. As in the Registry, that does not make it current again.
    pub is_repeat: bool,
    /// The thread was panicking already at the entry, so that panic is not this span's failure.
    pub began_in_panic: bool,
    /// `nearest` was borrowed through a loan. The visit holds it open, and must release it.
    pub holds_nearest: bool,
}

/// Tells recorders apart. Several subscribers can take turns on one thread, and their `tracing` ids
/// overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecorderId(usize);

impl RecorderId {
    #[inline(always)]
    pub fn of<T>(recorder: &T) -> Self {
        Self(std::ptr::from_ref(recorder).addr())
    }
}

pub(crate) struct Entered {
    /// The innermost visit is last.
    pub visits: SmallVec<[Visit; INLINE_DEPTH]>,
    /// The length at which to look for visits that have ended on another thread.
    prune_at: usize,
}

thread_local! {
    /// It has no destructor, so spans can still be entered from those of other thread-locals.
    static ENTERED: RefCell<ManuallyDrop<Entered>> = const {
        let entered = Entered { visits: SmallVec::new_const(), prune_at: INLINE_DEPTH };
        RefCell::new(ManuallyDrop::new(entered))
    };
}

impl Entered {
    /// Uses this thread's stack. `action` must not call the host's code, which could enter a span.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn with<T>(action: impl FnOnce(&mut Self) -> T) -> T {
        // `LocalKey::with` is not inlined around a large action, which costs a tenth of a span.
        // SAFETY: the value has no destructor, so it lasts as long as this thread, which does not
        // end during this call. The reference does not leave the call.
        let entered = unsafe { &*ENTERED.with(std::ptr::from_ref) };
        action(&mut entered.borrow_mut())
    }

    /// The innermost visit. Visits that another task left behind, by holding a guard across an
    /// await, do not count.
    #[inline(always)]
    pub fn current(&self, owner: RecorderId, runner: Runner) -> Option<&Visit> {
        self.visits.iter().rev().find(|visit| {
            visit.owner == owner
                && !visit.is_repeat
                && (visit.runner == runner || !visit.runner.is_task())
        })
    }

    /// The place of a span's innermost visit.
    #[inline(always)]
    pub fn position(&self, owner: RecorderId, key: u64) -> Option<usize> {
        self.visits.iter().rposition(|visit| visit.key == key && visit.owner == owner)
    }

    /// Whether the thread is in a span that the host would have without the profiler.
    pub fn has_host_span(&self, owner: RecorderId) -> bool {
        self.visits.iter().any(|visit| visit.owner == owner && visit.audience == Audience::Host)
    }

    /// Adds a visit. A guard that moves to another thread leaves its visit here for ever, so each
    /// time the stack has doubled, the visits that `goes_on` rejects are removed.
    #[inline(always)]
    pub fn push(&mut self, visit: Visit, goes_on: impl Fn(&Visit) -> bool) {
        if self.visits.len() >= self.prune_at {
            self.prune(visit.owner, goes_on);
        }
        self.visits.push(visit);
    }

    #[cold]
    fn prune(&mut self, owner: RecorderId, goes_on: impl Fn(&Visit) -> bool) {
        self.visits.retain(|earlier| earlier.owner != owner || goes_on(earlier));
        self.prune_at = INLINE_DEPTH.max(self.visits.len() * 2);
    }

    /// Removes the innermost visit, if it is this span's. Nearly every exit is like that.
    #[inline(always)]
    pub fn pop(&mut self, owner: RecorderId, key: u64) -> Option<Visit> {
        let is_this = |last: &Visit| last.key == key && last.owner == owner;
        if !self.visits.spilled() && self.visits.last().is_some_and(is_this) {
            self.visits.pop()
        } else {
            None
        }
    }

    pub fn remove(&mut self, at: usize) -> Visit {
        let visit = self.visits.remove(at);
        // The stack has no destructor, so heap memory is freed as soon as it is not needed.
        if self.visits.spilled() && self.visits.is_empty() {
            self.visits.shrink_to_fit();
            self.prune_at = INLINE_DEPTH;
        }
        visit
    }
}
