//! Turns what libraries do into calls and waits, where they make no spans for them.
//!
//! To add a driver's adapter, write its file with the public [`timer`], and give it a feature and
//! a line here. sqlx needs no feature, since its adapter only reads events.

#[cfg(feature = "diesel")]
pub mod diesel;
mod leaves;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "rusqlite")]
pub mod rusqlite;
pub(crate) mod sqlx;
pub mod timer;
#[cfg(feature = "tokio-postgres")]
pub mod tokio_postgres;
#[cfg(feature = "tower")]
pub mod tower;
mod waits;
mod wakes;

use tracing::{Event, Level};

pub use self::waits::{Scheduled, pool_span, scheduled};
use crate::spans::lifecycle;
use crate::spans::recorder::Recorder;

/// Takes the events that the profiler has a use for: drivers' reports, and anyone's errors.
pub(crate) fn on_event(recorder: &Recorder, event: &Event<'_>) {
    match event.metadata().target() {
        _ if !recorder.control.is_recording() => {}
        sqlx::STATEMENT_TARGET => sqlx::on_statement(recorder, event),
        sqlx::POOL_TARGET => sqlx::on_pool_wait(recorder, event),
        _ if *event.metadata().level() == Level::ERROR => lifecycle::note_error(recorder, event),
        _ => {}
    }
}
