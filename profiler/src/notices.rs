//! Finds out whether the host's set-up hides SQL, and says so once.

use spanscope_format::Notice;
use tracing::callsite::{DefaultCallsite, Identifier};
use tracing::field::FieldSet;
use tracing::level_filters::STATIC_MAX_LEVEL;
use tracing::metadata::Kind;
use tracing::{Dispatch, Level, Metadata};

use crate::{sqlx, warn};

static PROBE_SITE: DefaultCallsite = DefaultCallsite::new(&PROBE);
/// Looks to a filter like sqlx's statement event.
static PROBE: Metadata<'static> = Metadata::new(
    "statement",
    sqlx::TARGET,
    Level::DEBUG,
    None,
    None,
    None,
    FieldSet::new(&[], Identifier(&PROBE_SITE)),
    Kind::EVENT,
);

#[derive(Default)]
pub(crate) struct Notices {
    given: Vec<Notice>,
    has_probed: bool,
    saw_slow_statement: bool,
    saw_other_statement: bool,
}

impl Notices {
    pub fn note_statement(&mut self, is_slow: bool) {
        self.saw_slow_statement |= is_slow;
        self.saw_other_statement |= !is_slow;
    }

    /// The notices that hold now. New ones are printed.
    pub fn update(&mut self, dispatch: impl FnOnce() -> Option<Dispatch>) -> &[Notice] {
        if STATIC_MAX_LEVEL < Level::DEBUG {
            self.give(Notice::CompiledOut);
        } else if !self.has_probed
            && let Some(dispatch) = dispatch()
        {
            self.has_probed = true;
            if !dispatch.enabled(&PROBE) {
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
