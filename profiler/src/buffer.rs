//! Where the host's threads leave records for the writer.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use spanscope_format::{
    Backend, Driver, Field, Nanos, SiteId, SpanEncoder, SpanId, SpanRecord, StackId,
};
use tracing::Metadata;

use crate::admission::{Admission, Pressure};
use crate::fields::FieldTexts;
use crate::{BriefLock, lock, thread};

/// Threads take these in turn. A fixed set needs no thread-local destructor, and does not grow
/// with the number of threads that have lived.
const BUFFERS: usize = 128;
/// Buffers report their growth in steps, so that they seldom touch the shared counter.
const STEP_BYTES: usize = 4 << 10;
/// With this much waiting, the writer is woken before its time.
const WAKE_BYTES: usize = 256 << 10;

type Site = &'static Metadata<'static>;

/// What a group of raw fields belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner {
    Span(SpanId),
    Call(TimedCall),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimedCall {
    pub parent: Option<SpanId>,
    pub driver: Driver,
    pub start: Nanos,
    pub duration: Nanos,
    /// Without it, it is a wait.
    pub outcome: Option<Outcome>,
}

/// What a driver tells of a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcome {
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub batch: Option<u64>,
    pub failed: bool,
    pub backend: Backend,
    /// For a statement of sqlx, whether it came from the slow-statement warning.
    pub is_slow: Option<bool>,
}

/// The records of one thread since the writer last came.
#[derive(Default)]
pub(crate) struct Batch {
    pub spans: Vec<u8>,
    pub sites: Vec<(SiteId, Site)>,
    pub follows: Vec<(SpanId, SpanId)>,
    pub dropped: u64,
    pub sampled_out: u64,
    /// Fields wait here unredacted. Each owner has the number of its entries in `fields`, and each
    /// of those the length of its part of `text`.
    owners: Vec<(Owner, Option<StackId>, usize)>,
    fields: Vec<(Field, usize)>,
    text: Vec<u8>,
    /// How much of it the backlog counts.
    charged: usize,
}

impl Batch {
    #[inline]
    fn bytes(&self) -> usize {
        self.spans.len()
            + self.text.len()
            + size_of_val(self.owners.as_slice())
            + size_of_val(self.fields.as_slice())
            + size_of_val(self.follows.as_slice())
    }

    pub fn for_each_owner(
        &self,
        mut visit: impl FnMut(Owner, Option<StackId>, &mut dyn Iterator<Item = (Field, &str)>),
    ) {
        let mut text = self.text.as_slice();
        let mut fields = self.fields.iter().map(|&(field, length)| {
            let bytes = text.split_off(..length).unwrap_or_default();
            (field, str::from_utf8(bytes).unwrap_or_default())
        });
        for &(owner, stack, count) in &self.owners {
            let mut own = fields.by_ref().take(count);
            visit(owner, stack, &mut own);
            own.for_each(drop);
        }
    }

    /// Empties it, keeping about as much memory as it needed.
    fn reset(&mut self) {
        fn recycle<T>(items: &mut Vec<T>) {
            let keep = (items.len() * 2).min(2 * WAKE_BYTES / size_of::<T>());
            items.clear();
            items.shrink_to(keep);
        }
        recycle(&mut self.spans);
        recycle(&mut self.follows);
        recycle(&mut self.owners);
        recycle(&mut self.fields);
        recycle(&mut self.text);
        self.sites.clear();
        (self.dropped, self.sampled_out, self.charged) = (0, 0, 0);
    }
}

#[derive(Default)]
pub(crate) struct Buffer {
    batch: Batch,
    /// Spans go to the batch a step at a time. Its memory was last in the writer's cache, and
    /// fetching it line by line would cost more than the encoding.
    encoder: SpanEncoder,
    /// Counts batches, so that each lists the sites it uses.
    round: u64,
    /// For each site's address, its id and the last round that listed it.
    sites: HashMap<usize, (SiteId, u64)>,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded(BriefLock<Buffer>);

pub(crate) struct Buffers {
    buffers: Box<[Padded]>,
    site_ids: Mutex<HashMap<usize, SiteId>>,
    backlog: AtomicUsize,
    max_backlog: usize,
}

/// Whether the writer should be woken.
#[must_use]
#[derive(PartialEq, Eq)]
pub(crate) enum Wake {
    Now,
    InItsTime,
}

impl Buffers {
    pub fn new(max_backlog: usize) -> Self {
        Self {
            buffers: std::iter::repeat_with(Padded::default).take(BUFFERS).collect(),
            site_ids: Mutex::default(),
            backlog: AtomicUsize::new(0),
            max_backlog,
        }
    }

