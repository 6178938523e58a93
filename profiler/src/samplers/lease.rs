//! A hold on a tokio runtime that ends when the runtime shuts down.
//!
//! Sampling needs a `Handle`, but a `Handle` keeps its runtime's descriptors open, and tokio has no
//! weak one. A runtime that shuts down drops its tasks, though. So each task that the profiler
//! spawns gives the `Handle` up if it is dropped unfinished.

use std::sync::{Arc, Mutex, Weak};

use tokio::runtime::{Handle, Id};
use tokio::sync::oneshot;
use tokio_metrics::{RuntimeIntervals, RuntimeMetrics, RuntimeMonitor};

use crate::base::fork::lock;

pub(crate) struct Lease {
    pub id: Id,
    held: Mutex<Option<Held>>,
}

/// All that keeps the runtime's descriptors open.
struct Held {
    handle: Handle,
    intervals: RuntimeIntervals,
    /// The lookout task waits until this is dropped.
    lookout: Option<oneshot::Sender<()>>,
}

impl Lease {
    pub fn new(handle: Handle) -> Arc<Self> {
        let (id, intervals) = (handle.id(), RuntimeMonitor::new(&handle).intervals());
        Arc::new(Self { id, held: Mutex::new(Some(Held { handle, intervals, lookout: None })) })
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.held).is_none()
    }

    /// Spawns a task that does nothing, so that a shutdown ends the lease before it returns.
    pub fn post_lookout(self: &Arc<Self>) {
        let (lookout, dismissal) = oneshot::channel();
        self.with(|held| held.lookout = Some(lookout));
        self.spawn(async { drop(dismissal.await) });
    }

    pub fn dismiss_lookout(&self) {
        // Dropping the sender wakes the lookout task, so it is dropped outside the lock.
        drop(self.with(|held| held.lookout.take()));
    }

    /// How many of the runtime's live tasks are the profiler's. Each holds one weak reference.
    pub fn own_tasks(self: &Arc<Self>) -> usize {
        Arc::weak_count(self)
    }

    /// What has happened since the last reading, unless the lease has ended.
    pub fn read(&self) -> Option<RuntimeMetrics> {
        self.with(|held| held.intervals.next())?
    }

    /// Whether some worker is idle. tokio counts parks and unparks together, so odd means parked.
    pub fn has_parked_worker(&self) -> bool {
        let metrics = self.with(|held| held.handle.metrics());
        metrics.is_some_and(|metrics| {
            (0..metrics.num_workers()).any(|at| metrics.worker_park_unpark_count(at) % 2 == 1)
        })
    }

    /// Spawns a task that ends the lease if the runtime drops it unfinished.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        // A runtime that has shut down drops the task on the spot, so the lock must be free.
        let Some(handle) = self.with(|held| held.handle.clone()) else { return };
        let ender = EndWhenDropped(Arc::downgrade(self));
        drop(handle.spawn(async move {
            task.await;
            ender.disarm();
        }));
    }

    fn with<T>(&self, action: impl FnOnce(&mut Held) -> T) -> Option<T> {
        lock(&self.held).as_mut().map(action)
    }
}

struct EndWhenDropped(Weak<Lease>);

impl EndWhenDropped {
    fn disarm(mut self) {
        self.0 = Weak::new();
    }
}

impl Drop for EndWhenDropped {
    fn drop(&mut self) {
        let held = self.0.upgrade().and_then(|lease| lock(&lease.held).take());
        drop(held);
    }
}
