//! The spans that have not been recorded yet, by their `tracing` id.
//!
//! The Registry's own extensions would cost an allocation per span, and the writer could not walk
//! them. This table has a lock per bucket, so two threads meet only on the same span or by chance.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use spanscope_format::SpanId;

use super::open_span::OpenSpan;
use crate::base::brief_lock::{self, BriefLock};

const BUCKET_BITS: u32 = 13;
/// With 8,192 buckets, this bounds the table at about 190,000 spans and 40 MiB.
const BUCKET_CAPACITY: usize = 24;
/// The Registry counts a slot's reuses in this many top bits of its id. Leaving them out of the
/// hash keeps a busy thread on the same few buckets, which stay in its cache. Only speed depends on
/// this.
const GENERATION_BITS: u32 = 13;

/// The most closed spans that may wait for their children. Further ones are recorded at once.
const MAX_LINGERING: usize = 50_000;

/// Refers to a span even after it has closed, when `tracing` may have given its id to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    /// The span's `tracing` id.
    pub key: u64,
    pub id: SpanId,
}

/// The key of an empty slot. No `tracing` id is 0.
const FREE: u64 = 0;

#[derive(Default)]
#[repr(C)]
struct Slot {
    key: u64,
    span: Option<OpenSpan>,
}

/// Nearly every span is alone in its bucket, and shares a cache line with the lock.
#[derive(Default)]
#[repr(C)]
struct Bucket {
    first: Slot,
    others: Vec<Slot>,
}

impl Bucket {
    #[inline(always)]
    fn find(&mut self, key: u64) -> Option<&mut Slot> {
        if self.first.key == key { Some(&mut self.first) } else { self.find_other(key) }
    }

    /// Searches the overflow slots. A search for `FREE` adds a slot if the bucket has room.
    #[cold]
    fn find_other(&mut self, key: u64) -> Option<&mut Slot> {
        let held = self.others.len();
        let at = self.others.iter().position(|slot| slot.key == key).unwrap_or(held);
        if at == held && key == FREE && held + 1 < BUCKET_CAPACITY {
            if held == self.others.capacity() {
                self.others.reserve_exact(held.clamp(1, 4));
            }
            self.others.push(Slot::default());
        }
        self.others.get_mut(at)
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Aligned(BriefLock<Bucket>);

pub(crate) struct SpanTable {
    buckets: Box<[Aligned; 1 << BUCKET_BITS]>,
    /// Spans that have closed while children still hold them. They are not recorded yet, because
    /// the analyzer takes a span's record to mean that all of its children have been recorded.
    lingering: BriefLock<HashMap<SpanId, OpenSpan>>,
    has_overflowed: AtomicBool,
}

impl SpanTable {
    pub fn new() -> Self {
        Self {
            buckets: brief_lock::boxed_array(),
            lingering: BriefLock::default(),
            has_overflowed: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> &BriefLock<Bucket> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = key.wrapping_mul(GOLDEN_RATIO >> GENERATION_BITS << GENERATION_BITS);
        &self.buckets[(hash >> (u64::BITS - BUCKET_BITS)) as usize].0
    }

    /// Adds a span, or gives false if there is no room. A closure makes it, to spare a copy.
    #[inline(always)]
    pub fn insert(&self, key: u64, span: impl FnOnce() -> OpenSpan) -> bool {
        let mut bucket = self.bucket(key).lock();
        let Some(slot) = bucket.find(FREE) else {
            self.has_overflowed.store(true, Relaxed);
            return false;
        };
        slot.key = key;
        slot.span.get_or_insert_with(span);
        true
    }

    /// Changes a span that has not closed.
    #[inline(always)]
    pub fn update<T>(&self, key: u64, change: impl FnOnce(&mut OpenSpan) -> T) -> Option<T> {
        self.bucket(key).lock().find(key)?.span.as_mut().map(change)
    }

    /// Changes a span that may have closed.
    #[inline(always)]
    pub fn update_linked<T>(
        &self,
        link: Link,
        change: impl FnOnce(&mut OpenSpan) -> T,
    ) -> Option<T> {
        let (mut bucket, mut lingering) = (self.bucket(link.key).lock(), None);
        let open = bucket.find(link.key).and_then(|slot| slot.span.as_mut());
        // `change` is called in one place only, so that the compiler inlines it.
        Some(change(match open.filter(|span| span.id == link.id) {
            Some(span) => span,
            None => lingering.insert(self.lingering.lock()).get_mut(&link.id)?,
        }))
    }

    /// Takes a span out. `last_look` is told whether it is finished, or lingers because it is held.
    #[inline(always)]
    pub fn close<T>(&self, key: u64, last_look: impl FnOnce(&OpenSpan, bool) -> T) -> Option<T> {
        let mut bucket = self.bucket(key).lock();
        let slot = bucket.find(key)?;
        let span = slot.span.as_ref()?;
        let mut lingering = (span.holds > 0)
            .then(|| self.lingering.lock())
            .filter(|lingering| lingering.len() < MAX_LINGERING);
        let seen = last_look(span, lingering.is_none());
        if let Some(lingering) = &mut lingering {
            lingering.extend(slot.span.take().map(|span| (span.id, span)));
        }
        slot.key = FREE;
        slot.span = None;
        Some(seen)
    }

    /// Ends one hold on a span. Gives the span if it had closed and is now finished.
    #[inline(always)]
    pub fn release(&self, link: Link) -> Option<OpenSpan> {
        let release = |span: &mut OpenSpan| (span.id == link.id).then(|| span.holds -= 1);
        if self.update(link.key, release).flatten().is_some() {
            return None;
        }
        let mut lingering = self.lingering.lock();
        let span = lingering.get_mut(&link.id)?;
        release(span);
        if span.holds == 0 { lingering.remove(&link.id) } else { None }
    }

    /// Whether any span has found no room.
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed.load(Relaxed)
    }

    /// Forgets all spans.
    pub fn clear(&self) {
        self.buckets.iter().for_each(|bucket| *bucket.0.lock() = Bucket::default());
        self.lingering.lock().clear();
        self.has_overflowed.store(false, Relaxed);
    }

    /// # Safety
    ///
    /// As for [`brief_lock::release_after_fork`].
    #[allow(unsafe_code)]
    pub unsafe fn release_after_fork(&self) {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.buckets.iter().for_each(|bucket| brief_lock::release_after_fork(&bucket.0));
            brief_lock::release_after_fork(&self.lingering);
        }
    }

    /// Visits the spans that are timed.
    pub fn for_each(&self, mut visit: impl FnMut(&mut OpenSpan)) {
        let mut visit = |span: &mut OpenSpan| {
            if span.is_timed {
                visit(span);
            }
        };
        brief_lock::visit_all(self.buckets.iter().map(|bucket| &bucket.0), |_, bucket| {
            let slots = std::iter::once(&mut bucket.first).chain(&mut bucket.others);
            // Testing the key first is cheaper: it shares the lock's cache line, and the span may
            // not.
            let used = slots.filter(|slot| slot.key != FREE);
            used.filter_map(|slot| slot.span.as_mut()).for_each(&mut visit);
        });
        self.lingering.lock().values_mut().for_each(visit);
    }
}