    #[inline]
    pub fn pressure(&self) -> Pressure {
        match self.backlog.load(Relaxed) {
            backlog if backlog <= self.max_backlog / 2 => Pressure::None,
            backlog if backlog <= self.max_backlog => Pressure::High,
            _ => Pressure::Full,
        }
    }

    /// The exact size of all that waits. Only the writer asks, since it visits every buffer.
    pub fn waiting_bytes(&self) -> usize {
        let buffers = self.buffers.iter().map(|buffer| buffer.0.lock());
        buffers.map(|buffer| buffer.batch.bytes() + buffer.encoder.bytes().len()).sum()
    }

    pub fn is_worth_writing(&self) -> bool {
        self.backlog.load(Relaxed) >= self.wake_bytes()
    }

    fn wake_bytes(&self) -> usize {
        WAKE_BYTES.min(self.max_backlog / 8).max(1)
    }

    #[inline]
    pub fn push_span(&self, site: Site, record: impl FnOnce(SiteId) -> SpanRecord) -> Wake {
        self.append(|buffer| {
            let address = std::ptr::from_ref(site).addr();
            let known = buffer.sites.entry(address);
            let (id, listed) = known.or_insert_with(|| (self.site_id(address), u64::MAX));
            if mem::replace(listed, buffer.round) != buffer.round {
                buffer.batch.sites.push((*id, site));
            }

            buffer.encoder.push(&record(*id));
            if buffer.encoder.bytes().len() >= STEP_BYTES {
                buffer.encoder.move_to(&mut buffer.batch.spans);
            }
        })
    }

    pub fn push_fields(&self, owner: Owner, stack: Option<StackId>, texts: &FieldTexts) -> Wake {
        self.append(|Buffer { batch, .. }| {
            batch.owners.push((owner, stack, texts.fields.len()));
            batch.fields.extend_from_slice(&texts.fields);
            batch.text.extend_from_slice(&texts.text);
        })
    }

    pub fn push_follows(&self, span: SpanId, cause: SpanId) -> Wake {
        self.append(|buffer| buffer.batch.follows.push((span, cause)))
    }

    pub fn count_left_out(&self, admission: Admission) -> Wake {
        self.append(|Buffer { batch, .. }| {
            batch.dropped += u64::from(admission == Admission::Dropped);
            batch.sampled_out += u64::from(admission == Admission::SampledOut);
        })
    }

    #[cold]
    fn site_id(&self, address: usize) -> SiteId {
        let mut ids = lock(&self.site_ids);
        let next = SiteId(ids.len() as u32);
        *ids.entry(address).or_insert(next)
    }

    #[inline]
    fn append(&self, write: impl FnOnce(&mut Buffer)) -> Wake {
        let mut buffer = self.buffers[thread::number() as usize % BUFFERS].0.lock();
        write(&mut buffer);
        let uncharged = buffer.batch.bytes() - buffer.batch.charged;
        if uncharged < STEP_BYTES {
            return Wake::InItsTime;
        }
        buffer.batch.charged += uncharged;
        let before = self.backlog.fetch_add(uncharged, Relaxed);
        let crossed = (before..before + uncharged).contains(&(self.wake_bytes() - 1));
        if crossed { Wake::Now } else { Wake::InItsTime }
    }

    /// Swaps every buffer's batch with its spare. They count as backlog until [`Self::release`].
    pub fn collect(&self, spares: &mut Vec<Batch>) {
        spares.resize_with(BUFFERS, Batch::default);
        for (buffer, spare) in self.buffers.iter().zip(spares) {
            let buffer = &mut *buffer.0.lock();
            buffer.encoder.finish(&mut buffer.batch.spans);
            mem::swap(&mut buffer.batch, spare);
            buffer.round += 1;
        }
    }

    pub fn release(&self, batches: &mut [Batch]) {
        self.backlog.fetch_sub(batches.iter().map(|batch| batch.charged).sum(), Relaxed);
        batches.iter_mut().for_each(Batch::reset);
    }
}
