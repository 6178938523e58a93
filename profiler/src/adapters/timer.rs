//! Times the calls of a driver or client that makes no spans. The adapters in this crate are
//! written with it, and so can yours be.
//!
//! Use [`timed`] around a future, and a [`Timer`] for a blocking call or between two callbacks.
//! Neither formats or measures anything unless the profiler is recording.
//!
//! ```
//! use spanscope::timer::Timer;
//!
//! # fn run(sql: &str) -> Result<Vec<u64>, std::io::Error> { Ok(Vec::new()) }
//! let sql = "SELECT id FROM orders WHERE customer = 7";
//! let timer = Timer::start();
//! let result = run(sql);
//! timer.finish(|call| {
//!     call.system("postgresql").statement(sql);
//!     match &result {
//!         Ok(rows) => call.rows(rows.len() as u64),
//!         Err(_) => call.failed(),
//!     };
//! });
//! ```

use std::fmt::{self, Display};

use spanscope_format::{Field, Nanos};

use crate::base::thread;
use crate::spans::calls::{self, EndedCall};
use crate::spans::placement;
use crate::spans::recorder::Recorder;
use crate::transport::batch::{CallSource, Outcome};
use crate::transport::texts::FieldTexts;

/// The start of a call. A timer that is dropped records nothing.
#[derive(Debug)]
#[must_use = "the call is recorded by `finish`"]
pub struct Timer {
    /// `None` unless the profiler is recording.
    start: Option<Nanos>,
}

impl Timer {
    /// Starts to time a call.
    pub fn start() -> Self {
        let now = |recorder: &Recorder| recorder.accepts_work().then(|| recorder.now());
        Self { start: Recorder::with_current(now).flatten() }
    }

    /// Records the call, in the span that is current now. `describe` says what the call was and how
    /// it went. It runs only if the profiler is recording, and its time is not counted.
    pub fn finish(self, describe: impl FnOnce(&mut Call)) {
        let Some(start) = self.start else { return };
        let mut describe = Some(describe);
        Recorder::with_current(|recorder| {
            let end = recorder.now();
            let mut call = Call { texts: FieldTexts::default(), outcome: Outcome::default() };
            describe.take().into_iter().for_each(|describe| describe(&mut call));
            let call = EndedCall {
                end,
                duration: end - start,
                source: CallSource::Timer,
                outcome: call.outcome,
                texts: &call.texts,
                nearest: placement::current(recorder, thread::runner()),
                seeks_caller: true,
            };
            calls::record(recorder, call);
        });
    }
}

/// Awaits `future` as one call, and passes its result on.
///
/// `describe` says what the call is, and `measure` what a successful one returned. A call that ends
/// in an error or is cancelled is recorded as failed.
///
/// ```
/// # async fn get(key: &str) -> Result<Vec<u8>, std::io::Error> { Ok(Vec::new()) }
/// # async {
/// let key = "cart:7";
/// let value = spanscope::timer::timed(
///     get(key),
///     |call| _ = call.system("memcached").field("db.query.text", format_args!("GET {key}")),
///     |value, call| _ = call.bytes(value.len() as u64),
/// )
/// .await;
/// # };
/// ```
pub async fn timed<T, E>(
    future: impl Future<Output = Result<T, E>>,
    describe: impl FnOnce(&mut Call),
    measure: impl FnOnce(&T, &mut Call),
) -> Result<T, E> {
    let mut underway = FailsWhenDropped(Some((Timer::start(), describe)));
    let answer = future.await?;
    if let Some((timer, describe)) = underway.0.take() {
        timer.finish(|call| {
            describe(call);
            measure(&answer, call);
        });
    }
    Ok(answer)
}

/// Records a call as failed, unless its timer and description are taken out first.
struct FailsWhenDropped<F: FnOnce(&mut Call)>(Option<(Timer, F)>);

impl<F: FnOnce(&mut Call)> Drop for FailsWhenDropped<F> {
    fn drop(&mut self) {
        if let Some((timer, describe)) = self.0.take() {
            timer.finish(|call| describe(call.failed()));
        }
    }
}

/// What a call was, and how it went. Its texts are redacted before they are written, as the fields
/// of a span are, so a statement may be given with its values.
pub struct Call {
    texts: FieldTexts,
    outcome: Outcome,
}

impl Call {
    /// The kind of database, as OpenTelemetry names it: `postgresql`, `mysql`, `sqlite`, `redis`
    /// and so on. It decides how the statement is read.
    pub fn system(&mut self, name: &str) -> &mut Self {
        self.texts.push(Field::DbSystem, name);
        self
    }

    /// The SQL statement, or the cache command with its key.
    pub fn statement(&mut self, text: &str) -> &mut Self {
        self.texts.push(Field::DbStatement, text);
        self
    }

    /// Any field that has a meaning on a span, by its OpenTelemetry name: `db.operation.name`,
    /// `db.collection.name`, `url.full`, `rpc.method` and so on. Other names are ignored.
    #[inline]
    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        if let Some(field) = Field::named(name) {
            self.texts.print(field, value);
        }
        self
    }

    /// Adds to the number of rows that it returned or changed.
    pub fn rows(&mut self, count: u64) -> &mut Self {
        self.outcome.rows = Some(count.saturating_add(self.outcome.rows.unwrap_or(0)));
        self
    }

    /// Adds to the size of its answer.
    pub fn bytes(&mut self, count: u64) -> &mut Self {
        self.outcome.bytes = Some(count.saturating_add(self.outcome.bytes.unwrap_or(0)));
        self
    }

    /// Says that it carried this many commands or items at once.
    pub fn batch(&mut self, size: u64) -> &mut Self {
        self.outcome.batch = Some(size);
        self
    }

    /// Says that it ended in an error.
    pub fn failed(&mut self) -> &mut Self {
        self.outcome.failed = true;
        self
    }
}

/// Leaves out the texts, which still hold values.
impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Call").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
