//! Takes the samples of running threads. A thread's timer raises a signal, whose handler copies the
//! registers and the stack to a free slot. The sampler's thread unwinds the copy later.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use spanscope_format::{Nanos, SpanId};

use super::seats;
use super::system::signal::{self, Expiry};
use super::system::{self, Registers};
use crate::base::brief_lock::{self, BriefLock};

/// The most that is copied of a stack, from its innermost frame on. That covers the large frames of
/// a debug build's handlers. Only the part of a stack that is in use costs time and memory.
pub(super) const MAX_COPY_BYTES: usize = 256 << 10;
/// All threads share the slots, which bounds the copies at 16 MiB. A round empties them, and a core
/// fills about one between two rounds.
const SLOT_COUNT: usize = 64;

/// The sample of a running thread, before it is unwound.
#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    pub span: Option<SpanId>,
    pub taken: Instant,
    /// How many of the timer's intervals it stands for.
    pub intervals: u64,
    pub registers: Registers,
}

#[derive(Default)]
struct Slot {
    snapshot: Option<Snapshot>,
    /// Empty while no recording samples.
    stack: Vec<u8>,
    copied: usize,
}

/// The handler only ever tries these locks, so it never waits.
static SLOTS: [BriefLock<Slot>; SLOT_COUNT] =
    [const { BriefLock::new(Slot { snapshot: None, stack: Vec::new(), copied: 0 }) }; SLOT_COUNT];
/// As [`check_safety`] last found.
static IS_SAFE: AtomicBool = AtomicBool::new(false);
static HAS_SIGNAL: AtomicBool = AtomicBool::new(false);

/// Makes the slots and installs the handler, if that is harmless.
pub(super) fn start(interval: Nanos) {
    for slot in &SLOTS {
        let stack = vec![0; MAX_COPY_BYTES];
        *slot.lock() = Slot { stack, ..Slot::default() };
    }
    check_safety();
    keep_signal(interval);
}

/// Finds out whether the signal is harmless, with this kernel and the host's present handlers.
pub(super) fn check_safety() {
    IS_SAFE.store(signal::spares_system_calls() && !signal::would_crowd_a_handler(), Relaxed);
}

/// Checks that the signal is ours, and says so. While the host has it, there are no timers.
pub(super) fn keep_signal(interval: Nanos) -> bool {
    let has_signal = IS_SAFE.load(Relaxed) && signal::claim(take_snapshot);
    if HAS_SIGNAL.swap(has_signal, Relaxed) != has_signal {
        seats::allow_timers(has_signal.then_some(interval));
    }
    has_signal
}

/// Takes back the signal from a thread that has blocked it, before that thread can wait for it.
/// This discards it for all threads, and a timer goes on only once its signal has been taken. So
/// all timers are deleted, and the next round begins afresh.
pub(super) fn give_up_signal() {
    seats::allow_timers(None);
    HAS_SIGNAL.store(false, Relaxed);
    signal::release();
}

/// Deletes all timers, removes the handler and frees the slots.
pub(super) fn stop() {
    give_up_signal();
    SLOTS.iter().for_each(|slot| *slot.lock() = Slot::default());
}

/// # Safety
///
/// As for [`brief_lock::release_after_fork`].
#[allow(unsafe_code)]
pub(super) unsafe fn note_fork() {
    HAS_SIGNAL.store(false, Relaxed);
    signal::release();
    // SAFETY: the caller vouches for it.
    SLOTS.iter().for_each(|slot| unsafe { brief_lock::release_after_fork(slot) });
}

/// Runs in the signal handler. It uses no thread-local, since the first use of one may allocate.
fn take_snapshot(expiry: &Expiry) {
    let Some(seat) = seats::all().get(expiry.tag as usize) else { return };
    if !expiry.has_signal_stack {
        // The handler is on the thread's own stack, which might be too full for it next time.
        return seat.shun_signal();
    }
    for slot in &SLOTS {
        if let Some(mut slot) = slot.try_lock()
            && slot.snapshot.is_none()
        {
            let (intervals, registers) = (seat.take_missed() + expiry.intervals, expiry.registers);
            let (span, taken) = (seat.span(), Instant::now());
            slot.copied =
                system::copy_stack(registers.stack, system::stack_ceiling(), &mut slot.stack);
            slot.snapshot = Some(Snapshot { span, taken, intervals, registers });
            return;
        }
    }
    seat.add_missed(expiry.intervals);
}

/// Empties the slots, and gives `visit` each snapshot with its copy of the stack.
pub(super) fn drain(mut visit: impl FnMut(Snapshot, &[u8])) {
    for mut slot in SLOTS.iter().filter_map(BriefLock::try_lock) {
        if let Some(snapshot) = slot.snapshot.take() {
            visit(snapshot, &slot.stack[..slot.copied]);
        }
    }
}
