//! Opt-in ways to show waits that `tracing` alone cannot see.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use spanscope_format::Field;
use tracing::Span;

use super::leaves::Search;
use super::wakes::{POLLING, Polling, PollingGuard, WakeStamp};
use crate::base::thread;
use crate::spans::calls;
use crate::spans::placement::{self, Nearest};
use crate::spans::recorder::Recorder;

/// Shorter delays are not recorded. Waking an idle worker takes some tens of microseconds, and that
/// is not queueing.
const MIN_DELAY: Duration = Duration::from_micros(200);
/// Some leaves, such as async-io's, wake the waker that they replace. Under a [`Search`] they would
/// do so in every poll, for ever. After this many such polls in a row, they get one steady waker.
const MAX_ECHOES: u8 = 2;

/// A span for getting a connection from a pool, whose time the report shows as `pool-wait`.
///
/// ```
/// # async fn get() {}
/// # async {
/// use tracing::Instrument;
///
/// let connection = get().instrument(spanscope::pool_span("orders")).await;
/// # };
/// ```
pub fn pool_span(pool: &'static str) -> Span {
    tracing::debug_span!("pool", spanscope.pool = pool)
}

/// Samples the lines at which `future` awaits, and records each time that it was woken and had to
/// wait for a worker. Use it inside the request's span.
///
/// It adds no polls of its own. Inside another such wrapper of the same task, it leaves the work to
/// that one.
///
/// ```
/// # async fn handle() {}
/// # async {
/// use tracing::{Instrument, info_span};
///
/// spanscope::scheduled(handle()).instrument(info_span!("request")).await;
/// # };
/// ```
pub fn scheduled<F: Future>(future: F) -> Scheduled<F> {
    Scheduled { future, watcher: Watcher::Unused }
}

pin_project_lite::pin_project! {
    /// The future that [`scheduled`] makes.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Scheduled<F> {
        #[pin]
        future: F,
        watcher: Watcher,
    }
}

#[cfg(feature = "tower")]
impl<F> Scheduled<F> {
    pub(crate) fn unmeasured(future: F) -> Self {
        Self { future, watcher: Watcher::Off }
    }
}

#[derive(Debug)]
enum Watcher {
    /// The future has not been polled.
    Unused,
    /// So far, an outer wrapper has watched each poll.
    Nested,
    Off,
    On(Watch),
}

#[derive(Debug)]
struct Watch {
    stamp: Arc<WakeStamp>,
    takes_stacks: bool,
    /// How many polls in a row have woken a waker that the future had stored.
    echoes: u8,
}

impl<F: Future> Future for Scheduled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some(watch) = this.watcher.for_poll(context.waker()) else {
            return this.future.poll(context);
        };
        let unrecorded_delay = watch.begin_poll(context.waker());
        let poll = |waker: &Waker| {
            let (address, stamp) = (waker.data().addr(), watch.stamp.address());
            let _polling = PollingGuard::new(Polling { waker: address, stamp, unrecorded_delay });
            this.future.poll(&mut Context::from_waker(waker))
        };
        let may_search = watch.takes_stacks && watch.echoes < MAX_ECHOES;
        let Some(search) = may_search.then(|| Search::draw(&watch.stamp)).flatten() else {
            return poll(&watch.stamp.clone().into());
        };
        let result = search.with_waker(poll);
        if result.is_pending() {
            search.begin_wait();
        }
        result
    }
}

impl Watcher {
    /// The watch, unless this poll is none of this wrapper's business.
    fn for_poll(&mut self, waker: &Waker) -> Option<&mut Watch> {
        let outer = || POLLING.get().filter(|outer| outer.waker == waker.data().addr());
        match self {
            Self::Off => return None,
            Self::Unused if outer().is_some() => *self = Self::Nested,
            Self::Nested if outer().is_some() => record_outer_delay(),
            Self::Unused | Self::Nested => *self = Watch::new().map_or(Self::Off, Self::On),
            Self::On(_) => {}
        }
        if let Self::On(watch) = self { Some(watch) } else { None }
    }
}

impl Watch {
    fn new() -> Option<Self> {
        let takes_stacks = Recorder::with_current(|recorder| {
            recorder.accepts_work().then_some(recorder.profile.interval.is_some())
        })??;
        Some(Self { stamp: Arc::default(), takes_stacks, echoes: 0 })
    }

    /// Records the wait for a worker. It gives that back if there is no span to record it in.
    fn begin_poll(&mut self, task: &Waker) -> Option<Duration> {
        let last = self.stamp.begin_round(task);
        self.echoes = if last.has_echo { self.echoes.saturating_add(1) } else { 0 };
        Some(last.woken?.elapsed()).filter(|delay| *delay >= MIN_DELAY).and_then(record_delay)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stamp.abandon();
    }
}

/// A wrapper that is in no span leaves its delay to the first wrapper inside it that is in one.
fn record_outer_delay() {
    if let Some(outer @ Polling { unrecorded_delay: Some(delay), .. }) = POLLING.get() {
        POLLING.set(Some(Polling { unrecorded_delay: record_delay(delay), ..outer }));
    }
}

/// Records a scheduling delay in the current span, or else gives it back.
fn record_delay(delay: Duration) -> Option<Duration> {
    Recorder::with_current(|recorder| match placement::current(recorder, thread::runner()) {
        Nearest::None => Some(delay),
        nearest => {
            calls::record_wait(recorder, Field::Scheduling, "task", delay.into(), nearest);
            None
        }
    })?
}
