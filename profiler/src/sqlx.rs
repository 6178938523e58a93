//! Reads the event that sqlx emits after each statement.

use std::fmt::Debug;

use spanscope_format::{Backend, Field, Nanos};
use tracing::field::{self, Visit};

use crate::texts::FieldTexts;

pub(crate) const TARGET: &str = "sqlx::query";

pub(crate) const POOL_TARGET: &str = "sqlx::pool::acquire";

/// How long the pool's event says that getting a connection took.
pub(crate) fn pool_wait(event: &tracing::Event<'_>) -> Option<Nanos> {
    struct Wait(Option<Nanos>);

    impl Visit for Wait {
        fn record_f64(&mut self, field: &field::Field, value: f64) {
            // sqlx 0.8 spells it `aquired_after_secs`.
            if field.name().ends_with("quired_after_secs") {
                self.0 = Some(Nanos((value * 1e9) as u64));
            }
        }

        fn record_debug(&mut self, _: &field::Field, _: &dyn Debug) {}
    }

    let mut wait = Wait(None);
    event.record(&mut wait);
    wait.0
}

pub(crate) struct StatementReader<'a> {
    texts: &'a mut FieldTexts,
    pub elapsed: Option<Nanos>,
    rows_returned: u64,
    rows_affected: u64,
    is_query: bool,
    pub is_slow: bool,
}

impl<'a> StatementReader<'a> {
    pub fn new(texts: &'a mut FieldTexts) -> Self {
        Self {
            texts,
            elapsed: None,
            rows_returned: 0,
            rows_affected: 0,
            is_query: false,
            is_slow: false,
        }
    }

    pub fn rows(&self) -> u64 {
        // Before sqlx 0.9.1, a SELECT on SQLite reports the rows of the previous write.
        if self.is_query { self.rows_returned } else { self.rows_returned.max(self.rows_affected) }
    }
}

/// The event does not name the database, but its thread does: SQLite's comes from a worker thread,
/// and the others from the caller's own.
pub(crate) fn backend(in_task: bool) -> Backend {
    if in_task || tokio::runtime::Handle::try_current().is_ok() {
        Backend::Server
    } else if is_sqlite_thread() {
        Backend::Sqlite
    } else {
        Backend::Unknown
    }
}

pub(crate) fn is_sqlite_thread() -> bool {
    std::thread::current().name().is_some_and(|name| name.starts_with("sqlx-sqlite"))
}

impl Visit for StatementReader<'_> {
    fn record_str(&mut self, field: &field::Field, value: &str) {
        // A statement of up to four words is in `summary` alone, and a longer one ends it in `…`.
        let is_whole = match field.name() {
            "summary" => {
                self.is_query =
                    value.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("SELECT"));
                !value.ends_with(" …")
            }
            "db.statement" => !value.is_empty(),
            _ => false,
        };
        if is_whole {
            self.texts.push(Field::DbStatement, value.trim_ascii());
        }
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        match field.name() {
            "rows_returned" => self.rows_returned = value,
            "rows_affected" => self.rows_affected = value,
            _ => {}
        }
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        if field.name() == "elapsed_secs" {
            self.elapsed = Some(Nanos((value * 1e9) as u64));
        }
    }

    fn record_debug(&mut self, field: &field::Field, _: &dyn Debug) {
        self.is_slow |= field.name() == "slow_threshold";
    }
}
