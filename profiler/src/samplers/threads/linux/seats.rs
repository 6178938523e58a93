//! What a thread shares with the sampler and the signal handler: its seat, and its timer.
//!
//! A thread takes a seat when it first enters a span, and leaves it when it ends. The sampler seats
//! the other threads as it finds them. Seats are static, so that none can vanish under a reader.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::time::Instant;

use foldhash::quality::FixedState;
use spanscope_format::{Nanos, SpanId};

use super::system::signal::{self, Timer};
use super::system::{self, Tid};
use crate::base::fork::lock;

/// Threads beyond this number are not sampled.
pub(super) const MAX_THREADS: usize = 4_096;
/// Each timer counts against the user's limit on queued signals, which the host may need.
const MAX_TIMERS: usize = 1_024;

/// Each seat has a cache line of its own, because its thread writes to it at every entry and exit.
#[repr(align(64))]
pub(super) struct Seat {
    /// 0 while the seat is free.
    thread: AtomicI32,
    /// The innermost span that the thread is in, or 0.
    span: AtomicU64,
    /// See [`system::stack_ceiling`]. 0 until the thread has entered a span.
    ceiling: AtomicU64,
    /// The intervals whose samples found no free slot. The next sample stands for them too.
    missed: AtomicU64,
    has_timer: AtomicBool,
    /// The signal could harm this thread, so it gets no timer again.
    shuns_signal: AtomicBool,
}

static SEATS: [Seat; MAX_THREADS] = [const { Seat::free() }; MAX_THREADS];
/// No seat from this index on has been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static ROLL: Mutex<Roll> = Mutex::new(Roll::EMPTY);
/// The process was forked while the roll was locked, so it can never be locked here.
static IS_ROLL_LOST: AtomicBool = AtomicBool::new(false);

/// Who has which seat. Seats change hands, and timers come and go, only under its lock.
struct Roll {
    seats: BTreeMap<Tid, usize>,
    vacated: Vec<usize>,
    timers: BTreeMap<Tid, Timer>,
    /// The interval of new timers. `None` while there must be none.
    interval: Option<Nanos>,
}

#[derive(Clone, Copy)]
enum Status {
    New,
    Seated(&'static Seat),
    /// The thread is ending, or found no seat.
    Standing,
}

/// Vacates the seat of its thread when that ends.
struct Leaver;

thread_local! {
    static STATUS: Cell<Status> = const { Cell::new(Status::New) };
    static LEAVER: Leaver = const { Leaver };
}

/// Says which span this thread is in from now on.
#[inline(always)]
pub(crate) fn publish_span(span: Option<SpanId>) {
    let span = span.map_or(0, |id| id.0.get());
    match STATUS.get() {
        Status::Seated(seat) => seat.span.store(span, Relaxed),
        Status::New => sit_down(span),
        Status::Standing => {}
    }
}

#[cold]
fn sit_down(span: u64) {
    STATUS.set(Status::Standing);
    if LEAVER.try_with(|_| ()).is_err() {
        return;
    }
    let thread = system::this_thread();
    let (is_blocked, has_stack) = (signal::is_blocked_here(), signal::has_signal_stack_here());
    with_roll(|roll| {
        let seat = roll.seat(thread)?;
        seat.span.store(span, Relaxed);
        seat.ceiling.store(system::stack_ceiling(), Relaxed);
        seat.shuns_signal.fetch_or(!has_stack, Relaxed);
        STATUS.set(Status::Seated(seat));
        // A thread that serves one request may be gone before the sampler's next round.
        roll.set_timer(thread, !is_blocked)
    });
}

impl Drop for Leaver {
    fn drop(&mut self) {
        if let Status::Seated(seat) = STATUS.replace(Status::Standing) {
            seat.thread().into_iter().for_each(vacate);
        }
    }
}

impl Seat {
    const fn free() -> Self {
        Self {
            thread: AtomicI32::new(0),
            span: AtomicU64::new(0),
            ceiling: AtomicU64::new(0),
            missed: AtomicU64::new(0),
            has_timer: AtomicBool::new(false),
            shuns_signal: AtomicBool::new(false),
        }
    }

    fn clear(&self) {
        self.thread.store(0, Relaxed);
        self.span.store(0, Relaxed);
        self.ceiling.store(0, Relaxed);
        self.missed.store(0, Relaxed);
        self.has_timer.store(false, Relaxed);
        self.shuns_signal.store(false, Relaxed);
    }

    pub fn thread(&self) -> Option<Tid> {
        Some(self.thread.load(Relaxed)).filter(|thread| *thread != 0)
    }

