//! Opt-in ways to show waits that `tracing` alone cannot see.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use spanscope_format::Field;
use tracing::Span;

use crate::base::{lock, thread};
use crate::spans::recorder::Recorder;
use crate::spans::{calls, placement};

/// Shorter delays are not recorded. Waking an idle worker takes some tens of microseconds, and that
/// is not queueing.
const MIN_DELAY: Duration = Duration::from_micros(200);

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

/// Records each time that `future` was woken and had to wait for a worker. Use it inside the
/// request's span.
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
    let is_recording = Recorder::with_current(|recorder| recorder.accepts_work());
    Scheduled { future, stamp: (is_recording == Some(true)).then(Arc::default) }
}

pin_project_lite::pin_project! {
    /// The future that [`scheduled`] makes.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Scheduled<F> {
        #[pin]
        future: F,
        stamp: Option<Arc<WakeStamp>>,
    }
}

#[cfg(feature = "tower")]
impl<F> Scheduled<F> {
    pub(crate) fn unmeasured(future: F) -> Self {
        Self { future, stamp: None }
    }
}

/// A waker that notes the time of the first wake, and passes it on.
#[derive(Debug, Default)]
struct WakeStamp(Mutex<(Option<Waker>, Option<Instant>)>);

impl Wake for WakeStamp {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let task = {
            let (task, woken) = &mut *lock(&self.0);
            woken.get_or_insert_with(Instant::now);
            task.take()
        };
        task.into_iter().for_each(Waker::wake);
    }
}

impl<F: Future> Future for Scheduled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some(stamp) = this.stamp else { return this.future.poll(context) };
        let fresh = (Some(context.waker().clone()), None);
        let (_, woken) = std::mem::replace(&mut *lock(&stamp.0), fresh);
        if let Some(delay) = woken.map(|woken| woken.elapsed()).filter(|delay| *delay >= MIN_DELAY)
        {
            Recorder::with_current(|recorder| {
                let nearest = placement::current(recorder, thread::runner());
                calls::record_wait(recorder, Field::Scheduling, "task", delay.into(), nearest)
            });
        }
        this.future.poll(&mut Context::from_waker(&Waker::from(stamp.clone())))
    }
}
