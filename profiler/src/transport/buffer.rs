//! The buffers in which the host's threads leave records for the writer. Their total size, the
//! backlog, tells the recorder when to leave work out, so that the host never waits for the disk.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spanscope_format::{SpanEncoder, SpanId, SpanRecord, StackId};

use super::batch::{Batch, Owner};
use super::texts::FieldTexts;
use crate::base::brief_lock::{self, BriefLock};
use crate::base::thread;

/// Threads are assigned to this many buffers by their number. A fixed set needs no thread-local
/// destructor, and does not grow with the number of threads that have lived.
const BUFFERS: usize = 128;
/// Buffers report their growth in steps, so that they seldom touch the shared counter.
const STEP_BYTES: usize = 4 << 10;
/// With this much waiting, the writer is woken before its time.
const WAKE_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Buffer {
    batch: Batch,
    /// Spans are packed here first, and moved to the batch `STEP_BYTES` at a time. The batch's
    /// memory was last in the writer's cache, and fetching it span by span would cost more than
    /// packing.
    encoder: SpanEncoder,
}

/// Keeps two threads' buffers off the same cache line.
#[derive(Default)]
#[repr(align(128))]
struct Padded(BriefLock<Buffer>);

pub(crate) struct Buffers {
    buffers: Box<[Padded; BUFFERS]>,
    backlog: AtomicUsize,
    max_backlog: usize,
}

/// How far the writer is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    None,
    /// Half of the memory is used. Requests that have begun are recorded, and new ones are not.
    High,
    /// All of the memory is used, so nothing new is recorded.
    Full,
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
        Self { buffers: brief_lock::boxed_array(), backlog: AtomicUsize::new(0), max_backlog }
    }

    #[inline]
    pub fn pressure(&self) -> Pressure {
        match self.backlog.load(Relaxed) {
            backlog if backlog <= self.max_backlog / 2 => Pressure::None,
            backlog if backlog <= self.max_backlog => Pressure::High,
            _ => Pressure::Full,
        }
    }

    /// The exact size of all buffered records, or `None` if a thread is adding one. This visits
    /// every buffer, so only the writer calls it.
    pub fn waiting_bytes(&self) -> Option<usize> {
        let bytes = |buffer: &Buffer| buffer.batch.bytes() + buffer.encoder.bytes().len();
        self.buffers.iter().map(|buffer| buffer.0.try_lock().map(|buffer| bytes(&buffer))).sum()
    }

    /// Whether the backlog is large enough to be written before the next regular chunk.
    pub fn is_worth_writing(&self) -> bool {
        self.backlog.load(Relaxed) >= self.wake_bytes()
    }

    fn wake_bytes(&self) -> usize {
        WAKE_BYTES.min(self.max_backlog / 8).max(1)
    }

    #[inline(always)]
    pub fn push_span(&self, record: impl FnOnce() -> SpanRecord) -> Wake {
        let buffer = &mut *self.own_buffer().lock();
        let record = record();
        buffer.batch.note_site(record.site);
        buffer.encoder.push(&record);
        if buffer.encoder.bytes().len() < STEP_BYTES {
            return Wake::InItsTime;
        }
        buffer.encoder.move_to(&mut buffer.batch.spans);
        self.charge(&mut buffer.batch)
    }

    pub fn push_fields(&self, owner: Owner, stack: Option<StackId>, texts: &FieldTexts) -> Wake {
        self.append(|batch| batch.add_fields(owner, stack, texts))
    }

    pub fn push_follows(&self, span: SpanId, cause: SpanId) -> Wake {
        self.append(|batch| batch.follows.push((span, cause)))
    }

    pub fn count_dropped(&self) -> Wake {
        self.append(|batch| batch.dropped += 1)
    }

    pub fn count_sampled_out(&self) -> Wake {
        self.append(|batch| batch.sampled_out += 1)
    }

    #[inline(always)]
    fn own_buffer(&self) -> &BriefLock<Buffer> {
        &self.buffers[thread::number() as usize % BUFFERS].0
    }

    fn append(&self, write: impl FnOnce(&mut Batch)) -> Wake {
        let batch = &mut self.own_buffer().lock().batch;
        write(batch);
        self.charge(batch)
    }

    /// Adds a batch's growth to the backlog, once it has grown by a step.
    fn charge(&self, batch: &mut Batch) -> Wake {
        let uncharged = batch.bytes() - batch.charged;
        if uncharged < STEP_BYTES {
            return Wake::InItsTime;
        }
        batch.charged += uncharged;
        let before = self.backlog.fetch_add(uncharged, Relaxed);
        let crossed = (before..before + uncharged).contains(&(self.wake_bytes() - 1));
        if crossed { Wake::Now } else { Wake::InItsTime }
    }

    /// Swaps every buffer's batch with its spare. They count as backlog until [`Self::release`].
    pub fn collect(&self, spares: &mut Vec<Batch>) {
        spares.resize_with(BUFFERS, Batch::default);
        brief_lock::visit_all(self.buffers.iter().map(|buffer| &buffer.0), |at, buffer| {
            buffer.encoder.finish(&mut buffer.batch.spans);
            mem::swap(&mut buffer.batch, &mut spares[at]);
        });
    }

    /// Drops all buffered records.
    pub fn clear(&self) {
        self.buffers.iter().for_each(|buffer| *buffer.0.lock() = Buffer::default());
        self.backlog.store(0, Relaxed);
    }

    /// # Safety
    ///
    /// As for [`brief_lock::release_after_fork`].
    #[allow(unsafe_code)]
    pub unsafe fn release_after_fork(&self) {
        // SAFETY: the caller vouches for it.
        self.buffers.iter().for_each(|it| unsafe { brief_lock::release_after_fork(&it.0) });
    }

    /// Empties the batches that have been written, and takes them off the backlog.
    pub fn release(&self, batches: &mut [Batch]) {
        self.backlog.fetch_sub(batches.iter().map(|batch| batch.charged).sum(), Relaxed);
        batches.iter_mut().for_each(Batch::reset);
    }
}
