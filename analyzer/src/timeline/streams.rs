//! A driver times a streamed statement until its last row is taken, so a loop over its rows seems
//! to run beside it, off the critical path. Such a statement is cut to where the loop begins.
//!
//! ```text
//! SELECT … FROM orders   ████░░░░░░░░░░░░
//! one lookup per row         ██ ██ ██ ██
//! ```

use crate::model::Request;

const MIN_ROWS: usize = 5;

pub(crate) fn cut_streams(request: &mut Request) {
    for id in request.ids().skip(1) {
        let span = &request[id];
        let rows = span.facts.rows.unwrap_or(0) as usize;
        if rows < MIN_ROWS || !span.is_timed_by_driver() || !request.children(id).is_empty() {
            continue;
        }
        // Siblings are sorted by their start. A buffer lets the driver finish some rows early.
        let siblings = request.children(request.parent(id).unwrap_or_default());
        let last_turn = id + (rows / 2).max(MIN_ROWS - 1);
        let is_inside = |other| siblings.contains(&other) && request[other].end <= span.end;
        if is_inside(last_turn) && request[id + 1].end <= request[last_turn].start {
            request.end_early(id, request[id + 1].start);
        }
    }
}
