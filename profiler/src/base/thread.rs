//! What the profiler keeps for each thread: its number, and its supply of span ids. None of it has
//! a destructor, so it still works when spans are made in the destructors of other thread-locals.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use spanscope_format::{Nanos, Runner, SpanId};

/// Threads take ids in blocks, so that they seldom touch the shared counter.
const ID_BLOCK: u64 = 1024;

static THREADS: AtomicU32 = AtomicU32::new(0);
static ID_BLOCKS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static NUMBER: Cell<u32> = const { Cell::new(0) };
    static LAST_ID: Cell<u64> = const { Cell::new(0) };
    static LAST_RUNTIME_CHECK: Cell<Nanos> = const { Cell::new(Nanos(u64::MAX / 2)) };
}

/// This thread's number, counting from 1.
#[inline]
pub(crate) fn number() -> u32 {
    match NUMBER.get() {
        0 => meet(),
        number => number,
    }
}

#[cold]
fn meet() -> u32 {
    NUMBER.set(THREADS.fetch_add(1, Relaxed).wrapping_add(1));
    NUMBER.get()
}

/// The running tokio task, or else this thread.
#[inline]
pub(crate) fn runner() -> Runner {
    match tokio::task::try_id() {
        Some(task) => Runner::task(number_in(task)),
        None => Runner::thread(number()),
    }
}

/// Gives a span id that no other span of this process has had.
#[inline]
pub(crate) fn mint_span_id() -> SpanId {
    let mut last = LAST_ID.get();
    if last.is_multiple_of(ID_BLOCK) {
        last = ID_BLOCKS.fetch_add(1, Relaxed) * ID_BLOCK;
    }
    LAST_ID.set(last + 1);
    SpanId(NonZeroU64::MIN.saturating_add(last))
}

/// Whether it is time to look for this thread's tokio runtime. It is true once per `interval`.
#[inline]
pub(crate) fn runtime_check_is_due(now: Nanos, interval: Nanos) -> bool {
    let is_due = now.0.wrapping_sub(LAST_RUNTIME_CHECK.get().0) > interval.0;
    if is_due {
        LAST_RUNTIME_CHECK.set(now);
    }
    is_due
}

/// The number in a tokio task id, which tokio reveals only through `Hash` and `Display`.
#[inline]
fn number_in(id: impl Hash) -> u64 {
    struct Number(u64);

    impl Hasher for Number {
        fn finish(&self) -> u64 {
            self.0
        }

        fn write(&mut self, bytes: &[u8]) {
            bytes.iter().for_each(|byte| self.0 = self.0.rotate_left(8) ^ u64::from(*byte));
        }

        fn write_u64(&mut self, number: u64) {
            self.0 = number;
        }
    }

    let mut number = Number(0);
    id.hash(&mut number);
    number.finish()
}
