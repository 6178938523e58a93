//! Sums up requests and shows them to the rules, on a thread beside the one that reads. It gets them
//! in the order in which they were read, so the result does not depend on timing.

use std::collections::BTreeMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use spanscope_format::Nanos;

use crate::Options;
use crate::aggregate::{Measured, Paths, PeriodsByKind};
use crate::model::{Frame, Frames, ProcessId, Request, Tree};

use crate::rules::{Observed, Rules};
use crate::timeline::{Timing, cut_streams, mark_stages};

const BATCH_SPANS: usize = 2_048;
/// Requests come in bursts, one for each sweep.
const QUEUE: usize = 16;

pub(crate) struct Tally {
    pub paths: Paths,
    pub rules: Rules,
    pub periods: PeriodsByKind,
    options: Options,
    /// A copy of the reader's.
    frames: Frames,
}

impl Tally {
    pub fn new(options: Options, frames: &mut Frames) -> Self {
        Self {
            paths: Paths::new(frames),
            rules: Rules::default(),
            periods: BTreeMap::new(),
            options,
            frames: Frames::default(),
        }
    }

    fn add(&mut self, mut request: Request, likely_delay: Nanos) {
        request.fold_shards(&self.frames);
        cut_streams(&mut request);
        mark_stages(&mut request);
        let timings = Timing::of(&request);
        let paths = self.paths.place(&request, &self.frames);
        let measured = Measured::new(&request, &timings, &paths, self.options.charts);
        self.paths.add(&measured, &self.frames);
        self.rules.observe(&Observed {
            measured: &measured,
            request: &request,
            timings: &timings,
            paths: &paths,
            frames: &self.frames,
            thresholds: &self.options.config.thresholds,
            likely_delay,
        });
        if !self.options.charts {
            return;
        }
        let root = &request[Request::ROOT];
        let (name, wanted) = (&*self.frames[root.frame].name, self.options.endpoint.as_deref());
        let has_place_in_time = root.is_whole() && root.process != ProcessId::FOLDED;
        if has_place_in_time && wanted.is_none_or(|wanted| name.contains(wanted)) {
            self.periods
                .entry((wanted == Some(name), self.paths[paths[Request::ROOT]].group))
                .or_default()
                .add(root, request.weight());
        }
    }
}

#[derive(Default)]
struct Batch {
    new_frames: Vec<Frame>,
    /// What [`Request::new`] takes, and [`Observed::likely_delay`].
    requests: Vec<(Tree, Nanos)>,
    spans: usize,
}

/// The reader's end of a [`Tally`].
pub(crate) struct TallyThread {
    batch: Batch,
    sent_frames: usize,
    thread: Option<(SyncSender<Batch>, JoinHandle<Tally>)>,
}

impl TallyThread {
    pub fn start(mut tally: Tally) -> Self {
        let (sender, batches) = sync_channel::<Batch>(QUEUE);
        let count = move || {
            let mut number = 0;
            for Batch { new_frames, requests, .. } in batches {
                tally.frames.copy_in(new_frames);
                for (spans, delay) in requests {
                    number += 1;
                    tally.add(Request::new(number, spans), delay);
                }
            }
            tally
        };
        Self {
            batch: Batch::default(),
            sent_frames: 0,
            thread: Some((sender, std::thread::spawn(count))),
        }
    }

    pub fn add(&mut self, spans: Tree, likely_delay: Nanos, frames: &Frames) {
        self.batch.spans += spans.spans.len();
        self.batch.requests.push((spans, likely_delay));
        if self.batch.spans >= BATCH_SPANS {
            self.send(frames);
        }
    }

    fn send(&mut self, frames: &Frames) {
        let Some((sender, _)) = &self.thread else { return };
        // A large batch takes the room of many, which bounds the memory that waits.
        let room = (self.batch.spans / BATCH_SPANS).min(QUEUE);
        self.batch.new_frames = frames.all()[self.sent_frames..].to_vec();
        self.sent_frames = frames.all().len();
        // If the thread has panicked, `finish` passes that on.
        let _ = (0..room.max(1)).try_for_each(|_| sender.send(std::mem::take(&mut self.batch)));
    }

    pub fn finish(&mut self, frames: &Frames) -> Tally {
        self.send(frames);
        let (sender, thread) = self.thread.take().expect("an analysis is finished once");
        drop(sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
