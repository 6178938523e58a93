//! The spans that have not closed, by their `tracing` id.
//!
//! The Registry's own extensions would cost an allocation per span, and the writer could not walk
//! them. This table has a lock per bucket, so two threads meet only on the same span or by chance.

use smallvec::SmallVec;
use spanscope_format::{Args, Driver, Nanos, SiteId, SpanFlags, SpanId, SpanRecord};
use tracing::{Id, Metadata};

use crate::BriefLock;
use crate::admission::Admission;
use crate::stays::{Stay, Stays};

const BUCKET_BITS: u32 = 13;
/// With 8,192 buckets, this bounds the table at about 190,000 spans and 40 MiB.
const BUCKET_CAPACITY: usize = 24;
/// The Registry counts a slot's reuses in the top bits of its id. Leaving them out of the hash
/// keeps a busy thread on the same few buckets, in cache. Only speed depends on this.
const GENERATION_BITS: u32 = 13;

/// What an entry or exit touches comes first.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct OpenSpan {
    pub key: u64,
    /// The file has its present state.
    pub is_announced: bool,
    pub stays: Stays,
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub site: &'static Metadata<'static>,
    pub created: Nanos,
    pub creator: Driver,
    pub args: Args,
    pub admission: Admission,
    /// It serves a request, or is inside a span that does.
    pub in_request: bool,
    pub serves: bool,
    /// A hash of its request's route.
    pub request_shape: u16,
    pub children: u8,
    pub failed: bool,
    pub has_gaps: bool,
}

impl OpenSpan {
    #[inline]
    pub fn record(&self, site: SiteId, open: bool, now: impl Fn() -> Nanos) -> SpanRecord {
        // Copying a stay that was just written stalls the processor, and few need it.
        let worked_out;
        let stay = match self.stays.plain() {
            Some(stay) => stay,
            None => {
                worked_out = self.stays.resolve(self.creator, &now).unwrap_or_else(|| Stay {
                    driver: self.creator,
                    first_entry: self.created,
                    last_exit: now(),
                    ..Stay::default()
                });
                &worked_out
            }
        };
        SpanRecord {
            id: self.id,
            parent: self.parent,
            site,
            created: self.created,
            start: stay.first_entry,
            end: stay.last_exit,
            busy: stay.busy,
            entries: stay.entries,
            longest_entry: stay.longest,
            driver: stay.driver,
            thread: stay.thread,
            args: self.args,
            flags: SpanFlags {
                failed: self.failed,
                queued: self.stays.was_queued(self.creator),
                has_gaps: self.has_gaps,
                open,
                running: open && stay.depth > 0,
                suspended: !stay.is_prompt
                    && (stay.entries > 1 || open && stay.entries == 1 && stay.driver.is_task()),
            },
        }
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket(BriefLock<Spans>);

/// A task that moves to another core takes its spans' cache lines along, so the first is inline.
type Spans = SmallVec<[OpenSpan; 1]>;

pub(crate) struct OpenSpans(Box<[Bucket]>);

impl OpenSpans {
    pub fn new() -> Self {
        Self(std::iter::repeat_with(Bucket::default).take(1 << BUCKET_BITS).collect())
    }

    #[inline]
    fn bucket(&self, key: u64) -> &BriefLock<Spans> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let slot = key & u64::MAX >> GENERATION_BITS;
        &self.0[(slot.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - BUCKET_BITS)) as usize].0
    }

    /// False if there is no room.
    #[inline]
    pub fn insert(&self, span: OpenSpan) -> bool {
        let mut spans = self.bucket(span.key).lock();
        let held = spans.len();
        if held == BUCKET_CAPACITY {
            return false;
        }
        if held == spans.capacity() {
            spans.reserve_exact(held.min(4));
        }
        spans.push(span);
        true
    }

    #[inline]
    pub fn update<T>(&self, id: &Id, change: impl FnOnce(&mut OpenSpan) -> T) -> Option<T> {
        let key = id.into_u64();
        self.bucket(key).lock().iter_mut().find(|span| span.key == key).map(change)
    }

    #[inline]
    pub fn remove<T>(&self, id: &Id, last_look: impl FnOnce(&OpenSpan) -> T) -> Option<T> {
        let key = id.into_u64();
        let mut spans = self.bucket(key).lock();
        let at = spans.iter().position(|span| span.key == key)?;
        let seen = last_look(&spans[at]);
        let last = spans.len() - 1;
        // Most buckets hold one span, and then nothing needs to be copied.
        if at < last {
            spans.swap(at, last);
        }
        spans.truncate(last);
        Some(seen)
    }

    pub fn for_each(&self, mut visit: impl FnMut(&mut OpenSpan)) {
        self.0.iter().for_each(|bucket| bucket.0.lock().iter_mut().for_each(&mut visit));
    }
}
