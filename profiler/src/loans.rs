//! Keeps SQLite's statements under the span that ran them, where the host cannot see that span.
//!
//! sqlx sends `Span::current()` along with each command to SQLite's thread, which enters it. Inside a
//! span that only the profiler has, the host's nearest span is handed out instead. So that span
//! remembers on whose behalf it was last handed out.

use spanscope_format::Runner;
use tracing::span::Id;

use crate::entered::{Entered, Owner};
use crate::placement::Nearest;
use crate::recorder::Recorder;
use crate::span_table::Link;
use crate::{sqlx, thread};

/// Who asked for a span of the host's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loan {
    lender: Link,
    /// One that asked before, and runs beside the lender. A command could be from either.
    rival: Option<Link>,
}

impl Recorder {
    /// Notes that `Span::current()` gives this span of the host's.
    pub fn lend(&self, handed_out: &Id) {
        let (owner, key) = (Owner::of(self), handed_out.into_u64());
        Entered::with(|entered| {
            let current = entered.current(owner, thread::runner()).map(|visit| visit.nearest);
            let Some(Nearest::Span(lender)) = current else { return };
            self.open.update(key, |span| match &mut span.loan {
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
    pub fn claim_loan(&self, loan: Loan, runner: Runner) -> Option<Link> {
        let is_open = |link: Link| self.open.update(link.key, |it| it.id == link.id) == Some(true);
        let Loan { lender, rival } = loan;
        let is_certain = !runner.is_task()
            && sqlx::is_sqlite_thread()
            && is_open(lender)
            && rival.is_none_or(|rival| rival.id == lender.id || !is_open(rival));
        is_certain.then(|| self.open.update_linked(lender, |span| span.holds += 1))??;
        Some(lender)
    }
}
