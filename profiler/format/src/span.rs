//! The timing of spans, and its packed form. Spans are nearly all of a capture, so they have a
//! denser encoding than other records. Each field is a varint, and "delta" is the zigzag difference
//! from the same field of the block's previous span.
//!
//! | Field | Present |
//! |---|---|
//! | layout byte: bits 0-2 count the arguments, bits 3-7 are `UNSEEN` to `IDLED` | always |
//! | id (delta), id minus parent (zigzag, 0 for none), site | always |
//! | start (delta), duration, start minus creation | always |
//! | runner (delta) | if `MOVED` |
//! | entries, duration minus busy, busy minus longest entry | if `POLLED` |
//! | flags byte | if `UNUSUAL` |
//! | time from the last poll to the drop | if `IDLED` |
//! | a length and that many bytes, for later releases | if the flags have `EXTENDED` |
//! | four bytes per argument | always |

use std::num::NonZeroU64;

use crate::args::{ArgHash, Args};
use crate::ids::{Runner, SiteId, SpanId};
use crate::time::Nanos;
use crate::wire::take;

/// What is unusual about a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpanFlags {
    /// An error was logged in it.
    pub failed: bool,
    /// Another task or thread than its creator entered it first, so it waited in a queue.
    pub queued: bool,
    /// Some of its children were not recorded.
    pub has_gaps: bool,
    /// It has not closed. A later record of the same span replaces this one.
    pub open: bool,
    /// It was entered when this record was made.
    pub running: bool,
    /// It is a future that was waiting: when this record was made, or when it was cancelled.
    pub suspended: bool,
    /// Its guard was held across an await, so it counted as entered while its task was waiting.
    pub held_across_await: bool,
}

impl SpanFlags {
    #[inline]
    fn to_byte(self) -> u8 {
        let flags = [
            self.held_across_await,
            self.suspended,
            self.running,
            self.open,
            self.has_gaps,
            self.queued,
            self.failed,
        ];
        flags.into_iter().fold(0, |byte, flag| byte << 1 | u8::from(flag))
    }

    #[inline]
    fn from_byte(byte: u8) -> Self {
        let [failed, queued, has_gaps, open, running, suspended, held_across_await] =
            [0, 1, 2, 3, 4, 5, 6].map(|at| byte >> at & 1 == 1);
        Self { failed, queued, has_gaps, open, running, suspended, held_across_await }
    }
}

/// The timing of one span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanRecord {
    /// The span.
    pub id: SpanId,
    /// Its nearest recorded ancestor.
    pub parent: Option<SpanId>,
    /// Its place in the code.
    pub site: SiteId,
    /// When it was created.
    pub created: Nanos,
    /// Its first entry, or its creation if it was never entered.
    pub start: Nanos,
    /// The last exit by its runner, or its close if it was never entered.
    pub end: Nanos,
    /// How long its runner had it entered.
    pub busy: Nanos,
    /// How often it was entered: once per poll, and once more when an instrumented future is
    /// dropped.
    pub entries: u32,
    /// The longest of those entries.
    pub longest_entry: Nanos,
    /// For a future that was dropped some time after its last poll, that time. Otherwise zero.
    pub unpolled: Nanos,
    /// The task or thread that ran it.
    pub runner: Runner,
    /// Its hashed primitive fields.
    pub args: Args,
    /// What is unusual about it.
    pub flags: SpanFlags,
}

/// Packed spans, which a [`SpanDecoder`] unpacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanBlock<'a> {
    pub(crate) bytes: &'a [u8],
    /// Version 1 wrote a thread's number after each runner.
    pub(crate) has_threads: bool,
}

/// From the bytes of a [`SpanEncoder`].
impl<'a> From<&'a [u8]> for SpanBlock<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { bytes, has_threads: false }
    }
}

// The bits of the layout byte.
const ARG_COUNT: u8 = 0b111;
/// The span has arguments that were not hashed.
const UNSEEN: u8 = 1 << 3;
/// Its runner is not that of the previous span.
const MOVED: u8 = 1 << 4;
/// It was not simply entered once for all of its duration.
const POLLED: u8 = 1 << 5;
/// One of its flags is set.
const UNUSUAL: u8 = 1 << 6;
/// It is a future that lay unpolled before it was dropped.
const IDLED: u8 = 1 << 7;

/// The last bit of the flags byte. This release never sets it, and skips the bytes that it adds.
const EXTENDED: u8 = 1 << 7;

/// The fields of the block's previous span, from which deltas count.
#[derive(Debug, Default)]
struct Previous {
    id: u64,
    start: u64,
    runner: u64,
}

#[inline]
fn delta(previous: &mut u64, value: u64) -> i64 {
    value.wrapping_sub(std::mem::replace(previous, value)) as i64
}

#[inline]
fn undelta(previous: &mut u64, delta: i64) -> u64 {
    *previous = previous.wrapping_add(delta as u64);
    *previous
}

/// More than the longest span takes, and a power of two.
const WINDOW: usize = 128;

/// Writes varints as postcard does, but into a fixed array. That needs no capacity checks, which
/// with a vector cost as much as all the rest of recording a span.
struct Window<'a> {
    bytes: &'a mut [u8; WINDOW],
    used: usize,
}

impl Window<'_> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[self.used % WINDOW] = byte;
        self.used += 1;
    }

    #[inline(always)]
    fn unsigned(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.byte(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.byte(rest as u8);
    }

    #[inline(always)]
    fn signed(&mut self, number: i64) {
        self.unsigned((number << 1 ^ number >> 63) as u64);
    }
}

