//! Measures how long a ready task waits for a worker, by being one.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use spanscope_format::Nanos;

use super::lease::Lease;
use crate::base::fork::lock;

/// A runtime that is stuck gets no more than this many.
const MAX_WAITING: usize = 64;

/// The delays of the probes that have run since they were last taken.
#[derive(Default)]
pub(crate) struct Probes(Arc<Mutex<Vec<Nanos>>>);

impl Probes {
    /// How many have been sent and have not run.
    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub fn take_delays(&self) -> Vec<Nanos> {
        std::mem::take(&mut lock(&self.0))
    }

    /// With a worker parked there is no delay to measure. A probe would then only wake it, which
    /// costs the host and can hide a stall.
    pub fn send(&self, runtime: &Arc<Lease>) {
        if runtime.has_parked_worker() {
            return lock(&self.0).push(Nanos::ZERO);
        }
        if self.waiting() < MAX_WAITING {
            let (delays, sent) = (self.0.clone(), Instant::now());
            runtime.spawn(async move {
                // A task from outside waits in the global queue. One that yields waits, as any I/O
                // does, until a worker polls the driver, and then in that worker's own queue.
                let started = Instant::now();
                tokio::task::yield_now().await;
                lock(&delays).push((started - sent).max(started.elapsed()).into());
            });
        }
    }
}
