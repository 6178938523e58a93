//! Keeps statements under the span that made them, when a driver runs them on a thread of its own.
//!
//! Such a driver (sqlx, for SQLite) sends `Span::current()` along with each command, and its thread
//! enters that span. But the host must not see the spans that only the profiler has, so inside one
//! of those, `Span::current()` gives the host's nearest span instead. That span then carries a
//! loan, which names the profiler's span that it stands in for.

use spanscope_format::Runner;
use tracing::span::Id;

use super::entered::{Entered, RecorderId};
use super::placement::Nearest;
use super::recorder::Recorder;
use super::table::Link;
use crate::base::thread;

/// Kept on a span of the host's that was handed out in place of one of the profiler's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loan {
    /// The span that was really current when the host's was last handed out.
    lender: Link,
    /// An earlier lender that runs concurrently with this one. A command could be from either.
    rival: Option<Link>,
}

/// Notes that `Span::current()` has just given this span of the host's.
pub(crate) fn lend(recorder: &Recorder, handed_out: &Id) {
    let (owner, key) = (RecorderId::of(recorder), handed_out.into_u64());
    Entered::with(|entered| {
        let current = entered.current(owner, thread::runner()).map(|visit| visit.nearest);
        let Some(Nearest::Span(lender)) = current else { return };
        recorder.open.update(key, |span| match &mut span.loan {
            Some(loan) => {
                let earlier = std::mem::replace(&mut loan.lender, lender);
                if entered.position(owner, earlier.key).is_none() {
                    loan.rival = Some(earlier);
                }
            }
            None if lender.key == key => {}
            None => span.loan = Some(Box::new(Loan { lender, rival: None })),
        });
    });
}

/// The span whose command this thread is about to run, if this is a driver's thread and only one
/// span can have sent it. The span is held, and the caller must release it.
#[cold]
pub(crate) fn claim_loan(recorder: &Recorder, key: u64, runner: Runner) -> Option<Link> {
    let is_open = |link: Link| recorder.open.update(link.key, |it| it.id == link.id) == Some(true);
    let Loan { lender, rival } =
        recorder.open.update(key, |span| span.loan.as_deref().copied())??;
    let is_certain = !runner.is_task()
        && (recorder.hooks.is_driver_thread)()
        && is_open(lender)
        && rival.is_none_or(|rival| rival.id == lender.id || !is_open(rival));
    is_certain.then(|| recorder.open.update_linked(lender, |span| span.holds += 1))??;
    Some(lender)
}
