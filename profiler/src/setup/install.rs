//! Sets the global subscriber for `init` and `init_with`, and makes the logging that `init` gives.

use std::sync::Arc;

use tracing::subscriber::{SetGlobalDefaultError, set_global_default};
use tracing::{Event, Level};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use super::subscriber::Profiled;
use super::teardown;
use crate::base::warn;
use crate::spans::recorder::Recorder;

pub(crate) fn set_global(
    filter: impl Layer<Registry> + Send + Sync,
    layers: impl Layer<Registry> + Send + Sync,
    recorder: Option<Arc<Recorder>>,
) -> Result<(), SetGlobalDefaultError> {
    // The profiler takes nothing from the `log` crate, so the host's filter alone sets its level.
    let log_level = filter.max_level_hint().unwrap_or(LevelFilter::TRACE).as_log();
    let host = layers.and_then(filter);
    match recorder {
        None => set_global_default(Registry::default().with(host)),
        Some(recorder) => set_global_default(Profiled::new(host, recorder)),
    }?;
    // A host that has set a `log` logger keeps it.
    let _ = LogTracer::builder().with_max_level(log_level).init();
    Ok(())
}

/// `RUST_LOG`, without the directives that make no sense. If none is left, the level is INFO.
pub(crate) fn log_filter() -> Targets {
    let is_valid = |directive: &&str| {
        let complain =
            |error: &_| warn(format_args!("ignoring `{directive}` in RUST_LOG: {error}"));
        directive.parse::<Targets>().inspect_err(complain).is_ok()
    };
    let parsed = std::env::var("RUST_LOG").ok().and_then(|directives| {
        let valid = Vec::from_iter(directives.split(',').filter(is_valid));
        valid.join(",").parse().ok().filter(|_| !valid.is_empty())
    });
    parsed.unwrap_or_else(|| Targets::new().with_default(Level::INFO))
}

pub(crate) fn log_layer() -> impl Layer<Registry> + Send + Sync {
    tracing_subscriber::fmt::layer().and_then(SkipInTeardown)
}

/// Drops the events that the `fmt` layer would abort on, late in a thread's teardown.
struct SkipInTeardown;

impl Layer<Registry> for SkipInTeardown {
    fn event_enabled(&self, _: &Event<'_>, _: Context<'_, Registry>) -> bool {
        teardown::can_format_events()
    }
}
