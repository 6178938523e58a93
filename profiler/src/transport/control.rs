//! The state of a recording, and the way the host asks the writer to flush or finish and waits for
//! it.
//!
//! Nothing here uses a thread-local that has a destructor, because the last flush runs at exit,
//! after the main thread's have been destroyed.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::base::{fork, lock};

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

const RECORDING: u8 = 0;
const STOPPED: u8 = 1;
/// The process was forked from one that was recording, and has had nothing to record yet.
const INHERITED: u8 = 2;

#[derive(Default)]
pub(crate) struct Control {
    state: AtomicU8,
    /// A forked child replaces the mailbox, because the parent's writer may have been holding its
    /// lock.
    mailbox: Mutex<Arc<Mailbox>>,
}

#[derive(Default)]
struct Mailbox {
    orders: Mutex<Orders>,
    for_writer: Condvar,
    for_host: Condvar,
}

impl Control {
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.state.load(Acquire) == RECORDING
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.state.load(Acquire) == INHERITED
    }

    /// Ends the writer's sleep. This does not take the lock of the orders, so that the host never
    /// waits. A missed wake-up costs only the rest of that sleep.
    #[cold]
    pub fn wake_writer(&self) {
        if self.is_recording() {
            self.mailbox().for_writer.notify_one();
        }
    }

    /// Waits until the writer has written all that was recorded so far.
    pub fn flush(&self) {
        self.order(false);
    }

    /// Waits until the writer has ended the capture.
    pub fn finish(&self) {
        self.change_state(INHERITED, STOPPED);
        self.order(true);
    }

    fn order(&self, finish: bool) {
        if !self.is_recording() {
            return;
        }
        let mailbox = self.mailbox();
        let mut orders = lock(&mailbox.orders);
        orders.finish |= finish;
        orders.flushes_asked += 1;
        let ticket = orders.flushes_asked;
        mailbox.for_writer.notify_one();
        let is_pending =
            |orders: &mut Orders| self.is_recording() && (finish || orders.flushes_done < ticket);
        drop(mailbox.for_host.wait_timeout_while(orders, PATIENCE, is_pending));
    }

    /// Sleeps until `nap` is over or the writer is wanted.
    pub fn wait_for_orders(&self, nap: Duration) -> Orders {
        let mailbox = self.mailbox();
        let orders = lock(&mailbox.orders);
        if orders.wants_flush() || nap.is_zero() {
            return *orders;
        }
        *mailbox.for_writer.wait_timeout(orders, nap).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Tells the host's threads that the flushes in these orders are done.
    pub fn confirm(&self, carried_out: Orders) {
        let mailbox = self.mailbox();
        lock(&mailbox.orders).flushes_done = carried_out.flushes_asked;
        mailbox.for_host.notify_all();
    }

    /// Marks the recording as over, and releases the threads that wait for the writer.
    pub fn stop(&self) {
        if self.state.swap(STOPPED, Release) == RECORDING {
            let mailbox = self.mailbox();
            // Taking the lock ensures that a thread which saw the old state is waiting by now, so
            // that it cannot miss the notification.
            let _orders = lock(&mailbox.orders);
            mailbox.for_host.notify_all();
        }
    }

    pub fn note_fork(&self) {
        self.change_state(RECORDING, INHERITED);
    }

    /// Makes a forked child record.
    pub fn restart(&self) {
        std::mem::forget(std::mem::take(&mut *fork::lock(&self.mailbox)));
        self.state.store(RECORDING, Release);
    }

    fn change_state(&self, from: u8, to: u8) {
        let _ = self.state.compare_exchange(from, to, Release, Relaxed);
    }

    fn mailbox(&self) -> Arc<Mailbox> {
        fork::lock(&self.mailbox).clone()
    }
}
