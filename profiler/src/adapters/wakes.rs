//! The wakers that `scheduled` leaves with its future. They note when the task is woken and by
//! which leaf, and pass the wake on.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use crate::base::lock;
use crate::samplers::awaits::{LeafId, Wait};

/// What the innermost wrapper that this thread is polling has handed to its future.
#[derive(Clone, Copy)]
pub(super) struct Polling {
    /// The address in the waker.
    pub waker: usize,
    /// The address of the wrapper's [`WakeStamp`].
    pub stamp: usize,
    /// A scheduling delay that the wrapper could not record, as it is in no span.
    pub unrecorded_delay: Option<Duration>,
}

thread_local! {
    pub(super) static POLLING: Cell<Option<Polling>> = const { Cell::new(None) };
}

/// Sets [`POLLING`] for as long as it lives.
pub(super) struct PollingGuard(Option<Polling>);

impl PollingGuard {
    #[inline]
    pub fn new(polling: Polling) -> Self {
        Self(POLLING.replace(Some(polling)))
    }
}

impl Drop for PollingGuard {
    #[inline]
    fn drop(&mut self) {
        POLLING.set(self.0);
    }
}

/// A waker that notes the time of the first wake after each poll began, and passes it on.
#[derive(Debug, Default)]
pub(super) struct WakeStamp(Mutex<Round>);

/// What has happened since a poll began.
#[derive(Debug, Default)]
pub(super) struct Round {
    task: Option<Waker>,
    wait: Option<Arc<Wait>>,
    pub woken: Option<Instant>,
    /// The poll itself woke a waker that the future had stored.
    pub has_echo: bool,
}

impl WakeStamp {
    /// Begins a round, in which `task` is to be woken, and gives the one before.
    pub fn begin_round(&self, task: &Waker) -> Round {
        let fresh = Round { task: Some(task.clone()), ..Round::default() };
        let last = std::mem::replace(&mut *lock(&self.0), fresh);
        last.wait.iter().for_each(|wait| wait.end(None));
        last
    }

    /// Lets the next wake end `wait`. It refuses if the task has been woken already.
    pub fn attach(&self, wait: &Arc<Wait>) -> bool {
        let mut round = lock(&self.0);
        round.wait = round.woken.is_none().then(|| wait.clone());
        round.wait.is_some()
    }

    /// Ends the wait of a future that is dropped.
    pub fn abandon(&self) {
        lock(&self.0).wait.take().into_iter().for_each(|wait| wait.end(None));
    }

    pub fn pass_on(&self, leaf: Option<LeafId>, is_echo: bool) {
        let task = {
            let mut round = lock(&self.0);
            round.woken.get_or_insert_with(Instant::now);
            round.has_echo |= is_echo;
            round.wait.take().into_iter().for_each(|wait| wait.end(leaf));
            round.task.take()
        };
        task.into_iter().for_each(Waker::wake);
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn is_being_polled_here(&self) -> bool {
        POLLING.get().is_some_and(|polling| polling.stamp == self.address())
    }
}

impl Wake for WakeStamp {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.pass_on(None, self.is_being_polled_here());
    }
}

/// The waker of a leaf whose stack was taken.
pub(super) struct LeafWaker {
    pub stamp: Arc<WakeStamp>,
    pub leaf: LeafId,
}

impl Wake for LeafWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.stamp.pass_on(Some(self.leaf), self.stamp.is_being_polled_here());
    }
}
