//! The spans that have not closed, by their `tracing` id.
//!
//! The Registry's own extensions would cost an allocation per span, and the writer could not walk
//! them. This table has a lock per bucket, so two threads meet only on the same span or by chance.

use tracing::Id;

use crate::brief_lock::{self, BriefLock};
use crate::open_span::OpenSpan;

const BUCKET_BITS: u32 = 13;
/// With 8,192 buckets, this bounds the table at about 190,000 spans and 40 MiB.
const BUCKET_CAPACITY: usize = 24;
/// The Registry counts a slot's reuses in the top bits of its id. Leaving them out of the hash
/// keeps a busy thread on the same few buckets, in cache. Only speed depends on this.
const GENERATION_BITS: u32 = 13;

/// No id is 0.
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

    /// A free one is made if there is room.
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

pub(crate) struct SpanTable(Box<[Aligned; 1 << BUCKET_BITS]>);

impl SpanTable {
    pub fn new() -> Self {
        Self(brief_lock::boxed_array())
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> &BriefLock<Bucket> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = key.wrapping_mul(GOLDEN_RATIO >> GENERATION_BITS << GENERATION_BITS);
        &self.0[(hash >> (u64::BITS - BUCKET_BITS)) as usize].0
    }

    /// False if there is no room. The span is made in its place.
    #[inline(always)]
    pub fn insert(&self, id: &Id, span: impl FnOnce() -> OpenSpan) -> bool {
        let key = id.into_u64();
        let mut bucket = self.bucket(key).lock();
        let Some(slot) = bucket.find(FREE) else { return false };
        slot.key = key;
        slot.span.get_or_insert_with(span);
        true
    }

    #[inline(always)]
    pub fn update<T>(&self, id: &Id, change: impl FnOnce(&mut OpenSpan) -> T) -> Option<T> {
        let key = id.into_u64();
        self.bucket(key).lock().find(key)?.span.as_mut().map(change)
    }

    #[inline(always)]
    pub fn remove<T>(&self, id: &Id, last_look: impl FnOnce(&OpenSpan) -> T) -> Option<T> {
        let key = id.into_u64();
        let mut bucket = self.bucket(key).lock();
        let slot = bucket.find(key)?;
        let seen = slot.span.as_ref().map(last_look);
        slot.key = FREE;
        slot.span = None;
        seen
    }

    pub fn for_each(&self, mut visit: impl FnMut(&mut OpenSpan)) {
        brief_lock::visit_all(self.0.iter().map(|bucket| &bucket.0), |_, bucket| {
            let slots = std::iter::once(&mut bucket.first).chain(&mut bucket.others);
            // The key is on the lock's cache line, and the span's tag may not be.
            let used = slots.filter(|slot| slot.key != FREE);
            used.filter_map(|slot| slot.span.as_mut()).for_each(&mut visit);
        });
    }
}
