//! Which spans and events the profiler asks `tracing` for. It is apart from the host's filters, so
//! it does not change what the host logs.

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::Filter;

pub(crate) struct Selection {
    /// The user's choice of spans. Without one, all from DEBUG up are taken, except plumbing.
    pub spans: Option<Targets>,
    /// The targets of the events by which drivers report their calls.
    pub driver_events: &'static [&'static str],
}

impl Selection {
    pub fn includes(&self, metadata: &Metadata<'_>) -> bool {
        // The `enabled!` macros ask under such a name. Saying yes would change what the host does,
        // so only drivers get a yes: they ask before they log a call.
        let is_probe = metadata.name().starts_with("enabled ");
        if metadata.is_span() {
            !is_probe && self.includes_span(metadata)
        } else {
            self.driver_events.contains(&metadata.target())
                || !is_probe && *metadata.level() == Level::ERROR
        }
    }

    fn includes_span(&self, span: &Metadata<'_>) -> bool {
        match &self.spans {
            Some(targets) => targets.would_enable(span.target(), span.level()),
            None => *span.level() <= Level::DEBUG && !is_plumbing(span.target()),
        }
    }

    pub fn max_level(&self) -> Option<LevelFilter> {
        let spans =
            self.spans.as_ref().map_or(Some(LevelFilter::DEBUG), Filter::<()>::max_level_hint);
        spans.map(|level| level.max(LevelFilter::DEBUG))
    }
}

/// The spans of these crates follow connections and buffers, not the application's work.
fn is_plumbing(target: &str) -> bool {
    let crates = ["h2::", "hyper::", "hyper_util::", "tokio::", "tokio_util::", "tower::"];
    crates.iter().any(|prefix| target.starts_with(prefix))
}
