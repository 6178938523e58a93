//! For rusqlite, through the callback by which SQLite traces its statements.

use ::rusqlite::Connection;
use ::rusqlite::trace::{TraceEvent, TraceEventCodes};

use super::timer::Timer;

/// Records the statements of this connection. It takes the place of any other `trace_v2` callback.
pub fn trace(connection: &mut Connection) -> ::rusqlite::Result<()> {
    let events = TraceEventCodes::SQLITE_TRACE_STMT
        | TraceEventCodes::SQLITE_TRACE_ROW
        | TraceEventCodes::SQLITE_TRACE_PROFILE;
    // The timer and row count of each running statement. They nest, because a loop over one
    // statement's rows may run others.
    let mut underway: Vec<(Timer, u64)> = Vec::new();
    // SQLite reports a duration too, but only in whole milliseconds.
    let on_event = move |event: TraceEvent<'_>| match event {
        // A trigger, or a statement that SQLite runs for itself, is announced as a comment.
        TraceEvent::Stmt(statement, text)
            if !text.starts_with("-- ") || statement.sql() == text =>
        {
            underway.push((Timer::start(), 0));
        }
        TraceEvent::Row(_) => underway.iter_mut().rev().take(1).for_each(|(_, rows)| *rows += 1),
        TraceEvent::Profile(statement, _) => {
            let Some((timer, rows)) = underway.pop() else { return };
            timer.finish(|call| _ = call.system("sqlite").statement(&statement.sql()).rows(rows));
        }
        _ => {}
    };
    connection.trace_v2(events, Some(on_event))
}
