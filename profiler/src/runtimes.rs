//! Finds tokio runtimes from the threads that work in them, and samples them. Services build their
//! runtime after their subscriber, and some have one per worker.

use std::sync::Mutex;

use foldhash::HashMap;
use spanscope_format::{Nanos, Record, RuntimeSample};
use tokio::runtime::{Handle, Id};
use tokio_metrics::{RuntimeIntervals, RuntimeMonitor};

use crate::probe::Probes;
use crate::{lock, thread};

const CHECK_INTERVAL: Nanos = Nanos::millis(100);
/// A monitor keeps a runtime's file descriptors open, so one that looks shut down is let go.
const FORGET_AFTER: Nanos = Nanos::millis(1_000);
const MAX_RUNTIMES: usize = 128;

/// The runtimes that threads have met since the writer last looked.
#[derive(Default)]
pub(crate) struct Runtimes(Mutex<Vec<Handle>>);

impl Runtimes {
    #[inline]
    pub fn discover(&self, now: Nanos) {
        if thread::runtime_check_is_due(now, CHECK_INTERVAL) {
            self.note_current();
        }
    }

    #[cold]
    fn note_current(&self) {
        let Ok(current) = Handle::try_current() else { return };
        let mut met = lock(&self.0);
        if met.len() < MAX_RUNTIMES && met.iter().all(|known| known.id() != current.id()) {
            met.push(current);
        }
    }
}

struct Watched {
    id: Id,
    number: u32,
    last_alive: Nanos,
    intervals: RuntimeIntervals,
    handle: Handle,
    probes: Probes,
}

/// The writer's side.
#[derive(Default)]
pub(crate) struct Sampler {
    watched: Vec<Watched>,
    /// One that was let go, and is met again, keeps its number.
    numbers: HashMap<Id, u32>,
    found: u32,
}

impl Sampler {
    pub fn sample(&mut self, runtimes: &Runtimes, now: Nanos, samples: &mut Vec<Record<'static>>) {
        let met = std::mem::take(&mut *lock(&runtimes.0));
        met.iter().for_each(|handle| self.watch(handle, now));
        self.watched.retain_mut(|runtime| {
            let Some(metrics) = runtime.intervals.next() else { return false };
            let own_tasks = runtime.probes.waiting();
            let tasks = metrics.live_tasks_count.saturating_sub(own_tasks) as u64;
            if tasks > 0 {
                runtime.last_alive = now;
            }
            samples.push(Record::Runtime(RuntimeSample {
                runtime: runtime.number,
                at: now,
                interval: metrics.elapsed.into(),
                busy: metrics.total_busy_duration.into(),
                workers: metrics.workers_count as u32,
                tasks,
                queue_depth: metrics.global_queue_depth.saturating_sub(own_tasks) as u64,
                delays: runtime.probes.take_delays(),
            }));
            #[cfg(tokio_unstable)]
            for (queue, depth) in [
                ("local queues", metrics.total_local_queue_depth),
                ("blocking pool", metrics.blocking_queue_depth),
            ] {
                let (name, value) =
                    (format!("tokio runtime {}, {queue}", runtime.number), depth as u64);
                samples.push(Record::Gauge(spanscope_format::GaugeSample {
                    name,
                    at: now,
                    value,
                    capacity: None,
                }));
            }
            // The tasks of a `LocalSet`, as in actix, are not counted. A runtime with no sign of life may be
            // between two calls of `block_on`, and is not keeping anyone waiting.
            if now - runtime.last_alive <= CHECK_INTERVAL * 2 {
                runtime.probes.send(&runtime.handle);
            }
            now - runtime.last_alive < FORGET_AFTER
        });
    }

    fn watch(&mut self, handle: &Handle, now: Nanos) {
        if let Some(known) = self.watched.iter_mut().find(|known| known.id == handle.id()) {
            known.last_alive = now;
        } else if self.watched.len() < MAX_RUNTIMES {
            if self.numbers.len() > MAX_RUNTIMES * 8 {
                self.numbers.clear();
            }
            let number = *self.numbers.entry(handle.id()).or_insert_with(|| {
                self.found += 1;
                self.found
            });
            let intervals = RuntimeMonitor::new(handle).intervals();
            let id = handle.id();
            self.watched.push(Watched {
                id,
                number,
                last_alive: now,
                intervals,
                handle: handle.clone(),
                probes: Probes::default(),
            });
        }
    }
}
