//! Ends a future at its last poll, where its parent went on without it and dropped it later.
//!
//! ```text
//! request    ├──────────────────────┤
//! quick      ├───┤
//! slow       ├┤╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌┤   polled once, and dropped on return
//! statement       ├────────────────┤
//! ```
//!
//! An idle future may also be the very thing that its parent waits for, until a timeout or a closed
//! connection drops it. So it is cut only if other work explains most of its idle time.

use spanscope_format::Nanos;

use super::forest::Forest;
use crate::model::Span;

/// A driver's report of a call can trail the drop that follows the call.
const LAG: Nanos = Nanos::millis(1);

pub(super) fn cut(forest: &mut Forest, parent: &Span, children: &[usize]) {
    let has_idled = |span: &Span| span.unpolled > Nanos::ZERO;
    if !children.iter().any(|at| has_idled(&forest.spans[*at].span)) {
        return;
    }
    let last_poll = |span: &Span| span.end - span.unpolled;
    let mut ends = Vec::from_iter(children.iter().map(|at| last_poll(&forest.spans[*at].span)));
    ends.sort_unstable();
    for &at in children {
        let span = &forest.spans[at].span;
        let (polled, dropped) = (last_poll(span), span.end);
        let went_with_parent = has_idled(parent) && dropped > last_poll(parent);
        let last_other_end = ends[..ends.partition_point(|end| *end <= dropped + LAG)].last();
        let explained = last_other_end.map_or(Nanos::ZERO, |end| *end - polled);
        // Spans that begin after the poll show that the last entry was no drop.
        let is_empty_since =
            || forest.children(at).all(|child| forest.spans[child].span.start <= polled + LAG);
        if has_idled(span)
            && !went_with_parent
            && explained.max(parent.longest_entry) * 2 > span.unpolled
            && is_empty_since()
        {
            let span = &mut forest.spans[at].span;
            (span.end, span.unpolled, span.is_abandoned) = (polled, Nanos::ZERO, true);
            span.busy = span.busy.min(span.duration());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::test_trace::*;

    fn shares<const N: usize>(root: Node, names: [&str; N]) -> [u64; N] {
        let report = report([root]);
        names.map(|name| (frame(&report, name).share * 100.0).round() as u64)
    }

    #[test]
    fn a_future_that_is_dropped_after_later_work_gives_way_to_it() {
        let slow = span("slow", 0, 50).unpolled(49).with([sql("SELECT slow", 0, 50)]);
        let request =
            server("GET /a", 0, 50).with([client("quick", 0, 5), slow, sql("SELECT later", 5, 50)]);
        assert_eq!(endpoints(&report([request.clone()])), [("GET /a", 1)]);
        assert_eq!(shares(request, ["quick", "slow", "SELECT later"]), [10, 0, 90]);
    }

    #[test]
    fn it_gives_way_to_its_parents_computing() {
        let finished = client("finished", 0, 50).unpolled(40);
        let request = server("GET /a", 0, 50).polled(1, 3, 40).with([finished]);
        assert_eq!(shares(request, ["finished"]), [20]);
    }

    #[test]
    fn one_that_was_waited_for_until_a_timeout_keeps_its_time() {
        let request = server("GET /a", 0, 100)
            .with([client("quick", 0, 5), client("hung", 0, 100).unpolled(99)]);
        assert_eq!(shares(request, ["hung"]), [100]);
    }

    #[test]
    fn one_that_is_cancelled_with_its_request_keeps_its_time() {
        let request = server("GET /a", 0, 100)
            .unpolled(10)
            .with([client("long", 0, 90), client("hung", 0, 100).unpolled(99)]);
        assert_eq!(shares(request, ["hung"]), [100]);
    }
}
