//! Finds tokio runtimes, and samples their load and queues.
//!
//! A runtime is found when one of its threads enters a span. It cannot be found at start-up,
//! because services build their runtime after their subscriber, and some have one per worker.

use std::mem;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use spanscope_format::{Nanos, Record, RuntimeSample};
use tokio::runtime::{Handle, Id};

use super::lease::Lease;
use super::probe::Probes;
use crate::base::fork::lock;
use crate::base::thread;

/// How often each thread looks up the runtime that it is in.
const CHECK_INTERVAL: Nanos = Nanos::millis(100);
/// A runtime that shows no sign of life for this long is not sampled until it is met again.
const FORGET_AFTER: Nanos = Nanos::millis(1_000);
/// How long a runtime keeps its lookout, the idle task that notices a shutdown at once. That
/// matters for short-lived runtimes, which can come by the thousand. For an older one the next
/// sample is soon enough, and the lookout would falsify the host's own count of its tasks.
const LOOKOUT_TIME: Nanos = Nanos::millis(1_000);
const MAX_RUNTIMES: usize = 128;

/// The runtimes that are sampled.
#[derive(Default)]
pub(crate) struct Runtimes(Mutex<Known>);

#[derive(Default)]
struct Known {
    is_sampled: bool,
    watched: Vec<Watched>,
}

#[derive(Clone)]
struct Watched {
    lease: Arc<Lease>,
    first_met: Nanos,
    last_alive: Nanos,
    probes: Arc<Probes>,
}

impl Runtimes {
    /// Notes the runtime that this thread works in, now and then.
    #[inline]
    pub fn discover(&self, now: Nanos) {
        if thread::runtime_check_is_due(now, CHECK_INTERVAL) {
            self.note_current(now);
        }
    }

    #[cold]
    fn note_current(&self, now: Nanos) {
        let Ok(current) = Handle::try_current() else { return };
        let mut known = lock(&self.0);
        if let Some(runtime) = known.watched.iter_mut().find(|it| it.lease.id == current.id()) {
            runtime.last_alive = now;
            return;
        }
        known.watched.retain(|runtime| !runtime.lease.has_ended());
        if known.is_sampled && known.watched.len() < MAX_RUNTIMES {
            let (lease, probes) = (Lease::new(current), Arc::default());
            let runtime = Watched { lease: lease.clone(), first_met: now, last_alive: now, probes };
            known.watched.push(runtime);
            // Spawning runs the host's task hooks, which may enter spans.
            drop(known);
            lease.post_lookout();
        }
    }

    /// Runtimes are held only from now until [`Self::stop`], while a writer samples them.
    pub fn start(&self) {
        let inherited =
            mem::replace(&mut *lock(&self.0), Known { is_sampled: true, watched: vec![] });
        // In a forked child the old leases are the parent's, and must not be dropped. That would
        // wake a task, which could wait for ever on a lock that a vanished thread held.
        mem::forget(inherited);
    }

    pub fn stop(&self) {
        let known = mem::take(&mut *lock(&self.0));
        drop(known);
    }

    /// The runtimes that are still worth sampling. The others are let go.
    fn living(&self, now: Nanos) -> Vec<Watched> {
        let is_living = |runtime: &Watched| {
            now - runtime.last_alive < FORGET_AFTER && !runtime.lease.has_ended()
        };
        let mut known = lock(&self.0);
        known.watched.retain(is_living);
        known.watched.clone()
    }

    fn note_alive(&self, id: Id, now: Nanos) {
        if let Some(runtime) = lock(&self.0).watched.iter_mut().find(|it| it.lease.id == id) {
            runtime.last_alive = now;
        }
    }
}

/// Takes the samples, on the writer's thread.
#[derive(Default)]
pub(crate) struct Sampler {
    /// Each runtime's number in the capture. One that is let go and found again keeps its number.
    numbers: HashMap<Id, u32>,
    found: u32,
}

impl Sampler {
    pub fn sample(&mut self, runtimes: &Runtimes, now: Nanos, samples: &mut Vec<Record<'static>>) {
        let living = runtimes.living(now);
        if self.numbers.len() > MAX_RUNTIMES * 8 {
            self.numbers.retain(|id, _| living.iter().any(|runtime| runtime.lease.id == *id));
        }
        for Watched { lease, first_met, last_alive, probes } in living {
            let own_tasks = lease.own_tasks();
            let Some(metrics) = lease.read() else { continue };
            let number = self.number(lease.id);
            let tasks = metrics.live_tasks_count.saturating_sub(own_tasks) as u64;
            if tasks > 0 {
                runtimes.note_alive(lease.id, now);
            }
            samples.push(Record::Runtime(RuntimeSample {
                runtime: number,
                at: now,
                interval: metrics.elapsed.into(),
                busy: metrics.total_busy_duration.into(),
                workers: metrics.workers_count as u32,
                tasks,
                queue_depth: metrics.global_queue_depth.saturating_sub(probes.waiting()) as u64,
                delays: probes.take_delays(),
            }));
            #[cfg(tokio_unstable)]
            for (queue, depth) in [
                ("local queues", metrics.total_local_queue_depth),
                ("blocking pool", metrics.blocking_queue_depth),
            ] {
                let (name, value) = (format!("tokio runtime {}, {queue}", number), depth as u64);
                samples.push(Record::Gauge(spanscope_format::GaugeSample {
                    name,
                    at: now,
                    value,
                    capacity: None,
                }));
            }
            if now - first_met > LOOKOUT_TIME {
                lease.dismiss_lookout();
            }
            // tokio does not count the tasks of a `LocalSet`, as in actix, so a recent span also
            // counts as a sign of life. Without either, the runtime may be between two calls of
            // `block_on`, and a probe would measure a wait that nobody has.
            if tasks > 0 || now - last_alive <= CHECK_INTERVAL * 2 {
                probes.send(&lease);
            } else if own_tasks == 0 && !lease.has_parked_worker() {
                // The runtime may have shut down. If so, it drops this task, which ends the lease.
                lease.spawn(async {});
            }
        }
    }

    fn number(&mut self, runtime: Id) -> u32 {
        *self.numbers.entry(runtime).or_insert_with(|| {
            self.found += 1;
            self.found
        })
    }
}