    pub fn span(&self) -> Option<SpanId> {
        NonZeroU64::new(self.span.load(Relaxed)).map(SpanId)
    }

    pub fn ceiling(&self) -> u64 {
        self.ceiling.load(Relaxed)
    }

    pub fn add_missed(&self, intervals: u64) {
        self.missed.fetch_add(intervals, Relaxed);
    }

    pub fn take_missed(&self) -> u64 {
        self.missed.swap(0, Relaxed)
    }

    pub fn has_timer(&self) -> bool {
        self.has_timer.load(Relaxed)
    }

    pub fn shuns_signal(&self) -> bool {
        self.shuns_signal.load(Relaxed)
    }

    pub fn shun_signal(&self) {
        self.shuns_signal.store(true, Relaxed);
    }
}

impl Roll {
    const EMPTY: Self = Self {
        seats: BTreeMap::new(),
        vacated: Vec::new(),
        timers: BTreeMap::new(),
        interval: None,
    };

    /// Finds a thread's seat, or gives it one.
    fn seat(&mut self, thread: Tid) -> Option<&'static Seat> {
        if let Some(index) = self.seats.get(&thread) {
            return Some(&SEATS[*index]);
        }
        let unused = || (USED.load(Relaxed) < MAX_THREADS).then(|| USED.fetch_add(1, Relaxed));
        let index = self.vacated.pop().or_else(unused)?;
        self.seats.insert(thread, index);
        SEATS[index].clear();
        SEATS[index].thread.store(thread, Relaxed);
        Some(&SEATS[index])
    }

    fn set_timer(&mut self, thread: Tid, is_wanted: bool) -> Option<()> {
        let index = *self.seats.get(&thread)?;
        let seat = &SEATS[index];
        if !is_wanted || seat.shuns_signal() {
            self.timers.remove(&thread);
            seat.has_timer.store(false, Relaxed);
        } else if !seat.has_timer() && self.timers.len() < MAX_TIMERS {
            let interval = self.interval?;
            let first = first_expiry(interval);
            self.timers.insert(thread, Timer::start(thread, index as u32, first, interval)?);
            seat.has_timer.store(true, Relaxed);
        }
        Some(())
    }
}

/// A random first expiry gives a thread that runs for less than an interval the right chance of a
/// sample. It is early by half a tick, because the kernel never notices one after the last tick.
fn first_expiry(interval: Nanos) -> Nanos {
    // This thread's `fastrand` belongs to the host, which may have seeded it.
    let random = Nanos(FixedState::default().hash_one(Instant::now()) % interval.0);
    (random - system::tick() / 2).max(Nanos(1))
}

fn with_roll<T>(action: impl FnOnce(&mut Roll) -> T) -> Option<T> {
    (!IS_ROLL_LOST.load(Relaxed)).then(|| action(&mut lock(&ROLL)))
}

/// All seats that have been used. A timer's tag is the index of its thread's.
pub(super) fn all() -> &'static [Seat] {
    &SEATS[..USED.load(Relaxed).min(MAX_THREADS)]
}

/// Gives a seat to each of these threads that has none.
pub(super) fn seat_all(threads: &[Tid]) {
    with_roll(|roll| threads.iter().for_each(|thread| _ = roll.seat(*thread)));
}

/// Frees the seat of a thread that has ended, and deletes its timer.
pub(super) fn vacate(thread: Tid) {
    with_roll(|roll| {
        roll.timers.remove(&thread);
        if let Some(index) = roll.seats.remove(&thread) {
            SEATS[index].clear();
            roll.vacated.push(index);
        }
    });
}

/// Starts or deletes a thread's timer. None is started where that is not allowed.
pub(super) fn set_timer(thread: Tid, is_wanted: bool) {
    with_roll(|roll| roll.set_timer(thread, is_wanted));
}

/// Allows timers with this interval. `None` deletes them all, and allows no new ones.
pub(super) fn allow_timers(interval: Option<Nanos>) {
    with_roll(|roll| {
        roll.interval = interval;
        if interval.is_none() {
            roll.timers.clear();
            all().iter().for_each(|seat| seat.has_timer.store(false, Relaxed));
        }
    });
}

/// Empties all seats in a forked child, which has neither the parent's threads nor its timers.
pub(super) fn note_fork() {
    match ROLL.try_lock() {
        Ok(mut roll) => std::mem::forget(std::mem::replace(&mut *roll, Roll::EMPTY)),
        Err(_) => IS_ROLL_LOST.store(true, Relaxed),
    }
    USED.store(0, Relaxed);
    STATUS.set(Status::New);
}
