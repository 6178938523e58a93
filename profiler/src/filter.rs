//! Which spans and events the profiler asks for.

use std::sync::Arc;

use tracing::subscriber::Interest;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Filter};

use crate::recorder::Recorder;
use crate::sqlx;

pub(crate) struct SpanSelection(Option<Targets>);

impl SpanSelection {
    pub fn new(targets: Option<Targets>) -> Self {
        Self(targets)
    }

    #[inline]
    fn includes(&self, span: &Metadata<'_>) -> bool {
        match &self.0 {
            Some(targets) => targets.would_enable(span.target(), span.level()),
            None => *span.level() <= Level::DEBUG && !is_plumbing(span.target()),
        }
    }

    fn max_level(&self) -> Option<LevelFilter> {
        let spans = self.0.as_ref().map_or(Some(LevelFilter::DEBUG), Filter::<()>::max_level_hint);
        spans.map(|level| level.max(LevelFilter::DEBUG))
    }
}

/// The spans of these crates follow connections and buffers, not the application's work.
#[inline]
fn is_plumbing(target: &str) -> bool {
    let crates = ["h2::", "hyper::", "hyper_util::", "tokio::", "tokio_util::", "tower::"];
    target.starts_with(['h', 't']) && crates.iter().any(|prefix| target.starts_with(prefix))
}

pub(crate) struct ProfilerFilter(pub Arc<Recorder>);

impl ProfilerFilter {
    #[inline]
    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        if metadata.is_span() {
            self.0.spans.includes(metadata)
        } else {
            // By target alone, because the probe before sqlx's event has no fields.
            matches!(metadata.target(), sqlx::TARGET | sqlx::POOL_TARGET)
                || metadata.is_event() && *metadata.level() == Level::ERROR
        }
    }
}

impl<S> Filter<S> for ProfilerFilter {
    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.wants(metadata) && self.0.control.is_recording()
    }

    /// Never `always`. A probe that no event follows leaves its verdict behind, and the next
    /// `always` callsite inherits it, which loses spans and the host's log lines (tracing#2519).
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.wants(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.spans.max_level()
    }
}
