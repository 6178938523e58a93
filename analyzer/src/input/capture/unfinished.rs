//! Finds what a process was still waiting for when its recording ended.

use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};
use spanscope_format::{Nanos, SpanRecord};

use crate::host::Unfinished;
use crate::model::FrameId;

/// Anything younger is work in flight.
const MIN_AGE: Nanos = Nanos::millis(1_000);
/// A runtime that shuts down cancels its tasks this shortly before the end.
const SHUTDOWN: Nanos = Nanos::millis(100);
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Pending(HashMap<NonZeroU64, (SpanRecord, FrameId)>);

impl Pending {
    #[inline]
    pub fn note(&mut self, record: &SpanRecord, frame: FrameId) {
        let is_pending = record.flags.suspended || record.flags.running;
        if is_pending && (record.flags.open || record.end - record.start >= MIN_AGE) {
            self.0.insert(record.id.0, (record.clone(), frame));
        } else if !self.0.is_empty() {
            self.0.remove(&record.id.0);
        }
    }

    /// Gives a span the frame that its fields make.
    pub fn rename(&mut self, id: NonZeroU64, frame: FrameId) {
        self.0.entry(id).and_modify(|(_, known)| *known = frame);
    }

    /// Forgets spans that were cancelled, once it is clear that no shutdown did that.
    pub fn advance(&mut self, now: Nanos) {
        self.0.retain(|_, (record, _)| record.flags.open || now - record.end <= SHUTDOWN);
    }

    pub fn finish(self, origin: Nanos, until: Nanos) -> Vec<Unfinished> {
        let old =
            || self.0.values().map(|(record, _)| record).filter(|it| until - it.start >= MIN_AGE);
        let parents: HashSet<_> = old().filter_map(|record| record.parent).collect();
        let unfinished = old().filter(|record| !parents.contains(&record.id)).map(|record| {
            let upwards = std::iter::successors(self.0.get(&record.id.0), |(it, _)| {
                self.0.get(&it.parent?.0)
            });
            let mut frames: Vec<FrameId> =
                upwards.take(MAX_DEPTH).map(|(_, frame)| *frame).collect();
            frames.reverse();
            Unfinished { frames, start: origin + record.start, age: until - record.start }
        });
        let mut unfinished: Vec<_> = unfinished.collect();
        unfinished.sort_by_key(|it| it.start);
        unfinished
    }
}
