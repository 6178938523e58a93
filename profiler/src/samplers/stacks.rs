//! Finds the user's function behind a call that has no span of theirs around it.
//!
//! The host's thread only collects addresses, once for each kind of call in each kind of request.
//! `symbols` turns them into names later.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use foldhash::fast::FixedState;
use spanscope_format::{Field, Nanos, StackId};

use crate::base::fork::{self, lock};
use crate::transport::texts::FieldTexts;

/// The size of the table of kinds that have been sampled. Kinds that collide in it are sampled
/// again, as often as the rate limit allows.
const KNOWN_SLOTS: usize = 4_096;
/// A walk takes some tens of microseconds. After a burst, there is at most one per interval.
const BURST: u64 = 200;
const INTERVAL: Nanos = Nanos::millis(20);

const MAX_SHAPE_BYTES: usize = 512;

pub(crate) struct Stacks {
    /// The hashes of the kinds of call that have been sampled.
    known: Box<[AtomicU64]>,
    /// When the rate would allow the next walk if there were no burst.
    next_due: AtomicU64,
    count: AtomicU32,
    unresolved: Mutex<Vec<(StackId, Vec<usize>)>>,
}

impl Stacks {
    pub fn new() -> Self {
        Self {
            known: std::iter::repeat_with(AtomicU64::default).take(KNOWN_SLOTS).collect(),
            next_due: AtomicU64::new(0),
            count: AtomicU32::new(0),
            unresolved: Mutex::default(),
        }
    }

    /// Walks the stack, unless a call with such texts has been seen in this `context` already.
    #[inline]
    pub fn sample(&self, context: impl Hash, texts: &FieldTexts, now: Nanos) -> Option<StackId> {
        let kind = shape(context, &texts.text);
        let slot = &self.known[kind as usize % KNOWN_SLOTS];
        let due = self.next_due.load(Relaxed);
        if slot.load(Relaxed) == kind || due > (now + INTERVAL * BURST).0 {
            return None;
        }
        slot.store(kind, Relaxed);
        self.next_due.store(due.max(now.0) + INTERVAL.0, Relaxed);
        // The unwinder takes the dynamic loader's lock.
        let _no_fork = fork::postpone();
        let (id, addresses) = (StackId(self.count.fetch_add(1, Relaxed)), walk());
        lock(&self.unresolved).push((id, addresses));
        Some(id)
    }

    /// Forgets which kinds were sampled, so that a new capture gets their callers too.
    pub fn clear(&self) {
        self.known.iter().for_each(|slot| slot.store(0, Relaxed));
        self.next_due.store(0, Relaxed);
        self.take_unresolved();
    }

    pub fn take_unresolved(&self) -> Vec<(StackId, Vec<usize>)> {
        std::mem::take(&mut lock(&self.unresolved))
    }
}

/// A hash of a request's route, which tells one kind of request from another.
pub(crate) fn route_shape(texts: &FieldTexts) -> u16 {
    let route =
        texts.find(&[Field::HttpRoute, Field::HttpTarget, Field::HttpUrl, Field::RpcMethod]);
    let without_query = route.unwrap_or_default().split(|byte| *byte == b'?').next();
    shape((), without_query.unwrap_or_default()) as u16
}

/// A hash of the letters outside quotes, so that texts which differ only in values mostly agree.
fn shape(context: impl Hash, text: &[u8]) -> u64 {
    let unquoted = text[..text.len().min(MAX_SHAPE_BYTES)].split(|byte| *byte == b'\'').step_by(2);
    let letters = unquoted.flatten().filter(|byte| byte.is_ascii_alphabetic());
    let sum = letters.fold(0, |sum: u64, letter| sum.rotate_left(5) ^ u64::from(*letter));
    FixedState::default().hash_one((context, sum))
}

#[cfg(unix)]
#[allow(unsafe_code)]
#[cold]
fn walk() -> Vec<usize> {
    const MAX_FRAMES: usize = 96;
    let mut addresses = Vec::with_capacity(MAX_FRAMES);
    // SAFETY: the lock that `backtrace::trace` takes is for Windows's dbghelp; the unwinder on Unix
    // is thread-safe. With that lock, the host would wait for as long as symbols are being read.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            addresses.push(frame.ip().addr());
            addresses.len() < MAX_FRAMES
        });
    }
    addresses
}

#[cfg(not(unix))]
fn walk() -> Vec<usize> {
    Vec::new()
}
