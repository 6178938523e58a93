//! Finds out whether the host's set-up hides SQL from the profiler. Each reason is printed once,
//! and is written to the capture so that the report can repeat it.

use spanscope_format::Notice;
use tracing::level_filters::STATIC_MAX_LEVEL;
use tracing::{Dispatch, Level};

use crate::adapters::sqlx;
use crate::base::warn;
use crate::transport::batch::CallSource;

#[derive(Default)]
pub(crate) struct Notices {
    given: Vec<Notice>,
    has_probed: bool,
    saw_slow_statement: bool,
    saw_other_statement: bool,
}

impl Notices {
    pub fn note_call(&mut self, source: CallSource) {
        self.saw_slow_statement |= matches!(source, CallSource::SlowStatementLog(_));
        self.saw_other_statement |= matches!(source, CallSource::StatementLog(_));
    }

    /// The notices that hold now. New ones are printed.
    pub fn update(&mut self, dispatch: impl FnOnce() -> Option<Dispatch>) -> &[Notice] {
        if STATIC_MAX_LEVEL < Level::DEBUG {
            self.give(Notice::CompiledOut);
        } else if !self.has_probed
            && let Some(dispatch) = dispatch()
        {
            self.has_probed = true;
            if sqlx::is_hidden_by(&dispatch) {
                self.give(Notice::GlobalFilter);
            }
        }
        if self.saw_other_statement {
            self.given.retain(|notice| *notice != Notice::OnlySlowStatements);
        } else if self.saw_slow_statement && self.given.is_empty() {
            self.give(Notice::OnlySlowStatements);
        }
        &self.given
    }

    fn give(&mut self, notice: Notice) {
        if !self.given.contains(&notice) {
            warn(notice.advice());
            self.given.push(notice);
        }
    }
}
