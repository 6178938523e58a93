//! Sets the global subscriber.

use std::sync::Arc;

use tracing::subscriber::{SetGlobalDefaultError, set_global_default};
use tracing::{Event, Level};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Filter, Identity, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::recorder::Recorder;
use crate::shortcut::Shortcut;
use crate::{layer, teardown, warn};

/// `confine` limits `filter` to `layers`, which is needed only beside the profiler.
pub(crate) fn set_global<F, L, C>(
    filter: F,
    layers: L,
    confine: fn(L, F) -> C,
    recorder: Option<Arc<Recorder>>,
) -> Result<(), SetGlobalDefaultError>
where
    F: Filter<Registry> + Layer<Registry> + Send + Sync,
    L: Layer<Registry> + Send + Sync,
    C: Layer<Registry> + Send + Sync,
{
    // The profiler wants nothing from `log`, so that level stays the host's.
    let log_level = Filter::max_level_hint(&filter).unwrap_or(LevelFilter::TRACE).as_log();
    let registry = Registry::default();
    match recorder {
        None => set_global_default(registry.with(layers.and_then(filter))),
        // The host's layers come first: a `Debug` that logs while the profiler reads a field would
        // make tracing forget that their filter said no.
        Some(recorder) => set_global_default(
            registry.with(confine(layers, filter)).with(layer::profiler(recorder)),
        ),
    }?;
    // A host that has set a `log` logger keeps it.
    let _ = LogTracer::builder().with_max_level(log_level).init();
    Ok(())
}

/// The log layer does nothing at a span's entry, exit or close, so it is not told of them.
pub(crate) fn confine_logs<L>(logs: L, filter: Targets) -> impl Layer<Registry> + Send + Sync
where
    L: Layer<Registry> + Send + Sync,
{
    Shortcut { filtered: logs.with_filter(filter), direct: Identity::new() }
}

pub(crate) fn log_filter() -> Targets {
    let parsed = std::env::var("RUST_LOG").ok().and_then(|directives| {
        directives
            .parse()
            .inspect_err(|error| warn(format_args!("ignoring RUST_LOG: {error}")))
            .ok()
    });
    parsed.unwrap_or_else(|| Targets::new().with_default(Level::INFO))
}

pub(crate) fn log_layer() -> impl Layer<Registry> + Send + Sync {
    tracing_subscriber::fmt::layer().and_then(SkipInTeardown)
}

struct SkipInTeardown;

impl Layer<Registry> for SkipInTeardown {
    fn event_enabled(&self, _: &Event<'_>, _: Context<'_, Registry>) -> bool {
        teardown::can_format_events()
    }
}
