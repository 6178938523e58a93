//! What the caller asks of an analysis.

use std::time::Duration;

use spanscope_format::Nanos;

use crate::config::Config;

/// What to report on.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only the endpoint of this name or, if there is none, those whose name contains it.
    pub endpoint: Option<String>,
    /// Only requests that start this long or more after their input does.
    pub from: Option<Duration>,
    /// Only requests that start before this.
    pub to: Option<Duration>,
    /// Take the spans of this name as the requests.
    pub root: Option<String>,
    /// Only this service, and what it calls.
    pub service: Option<String>,
    /// Include findings of low confidence or with a small share.
    pub all_findings: bool,
    /// The processes are known to have been stopped by a signal, so that needs no warning.
    pub were_stopped: bool,
    /// Keep what charts need: an example request for each finding, and figures over time.
    pub charts: bool,
    /// Thresholds, budgets and silenced findings.
    pub config: Config,
}

impl Options {
    /// Whether a moment lies between `from` and `to`.
    pub(super) fn is_in_window(&self, since_origin: Nanos) -> bool {
        self.from.is_none_or(|from| since_origin >= from.into())
            && self.to.is_none_or(|to| since_origin < to.into())
    }
}
