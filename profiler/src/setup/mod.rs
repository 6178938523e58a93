//! Puts the profiler together and attaches it to the host: the public entry points, the subscriber
//! and the layer through which `tracing` calls it, and what happens at exit and at a fork.

mod builder;
mod fork;
mod install;
mod layer;
mod recordings;
mod subscriber;
mod teardown;

use tracing::Subscriber;
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::{LookupSpan, Registry};

pub use self::builder::{Builder, Handle};

/// Installs the profiler, and logging to standard output as `RUST_LOG` directs (`info` if unset).
pub fn init() {
    builder().init();
}

/// Installs the profiler beside the program's own layers. `filter` then applies to `layers` alone,
/// so they log what they did before while the profiler sees every span and statement.
///
/// ```no_run
/// use tracing_subscriber::{Layer, filter::LevelFilter, fmt};
///
/// let (console, other) = (fmt::layer(), fmt::layer().with_writer(std::io::stderr));
/// spanscope::init_with(LevelFilter::INFO, console.and_then(other));
/// ```
pub fn init_with<F, L>(filter: F, layers: L)
where
    F: Layer<Registry> + Send + Sync,
    L: Layer<Registry> + Send + Sync,
{
    builder().init_with(filter, layers);
}

/// The profiler as a layer, for a subscriber with no global filter.
///
/// ```no_run
/// use tracing_subscriber::{filter::LevelFilter, fmt, prelude::*};
///
/// tracing_subscriber::registry()
///     .with(fmt::layer().with_filter(LevelFilter::INFO))
///     .with(spanscope::layer())
///     .init();
/// ```
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    builder().build().0
}

/// Starts from the default settings.
pub fn builder() -> Builder {
    Builder::default()
}
