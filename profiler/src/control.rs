//! How the host and the writer thread signal each other. It uses no thread-locals, because the
//! last flush runs after those of the main thread are gone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;

/// How long a flush waits for a disk that does not answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// What has been asked of the writer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Orders {
    flushes_asked: u64,
    flushes_done: u64,
    pub finish: bool,
}

impl Orders {
    pub fn wants_flush(&self) -> bool {
        self.flushes_asked > self.flushes_done
    }
}

#[derive(Default)]
pub(crate) struct Control {
    orders: Mutex<Orders>,
    for_writer: Condvar,
    for_host: Condvar,
    stopped: AtomicBool,
}

impl Control {
    #[inline]
    pub fn is_recording(&self) -> bool {
        !self.stopped.load(Relaxed)
    }

    /// A wake-up that is missed costs only the rest of the writer's nap, so this takes no lock.
    pub fn wake_writer(&self) {
        self.for_writer.notify_one();
    }

    pub fn flush(&self) {
        self.order(false);
    }

    pub fn finish(&self) {
        self.order(true);
    }

    fn order(&self, finish: bool) {
        let mut orders = lock(&self.orders);
        orders.finish |= finish;
        orders.flushes_asked += 1;
        let ticket = orders.flushes_asked;
        self.for_writer.notify_one();
        let is_pending =
            |orders: &mut Orders| self.is_recording() && (finish || orders.flushes_done < ticket);
        drop(self.for_host.wait_timeout_while(orders, PATIENCE, is_pending));
    }

    /// Sleeps until `nap` is over or the writer is wanted.
    pub fn wait_for_orders(&self, nap: Duration) -> Orders {
        let orders = lock(&self.orders);
        if orders.wants_flush() || nap.is_zero() {
            return *orders;
        }
        *self.for_writer.wait_timeout(orders, nap).unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn confirm(&self, carried_out: Orders) {
        lock(&self.orders).flushes_done = carried_out.flushes_asked;
        self.for_host.notify_all();
    }

    pub fn stop(&self) {
        let _orders = lock(&self.orders);
        self.stopped.store(true, Relaxed);
        self.for_host.notify_all();
    }
}
