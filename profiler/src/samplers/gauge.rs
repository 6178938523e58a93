//! Gauges: queue depths that the program asks to have sampled. The writer's thread reads them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use spanscope_format::{GaugeSample, Nanos, Record};

use crate::base::fork::lock;

static GAUGES: Mutex<Vec<Weak<Source>>> = Mutex::new(Vec::new());

struct Source {
    name: String,
    capacity: Option<u64>,
    read: Box<dyn Fn() -> usize + Send + Sync>,
}

/// Keeps a [`gauge`] sampled.
#[must_use = "sampling stops when this is dropped"]
pub struct Gauge(Arc<Source>);

impl std::fmt::Debug for Gauge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Gauge").field(&self.0.name).finish()
    }
}

/// Samples the depth of a queue, 40 times a second, while the profiler records and the returned
/// value lives. `read` runs on the profiler's thread, and must not block.
///
/// ```
/// let permits = std::sync::Arc::new(tokio::sync::Semaphore::new(8));
/// let watched = permits.clone();
/// let _gauge = spanscope::gauge("uploads", 8, move || 8 - watched.available_permits());
/// ```
pub fn gauge(
    name: impl Into<String>,
    capacity: impl Into<Option<usize>>,
    read: impl Fn() -> usize + Send + Sync + 'static,
) -> Gauge {
    let capacity = capacity.into().map(|capacity| capacity as u64);
    let source = Arc::new(Source { name: name.into(), capacity, read: Box::new(read) });
    let mut gauges = lock(&GAUGES);
    // Dropped gauges are removed only when the list is full, so that making many stays linear.
    if gauges.len() == gauges.capacity() {
        gauges.retain(|gauge| gauge.strong_count() > 0);
    }
    gauges.push(Arc::downgrade(&source));
    Gauge(source)
}

/// Reads every live gauge. One that panics is passed over.
pub(crate) fn sample(at: Nanos, samples: &mut Vec<Record<'static>>) {
    let sources: Vec<_> = lock(&GAUGES).iter().filter_map(Weak::upgrade).collect();
    for source in sources {
        if let Ok(value) = catch_unwind(AssertUnwindSafe(&source.read)) {
            let (name, capacity) = (source.name.clone(), source.capacity);
            samples.push(Record::Gauge(GaugeSample { name, at, value: value as u64, capacity }));
        }
    }
}
