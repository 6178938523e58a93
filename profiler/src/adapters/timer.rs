use spanscope_format::Nanos;

use crate::batch::Outcome;
use crate::recorder::Recorder;
use crate::texts::FieldTexts;
use crate::thread;

/// When a call began.
pub(super) struct Timer(Nanos);

impl Timer {
    /// `None` unless the profiler is recording.
    pub fn start() -> Option<Self> {
        Recorder::with_current(|recorder| recorder.accepts_work().then(|| Self(recorder.now())))?
    }

    /// Records the call in the current span.
    pub fn finish(self, outcome: Outcome, describe: impl Fn(&mut FieldTexts)) {
        Recorder::with_current(|recorder| {
            let (end, mut texts) = (recorder.now(), FieldTexts::default());
            describe(&mut texts);
            let nearest = recorder.current(thread::runner());
            recorder.timed(end, end - self.0, Some(outcome), &texts, nearest);
        });
    }
}

/// A call that is recorded when this is dropped, so that one that is cancelled counts, as failed.
#[cfg(any(feature = "redis", feature = "tokio-postgres"))]
pub(super) struct Underway<F: Fn(&mut FieldTexts)> {
    timer: Option<Timer>,
    pub outcome: Outcome,
    describe: F,
}

#[cfg(any(feature = "redis", feature = "tokio-postgres"))]
impl<F: Fn(&mut FieldTexts)> Underway<F> {
    pub fn new(describe: F) -> Self {
        Self {
            timer: Timer::start(),
            outcome: Outcome { failed: true, ..Outcome::default() },
            describe,
        }
    }

    /// Passes the result on. `measure` is called for a success, and only while recording.
    pub fn end<T, E>(
        mut self,
        result: Result<T, E>,
        measure: impl FnOnce(&T, &mut Outcome),
    ) -> Result<T, E> {
        if let (Ok(answer), Some(_)) = (&result, &self.timer) {
            self.outcome.failed = false;
            measure(answer, &mut self.outcome);
        }
        result
    }
}

#[cfg(any(feature = "redis", feature = "tokio-postgres"))]
impl<F: Fn(&mut FieldTexts)> Drop for Underway<F> {
    fn drop(&mut self) {
        if let Some(timer) = self.timer.take() {
            timer.finish(self.outcome, &self.describe);
        }
    }
}
