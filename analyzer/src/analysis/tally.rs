//! Sums up requests and shows them to the rules, on a thread beside the one that reads. The tally
//! gets them in the order in which they were read, so the result does not depend on timing.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use spanscope_format::Nanos;

use super::Options;
use crate::aggregate::{Measured, Paths, PeriodsByKind};
use crate::model::{Frame, Frames, ProcessId, Request, Tree};
use crate::rules::Rules;
use crate::timeline::{Timing, cut_streams, mark_stages};

const BATCH_SPANS: usize = 2_048;
/// How many batches may wait. Requests come in bursts, one for each sweep of the assembler.
const QUEUE: usize = 16;

pub(super) struct Tally {
    pub paths: Paths,
    pub rules: Rules,
    pub periods: PeriodsByKind,
    options: Options,
    /// A copy of the reader's frames, so that the two threads share no lock.
    frames: Frames,
    requests: u64,
}

impl Tally {
    pub fn new(options: Options, frames: &mut Frames) -> Self {
        Self {
            paths: Paths::new(frames),
            rules: Rules::new(options.config.thresholds),
            periods: BTreeMap::new(),
            options,
            frames: Frames::default(),
            requests: 0,
        }
    }

    fn add_batch(&mut self, batch: Batch) {
        self.frames.copy_in(batch.new_frames);
        for (tree, likely_delay) in batch.requests {
            self.requests += 1;
            self.add(Request::new(self.requests, tree), likely_delay);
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
        self.rules.observe(&measured, &self.frames, likely_delay);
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

/// Requests travel in batches, since a channel costs too much for each one.
#[derive(Default)]
struct Batch {
    /// The frames that the tally's copy does not have yet.
    new_frames: Vec<Frame>,
    /// Each request with how long it may have waited to run.
    requests: Vec<(Tree, Nanos)>,
    spans: usize,
}

/// Runs a [`Tally`] on a thread of its own for as long as there is much to count.
pub(super) struct TallyThread {
    batch: Batch,
    sent_frames: usize,
    /// The tally is either here or on the thread.
    resting: Option<Tally>,
    thread: Option<(SyncSender<Batch>, JoinHandle<Tally>)>,
}

impl TallyThread {
    pub fn new(tally: Tally) -> Self {
        Self { batch: Batch::default(), sent_frames: 0, resting: Some(tally), thread: None }
    }

    pub fn add(&mut self, tree: Tree, likely_delay: Nanos, frames: &Frames) {
        self.batch.spans += tree.spans.len();
        self.batch.requests.push((tree, likely_delay));
        if self.batch.spans >= BATCH_SPANS {
            self.send(frames);
        }
    }

    fn send(&mut self, frames: &Frames) {
        if let Some(mut tally) = self.resting.take() {
            let (sender, batches) = sync_channel(QUEUE);
            let count = move || {
                batches.iter().for_each(|batch| tally.add_batch(batch));
                tally
            };
            self.thread = Some((sender, std::thread::spawn(count)));
        }
        let batch = self.take_batch(frames);
        // Empty batches follow a large one to take up its room, which bounds the memory that waits.
        let room = (batch.spans / BATCH_SPANS).min(QUEUE);
        let padding = std::iter::repeat_with(Batch::default);
        let mut batches = std::iter::once(batch).chain(padding).take(room);
        if let Some((sender, _)) = &self.thread {
            // This fails only if the thread has panicked, and `catch_up` passes that on.
            let _ = batches.try_for_each(|batch| sender.send(batch));
        }
    }

    fn take_batch(&mut self, frames: &Frames) -> Batch {
        let known = std::mem::replace(&mut self.sent_frames, frames.all().len());
        Batch { new_frames: frames.all()[known..].to_vec(), ..std::mem::take(&mut self.batch) }
    }

    /// The tally, once it has counted every request so far. More can be added afterwards.
    pub fn catch_up(&mut self, frames: &Frames) -> &Tally {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            self.resting = Some(thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        let batch = self.take_batch(frames);
        let tally = self.resting.as_mut().expect("the tally is back from its thread");
        tally.add_batch(batch);
        tally
    }
}
