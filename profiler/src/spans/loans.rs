//! Keeps SQLite's statements under the span that ran them, where the host cannot see that span.
//!
//! sqlx sends `Span::current()` along with each command to SQLite's thread, which enters it. Inside a
//! span that only the profiler has, the host's nearest span is handed out instead. So that span
//! remembers on whose behalf it was last handed out.

use spanscope_format::Runner;
use tracing::span::Id;

use super::entered::{Entered, RecorderId};
use super::placement::Nearest;
use super::recorder::Recorder;
use super::table::Link;
use crate::base::thread;

/// Who asked for a span of the host's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loan {
    lender: Link,
    /// One that asked before, and runs beside the lender. A command could be from either.
    rival: Option<Link>,
}

/// Notes that `Span::current()` gives this span of the host's.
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

/// The span whose command this thread is about to run, if it is SQLite's and there is no doubt.
/// The caller must release that span.
#[cold]
pub(crate) fn claim_loan(recorder: &Recorder, loan: Loan, runner: Runner) -> Option<Link> {
    let is_open = |link: Link| recorder.open.update(link.key, |it| it.id == link.id) == Some(true);
    let Loan { lender, rival } = loan;
    let is_certain = !runner.is_task()
        && (recorder.hooks.is_driver_thread)()
        && is_open(lender)
        && rival.is_none_or(|rival| rival.id == lender.id || !is_open(rival));
    is_certain.then(|| recorder.open.update_linked(lender, |span| span.holds += 1))??;
    Some(lender)
}
