//! The thread sampler on Linux. It has a thread of its own, which works in rounds.
//!
//! | Time | Comes from | Module |
//! |---|---|---|
//! | running | a timer on the thread's CPU clock, whose signal copies the stack | `running` |
//! | blocked | the thread's `syscall` file, and a copy of its stack from outside | `watch` |
//! | waiting for a core | the thread's `schedstat` file | `watch` |
//!
//! All calls into the system that need `unsafe` are in `system`.

mod cpu;
mod pacing;
mod rounds;
mod running;
mod seats;
mod system;
mod task;
mod unwind;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use spanscope_format::{CpuSample, Nanos, Record};

use self::cpu::CpuReader;
use self::pacing::Pacing;
use self::rounds::Rounds;
pub(crate) use self::seats::publish_span;
use crate::base::clock::Clock;
use crate::base::signals::spawn_thread;
use crate::samplers::profile::Profile;

const CPU_INTERVAL: Nanos = Nanos::millis(200);
/// How long the end of a recording waits for the last samples.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// A process has one handler for a signal, so only one recording at a time samples its threads.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The writer's connection to the sampler's thread, which ends when this is dropped.
pub(crate) struct ThreadSampler {
    keep_going: Option<Sender<()>>,
    readings: Receiver<CpuSample>,
}

impl ThreadSampler {
    /// Starts to sample into the profile that `parts` finds in `owner`, unless sampling is off.
    pub fn start<T: Send + Sync + 'static>(
        owner: Arc<T>,
        parts: fn(&T) -> (&Profile, &Clock),
    ) -> Self {
        let ((keep_going, orders), (send_reading, readings)) = (channel(), channel());
        if let Some(interval) = parts(&owner).0.interval {
            // The turn is taken here, so that the host's very first span is sampled.
            let turn = Turn::take(interval);
            let _ = spawn_thread("spanscope-threads", move || {
                let (profile, clock) = parts(&owner);
                serve(turn, interval, profile, clock, &orders, &send_reading);
                // The owner may hold descriptors of the host's, which this thread cannot close.
                // The writer normally outlives this thread, and drops it.
                std::mem::forget(Arc::into_inner(owner));
            });
        }
        Self { keep_going: Some(keep_going), readings }
    }

    /// Moves the new readings of the cores to `records`. With `is_last`, it first ends the
    /// sampling, and waits until the last samples are in the profile.
    pub fn collect(&mut self, records: &mut Vec<Record<'static>>, is_last: bool) {
        if is_last {
            self.keep_going = None;
            let rest = std::iter::from_fn(|| self.readings.recv_timeout(LAST_WAIT).ok());
            records.extend(rest.map(Record::Cpu));
        }
        records.extend(self.readings.try_iter().map(Record::Cpu));
    }
}

/// The right to sample this process's threads. However it ends, no timer or handler is left.
struct Turn(());

impl Turn {
    fn take(interval: Nanos) -> Option<Self> {
        (!IS_TAKEN.swap(true, SeqCst)).then(|| {
            running::start(interval);
            Self(())
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        running::stop();
        IS_TAKEN.store(false, SeqCst);
    }
}

/// The loop of the sampler's thread.
fn serve(
    mut turn: Option<Turn>,
    interval: Nanos,
    profile: &Profile,
    clock: &Clock,
    orders: &Receiver<()>,
    readings: &Sender<CpuSample>,
) {
    let may_keep_files = system::leave_descriptor_table();
    let (cpu, mut rounds) = (CpuReader::new(), None);
    let (mut next_reading, mut is_last) = (Nanos::ZERO, false);
    let (mut pacing, mut cores) = (Pacing::default(), 1.0);
    loop {
        turn = turn.or_else(|| Turn::take(interval));
        let waited = turn.as_ref().map_or(Nanos::ZERO, |_| {
            let begin = || Rounds::new(profile, clock, interval, may_keep_files);
            rounds.get_or_insert_with(begin).run(is_last)
        });
        let now = clock.now();
        if now >= next_reading || is_last {
            next_reading = now + CPU_INTERVAL;
            if let Some(reading) = cpu.read(now, waited) {
                cores = reading.cores;
                let _ = readings.send(reading);
            }
        }
        if is_last {
            return;
        }
        let used = system::thread_cpu_time(system::this_thread()).unwrap_or_default();
        let stretch = pacing.stretch(used, cores);
        // Pauses of random length keep the rounds from falling into step with the host's timers.
        let pause = Duration::from_nanos(interval.scaled(stretch * (0.5 + fastrand::f64())).0);
        is_last = orders.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
    }
}

/// Forgets the parent's threads and timers in a forked child, and gives the signal back.
///
/// # Safety
///
/// The process must have one thread, which is inside `fork`.
#[allow(unsafe_code)]
pub(crate) unsafe fn note_fork() {
    seats::note_fork();
    if IS_TAKEN.swap(false, SeqCst) {
        // SAFETY: the caller vouches for it.
        unsafe { running::note_fork() };
    }
}
