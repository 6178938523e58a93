//! Which spans and events the profiler asks for.

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::Filter;

use crate::sqlx;

/// The user's choice of spans, or else the default one.
pub(crate) struct Selection(Option<Targets>);

impl Selection {
    pub fn new(spans: Option<Targets>) -> Self {
        Self(spans)
    }

    pub fn includes(&self, metadata: &Metadata<'_>) -> bool {
        // `enabled!` and its kin ask under such a name. Only sqlx's question is ours to answer.
        let is_probe = metadata.name().starts_with("enabled ");
        if metadata.is_span() {
            !is_probe && self.includes_span(metadata)
        } else {
            matches!(metadata.target(), sqlx::TARGET | sqlx::POOL_TARGET)
                || !is_probe && *metadata.level() == Level::ERROR
        }
    }

    fn includes_span(&self, span: &Metadata<'_>) -> bool {
        match &self.0 {
            Some(targets) => targets.would_enable(span.target(), span.level()),
            None => *span.level() <= Level::DEBUG && !is_plumbing(span.target()),
        }
    }

    pub fn max_level(&self) -> Option<LevelFilter> {
        let spans = self.0.as_ref().map_or(Some(LevelFilter::DEBUG), Filter::<()>::max_level_hint);
        spans.map(|level| level.max(LevelFilter::DEBUG))
    }
}

/// The spans of these crates follow connections and buffers, not the application's work.
fn is_plumbing(target: &str) -> bool {
    let crates = ["h2::", "hyper::", "hyper_util::", "tokio::", "tokio_util::", "tower::"];
    crates.iter().any(|prefix| target.starts_with(prefix))
}
