//! What a capture lacks, and the warnings that say so.

use std::ops::Range;

use spanscope_format::{Ending, Nanos, Notice, Progress};

use crate::model::Span;
use crate::text::{counted, duration};

#[derive(Default)]
pub(super) struct Losses {
    /// The periods of chunks that are missing.
    pub lost: Vec<Range<Nanos>>,
    pub unreadable_chunks: u64,
    pub skipped_bytes: u64,
    pub unfinished_spans: u64,
    pub ending: Option<Ending>,
    pub notices: Vec<Notice>,
    pub has_quick_statements: bool,
}

impl Losses {
    /// Whether a chunk from the time of this span is missing.
    pub fn touch(&self, span: &Span) -> bool {
        let next = self.lost.get(self.lost.partition_point(|lost| lost.end <= span.start));
        next.is_some_and(|lost| lost.start < span.end)
    }

    pub fn is_complete(&self) -> bool {
        !self.is_damaged() && self.ending == Some(Ending::Finished)
    }

    fn is_damaged(&self) -> bool {
        !self.lost.is_empty() || self.unreadable_chunks > 0
    }

    /// A process that `was_stopped` by a signal is expected to leave a capture without an end.
    pub fn warnings(&self, progress: &Progress, was_stopped: bool) -> Vec<String> {
        let is_expected = was_stopped && self.ending.is_none() && self.skipped_bytes == 0;
        let mut warnings = if is_expected { Vec::new() } else { self.missing(progress.until) };
        if progress.dropped > 0 {
            warnings.push(format!(
                "{} dropped because the recorder had no room. Record to a faster disk, or use \
                 `spanscope::builder().sample(0.1)`.",
                counted(progress.dropped, "span")
            ));
        }
        // A filter that hides DEBUG does no harm to statements logged at INFO.
        let matters = |notice: &&Notice| {
            !matches!(notice, Notice::GlobalFilter | Notice::CompiledOut)
                || !self.has_quick_statements
        };
        warnings.extend(self.notices.iter().filter(matters).map(|it| it.advice().to_owned()));
        warnings
    }

    fn missing(&self, until: Nanos) -> Vec<String> {
        let (bytes, until) = (counted(self.skipped_bytes, "byte"), duration(until.as_millis()));
        let mut missing = Vec::new();
        if self.is_damaged() {
            let lost: Nanos = self.lost.iter().map(|lost| lost.end - lost.start).sum();
            let lost = duration(lost.as_millis());
            missing.push(format!(
                "it is damaged: {bytes} could not be read, and {lost} of the run is missing."
            ));
        }
        missing.extend(match self.ending {
            Some(Ending::Finished) => None,
            Some(Ending::SizeLimit) => Some(format!("it reached its size limit after {until}.")),
            None if self.skipped_bytes > 0 && missing.is_empty() => Some(format!(
                "it is cut short or damaged after {until}: the last {bytes} could not be read."
            )),
            None => Some(format!(
                "it stops after {until} without an end mark, so the process was stopped by a signal \
                 or is still running. Up to half a second is missing."
            )),
        });
        if self.unfinished_spans > 0 {
            let spans = counted(self.unfinished_spans, "span");
            match missing.last_mut() {
                Some(loss) => {
                    *loss += &format!(" Left out: {spans} of requests that are not whole.")
                }
                None => missing.push(format!(
                    "{spans} left out, from requests that were still running at exit."
                )),
            }
        }
        missing
    }
}
