//! Records nested [`tracing`] spans, SQL latency and executor queue depth to a capture file, from
//! which the `spanscope` command names N+1 loops, serial calls and hotspots.
//!
//! ```no_run
//! spanscope::init(); // in place of tracing_subscriber::fmt::init()
//! ```
//!
//! Nothing is recorded unless `SPANSCOPE_OUT` names a file or folder, as `spanscope run` makes it,
//! or [`Builder::output`] does. There is no guard to hold: the last flush happens at exit.
//!
//! | The program has | Use |
//! |---|---|
//! | `tracing_subscriber::fmt::init()`, or no subscriber | [`init`] |
//! | the same, with the `env-filter` feature | [`init_with`]`(EnvFilter::from_default_env(), fmt::layer())` |
//! | `registry().with(filter).with(layers).init()` | [`init_with`] |
//! | a filter on each layer | [`layer`] |

mod adapters;
mod admission;
mod batch;
mod brief_lock;
mod buffer;
mod builder;
mod clock;
mod control;
mod entered;
mod fields;
mod filter;
mod fork;
mod gauge;
mod identity;
mod install;
mod labels;
mod layer;
mod lease;
mod literals;
mod loans;
mod notices;
mod open_span;
mod output;
mod placement;
mod probe;
mod process;
mod recorder;
mod recordings;
mod runtimes;
mod signals;
mod sites;
mod span_table;
mod sqlx;
mod stacks;
mod stays;
mod subscriber;
mod teardown;
mod texts;
mod thread;
mod visits;
mod waits;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing::Subscriber;
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::{LookupSpan, Registry};

#[cfg(feature = "macros")]
pub use spanscope_macros::instrument_all;

#[allow(unused_imports, reason = "each adapter is behind a feature")]
pub use crate::adapters::*;
pub use crate::builder::{Builder, Handle};
pub use crate::gauge::{Gauge, gauge};
pub use crate::waits::{Scheduled, pool_span, scheduled};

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

/// Tells the user something. `eprintln!` would panic if standard error were closed.
fn warn(message: impl std::fmt::Display) {
    let _ = signals::write_to_standard_error(format!("spanscope: {message}\n").as_bytes());
}

/// A panic elsewhere must not become a second one in the host.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
