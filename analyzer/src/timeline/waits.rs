//! Gives waits for a thread their place in a request's tree, so that their time is counted once.

use std::collections::BTreeSet;

use spanscope_format::Nanos;

use crate::model::{Frames, Role, Span, Wait};

/// Waking an idle thread takes less than this, so a shorter wait shows no queue.
const MIN_WAIT: Nanos = Nanos::micros(200);

/// `spans` has each span with the index of its parent, which comes before it.
pub(super) fn insert(spans: &mut Vec<(Span, usize)>, frames: &mut Frames) {
    move_into_what_they_stretched(spans, frames);
    for at in 0..spans.len() {
        let (span, parent) = &spans[at];
        // The next slice of a job is measured from the start that this one has.
        if span.queued < MIN_WAIT.max(span.duration() / 100) || at == 0 && span.goes_on {
            continue;
        }
        let (frame, parent, end) = (frames.queued(span.frame), *parent, span.start);
        let mut start = end - span.queued;
        if at == 0 {
            // Whoever asked for a request waits for it from its creation.
            spans[0].0.start = start;
        } else {
            start = start.max(spans[parent].0.start);
        }
        let process = spans[at].0.process;
        spans.push((Span { frame, process, start, end, ..Span::default() }, parent));
    }
}

/// A task's wait for a worker is reported by its outermost future. It made the call that was being
/// awaited look longer, so it is moved into that call.
fn move_into_what_they_stretched(spans: &mut [(Span, usize)], frames: &Frames) {
    let is_delay = |span: &Span| frames[span.frame].role == Role::Wait(Wait::Scheduling);
    // By parent and start.
    let delays = spans.iter().enumerate().filter(|(_, (span, _))| is_delay(span));
    let mut delays =
        BTreeSet::from_iter(delays.map(|(at, (span, parent))| (*parent, span.start, at)));
    if delays.is_empty() {
        return;
    }
    for host in 1..spans.len() {
        let (Span { start, end, .. }, parent) = spans[host];
        while !is_delay(&spans[host].0)
            && let Some(&(_, from, delay)) =
                delays.range((parent, start, 0)..(parent + 1, Nanos::ZERO, 0)).next()
            && spans[delay].0.end <= end
        {
            delays.remove(&(parent, from, delay));
            delays.insert((host, from, delay));
            spans[delay].1 = host;
        }
    }
}