/// Packs spans into the bytes of a [`SpanBlock`].
#[derive(Debug, Default)]
pub struct SpanEncoder {
    /// Only the first `used` bytes hold spans.
    room: Vec<u8>,
    used: usize,
    previous: Previous,
}

impl SpanEncoder {
    /// Appends a span.
    #[inline(always)]
    pub fn push(&mut self, span: &SpanRecord) {
        let Self { room, used, previous } = self;
        if room.len() < *used + WINDOW {
            room.resize(*used + WINDOW, 0);
        }
        let bytes = room[*used..].first_chunk_mut().expect("there is room for a window");
        let mut out = Window { bytes, used: 0 };

        let duration = span.end - span.start;
        let flags = span.flags.to_byte();
        let moved = span.runner.0 != previous.runner;
        let polled = span.entries != 1 || span.busy != duration;
        let bit = |set: bool, bit: u8| if set { bit } else { 0 };
        out.byte(
            span.args.hashes().len() as u8
                | bit(span.args.unseen, UNSEEN)
                | bit(moved, MOVED)
                | bit(polled, POLLED)
                | bit(flags != 0, UNUSUAL)
                | bit(span.unpolled != Nanos::ZERO, IDLED),
        );
        let id = span.id.0.get();
        out.signed(delta(&mut previous.id, id));
        out.signed(span.parent.map_or(0, |parent| id.wrapping_sub(parent.0.get()) as i64));
        out.unsigned(span.site.0);
        out.signed(delta(&mut previous.start, span.start.0));
        out.unsigned(duration.0);
        out.unsigned((span.start - span.created).0);
        if moved {
            out.signed(delta(&mut previous.runner, span.runner.0));
        }
        if polled {
            out.unsigned(span.entries);
            out.unsigned((duration - span.busy).0);
            out.unsigned((span.busy - span.longest_entry).0);
        }
        if flags != 0 {
            out.byte(flags);
        }
        if span.unpolled != Nanos::ZERO {
            out.unsigned(span.unpolled.0);
        }
        // Copying all slots, used or not, has a fixed size and so needs no loop.
        let hashes = span.args.padded();
        out.bytes[out.used..][..size_of_val(&hashes)].copy_from_slice(hashes.as_flattened());
        *used += out.used + size_of_val(span.args.hashes());
    }

    /// The packed bytes that have not been moved out yet.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.used]
    }

    /// Moves the bytes so far to the end of `block`. Later spans continue the same block.
    pub fn move_to(&mut self, block: &mut Vec<u8>) {
        block.extend_from_slice(self.bytes());
        self.used = 0;
    }

    /// Moves the rest, and starts a new block.
    pub fn finish(&mut self, block: &mut Vec<u8>) {
        self.move_to(block);
        self.previous = Previous::default();
    }
}

/// Unpacks a block. It yields `None` for bytes that are not a span, and then ends.
#[derive(Debug)]
pub struct SpanDecoder<'a> {
    block: SpanBlock<'a>,
    previous: Previous,
}

impl<'a> SpanDecoder<'a> {
    /// Starts at the beginning of a block.
    pub fn new(block: SpanBlock<'a>) -> Self {
        Self { block, previous: Previous::default() }
    }

    #[inline]
    fn decode(&mut self) -> Option<SpanRecord> {
        let Self { block: SpanBlock { bytes, has_threads }, previous } = self;
        let (layout, id, to_parent, site): (u8, i64, i64, SiteId) = take(bytes)?;
        let (start, duration, waited): (i64, Nanos, Nanos) = take(bytes)?;
        let id = undelta(&mut previous.id, id);
        let start = Nanos(undelta(&mut previous.start, start));
        if layout & MOVED != 0 {
            undelta(&mut previous.runner, take(bytes)?);
            if *has_threads {
                take::<u32>(bytes)?;
            }
        }
        let (entries, idle, other_entries) =
            if layout & POLLED != 0 { take(bytes)? } else { (1, Nanos::ZERO, Nanos::ZERO) };
        let flags = if layout & UNUSUAL != 0 { take(bytes)? } else { 0 };
        let unpolled = if layout & IDLED != 0 { take(bytes)? } else { Nanos::ZERO };
        if flags & EXTENDED != 0 {
            take::<&[u8]>(bytes)?;
        }
        let mut args = Args::default();
        args.unseen = layout & UNSEEN != 0;
        for _ in 0..layout & ARG_COUNT {
            args.push(take::<ArgHash>(bytes)?);
        }
        let parent = NonZeroU64::new(id.wrapping_sub(to_parent as u64)).filter(|_| to_parent != 0);
        Some(SpanRecord {
            id: SpanId(NonZeroU64::new(id)?),
            parent: parent.map(SpanId),
            site,
            created: start - waited,
            start,
            end: Nanos(start.0.checked_add(duration.0)?),
            busy: duration - idle,
            entries,
            longest_entry: duration - idle - other_entries,
            unpolled,
            runner: Runner(previous.runner),
            args,
            flags: SpanFlags::from_byte(flags),
        })
    }
}

impl Iterator for SpanDecoder<'_> {
    type Item = Option<SpanRecord>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.block.bytes.is_empty() {
            return None;
        }
        let span = self.decode();
        if span.is_none() {
            self.block.bytes = &[];
        }
        Some(span)
    }
}
