//! What happens when a span is entered and left: it is timed, it becomes the thread's current span,
//! and a panic or a misused guard is noticed.

use spanscope_format::{Nanos, Runner};
use tracing::span::Id;

use crate::entered::{Entered, Owner, Visit};
use crate::open_span::{Audience, OpenSpan};
use crate::placement::Nearest;
use crate::recorder::Recorder;
use crate::stays::{Arrival, Entry};
use crate::thread;

/// Code that replaces one guard with the next leaves the first well within this time.
const HANDOVER: Nanos = Nanos::millis(1);

impl Recorder {
    /// Says who has the span. `audience` is asked only of a span that the table had no room for.
    #[inline]
    pub fn enter(&self, id: &Id, audience: impl FnOnce() -> Audience) -> Audience {
        let runner = thread::runner();
        let (owner, key) = (Owner::of(self), id.into_u64());
        let stack_address = std::ptr::from_ref(&key).addr();
        let innermost = Entered::with(|entered| {
            entered.visits.last().map(|last| (last.stack_address, last.outlasted))
        });
        let (outer_address, outlasted) = innermost.unwrap_or((stack_address, 0));
        if outlasted == key {
            // The enclosing future is polled again, and the inner span has been entered all along.
            self.blame_innermost_guard();
        }
        let reach = outer_address.wrapping_sub(stack_address) as u32;

        let found = self.open.update(key, |span| {
            let now = self.now();
            let entry = span.stays.enter(Arrival { runner, now, reach });
            let loan = span.loan.as_deref().copied();
            (entry, now, span.nearest(key), span.audience, loan)
        });
        let (entry, now, nearest, audience, loan) =
            found.unwrap_or_else(|| (Entry::Other, self.now(), self.missing(), audience(), None));
        let lender = loan.and_then(|loan| self.claim_loan(loan, runner));
        Entered::with(|entered| {
            let visit = Visit {
                owner,
                key,
                nearest: lender.map_or(nearest, Nearest::Span),
                runner,
                since: now,
                stack_address,
                outlasted: 0,
                audience,
                is_repeat: entry == Entry::Other && entered.position(owner, key).is_some(),
                began_in_panic: std::thread::panicking(),
                holds_nearest: lender.is_some(),
            };
            entered.push(visit, |earlier| self.may_go_on(earlier));
        });
        self.runtimes.discover(now);
        audience
    }

    /// Says who has the span, if that is known.
    #[inline]
    pub fn exit(&self, id: &Id) -> Option<Audience> {
        let key = id.into_u64();
        let visit = Entered::with(|entered| {
            let at = entered.position(Owner::of(self), key)?;
            let visit = entered.remove(at);
            if at < entered.visits.len() {
                self.judge_disorder(&visit, &mut entered.visits[at..]);
            }
            Some(visit)
        });
        let is_unwinding = visit.is_some_and(|it| !it.began_in_panic) && std::thread::panicking();
        let audience = self.open.update(key, |span| {
            span.stays.exit(thread::runner, self.now());
            if is_unwinding {
                span.mark_failed();
            }
            // A task changes its thread only at an await.
            if visit.is_none() && thread::runner().is_task() {
                span.mark_held_across_await();
            }
            span.audience
        });
        if let Some(Visit { holds_nearest: true, nearest: Nearest::Span(lender), .. }) = visit {
            self.release(Some(lender));
        }
        audience.or(visit.map(|visit| visit.audience))
    }

    /// A span was left while those that were entered after it were not. In async code the usual
    /// cause is a guard that is held across an await.
    #[cold]
    fn judge_disorder(&self, left: &Visit, inner: &mut [Visit]) {
        let Some(next) = inner.iter_mut().find(|visit| visit.owner == left.owner) else { return };
        let ran_meanwhile = |runner: Runner| runner != left.runner && runner.is_task();
        let in_runtime = || tokio::runtime::Handle::try_current().is_ok();
        if ran_meanwhile(next.runner) {
            self.blame_guard(next.key);
        } else if self.now() - next.since > HANDOVER && in_runtime() {
            // Futures of one task take turns, as under `join_all`.
            self.blame_guard(next.key);
        } else {
            next.outlasted = left.key;
        }
    }

    #[cold]
    fn blame_innermost_guard(&self) {
        let innermost = Entered::with(|entered| entered.visits.last().copied());
        if let Some(visit) = innermost.filter(|visit| visit.owner == Owner::of(self)) {
            self.blame_guard(visit.key);
        }
    }

    fn blame_guard(&self, key: u64) {
        self.open.update(key, OpenSpan::mark_held_across_await);
    }

    fn may_go_on(&self, visit: &Visit) -> bool {
        matches!(visit.nearest, Nearest::Lost)
            || self.open.update(visit.key, |span| span.stays.is_entered()) == Some(true)
    }
}
