//! Measures how long a ready task waits for a worker. It spawns a small task, the probe, which
//! times its own wait.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use spanscope_format::Nanos;

use super::lease::Lease;
use crate::base::fork::lock;

/// The most probes that may wait at once, which bounds what a stuck runtime piles up.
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

    /// Sends a probe, unless a worker is idle. Then there is no delay to measure, and a probe would
    /// only wake that worker, which costs the host time and can hide a stall.
    pub fn send(&self, runtime: &Arc<Lease>) {
        if runtime.has_parked_worker() {
            return lock(&self.0).push(Nanos::ZERO);
        }
        if self.waiting() < MAX_WAITING {
            let (delays, sent) = (self.0.clone(), Instant::now());
            runtime.spawn(async move {
                // Two waits are timed. A task from outside waits in the global queue. A task that
                // yields waits as I/O does: until a worker polls for events, and then in that
                // worker's own queue.
                let started = Instant::now();
                tokio::task::yield_now().await;
                lock(&delays).push((started - sent).max(started.elapsed()).into());
            });
        }
    }
}
