//! Turns the waits of pending futures into samples.
//!
//! A leaf is a future that waits for something outside its task, such as a timer or a socket. The
//! `scheduled` wrapper takes the stacks of the leaves in some polls, and hands them over as a
//! [`Wait`], which lasts until the task is woken. The writer then makes the samples.
//!
//! A span gets the whole wait once, however many of its leaves were pending. It goes to the leaf
//! that ended the wait. So the branches of a `join!` share the time, and a timeout or a shutdown
//! signal that does not fire gets none. If no leaf of that span ended it, it goes to the one that
//! was polled first, which under a `timeout` is the one that is guarded.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use spanscope_format::{Activity, Nanos, Record, SpanId, StackId, StackSample};

use super::odds::Odds;
use crate::base::fork::lock;

/// A wait that goes on is first written at this age, and again each time its age has doubled. That
/// way a process that is killed leaves the stacks of its hung requests behind.
const FIRST_INSTALMENT: Duration = Duration::from_secs(1);
/// With more waits than this under way, the oldest are followed no further.
const MAX_WAITS: usize = 16_384;

/// Tells the leaves of one future apart, over all its polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeafId(pub u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Leaf {
    pub id: LeafId,
    pub span: SpanId,
    pub stack: Option<StackId>,
}

/// The time from a poll that left its leaves pending until the next wake.
#[derive(Debug)]
pub(crate) struct Wait {
    /// In the order of their polls.
    leaves: Vec<Leaf>,
    /// How many waits it stands for.
    one_in: u64,
    start: Instant,
    /// Its length, and the leaf that woke the task.
    end: OnceLock<(Duration, Option<LeafId>)>,
}

impl Wait {
    pub fn begin(leaves: Vec<Leaf>, one_in: u64) -> Arc<Self> {
        Arc::new(Self { leaves, one_in, start: Instant::now(), end: OnceLock::new() })
    }

    pub fn end(&self, waker: Option<LeafId>) {
        let _ = self.end.set((self.start.elapsed(), waker));
    }

    /// One leaf for each span.
    fn charged(&self, waker: Option<LeafId>) -> Vec<&Leaf> {
        let mut charged = Vec::from_iter(self.leaves.iter().find(|leaf| Some(leaf.id) == waker));
        for leaf in &self.leaves {
            if charged.iter().all(|other| other.span != leaf.span) {
                charged.push(leaf);
            }
        }
        charged
    }
}

struct Followed {
    wait: Arc<Wait>,
    /// Its start on the recording's clock.
    start: Nanos,
    /// How much of it samples have been made for.
    written: Duration,
}

pub(crate) struct Awaits {
    pub odds: Odds,
    /// The oldest first.
    followed: Mutex<Vec<Followed>>,
}

impl Awaits {
    pub fn new() -> Self {
        Self { odds: Odds::new(), followed: Mutex::default() }
    }

    /// Takes a wait that has just begun.
    pub fn follow(&self, wait: Arc<Wait>, now: Nanos) {
        lock(&self.followed).push(Followed { wait, start: now, written: Duration::ZERO });
    }

    /// Adds the samples of the waits that have ended or are old. With `is_last`, it takes all. Each
    /// sample is dated at the middle of the time that it measures.
    pub fn collect(&self, records: &mut Vec<Record<'static>>, is_last: bool) {
        let (mut followed, now) = (lock(&self.followed), Instant::now());
        let mut surplus = followed.len().saturating_sub(MAX_WAITS);
        followed.retain_mut(|Followed { wait, start, written }| {
            let end = wait.end.get().copied();
            let (age, waker) = end.unwrap_or((now.saturating_duration_since(wait.start), None));
            let goes_on = end.is_none() && !is_last && surplus == 0;
            surplus = surplus.saturating_sub(1);
            if age > *written && (!goes_on || age >= FIRST_INSTALMENT.max(*written * 2)) {
                let part = Nanos::from(age - *written);
                let (at, weight) = (*start + (*written).into() + part / 2, part * wait.one_in);
                records.extend(wait.charged(waker).into_iter().map(|leaf| {
                    let (span, stack, activity) = (Some(leaf.span), leaf.stack, Activity::Awaiting);
                    Record::StackSample(StackSample { span, at, weight, activity, stack })
                }));
                *written = age;
            }
            goes_on
        });
    }

    /// Forgets everything, for a new capture.
    pub fn clear(&self) {
        self.odds.clear();
        lock(&self.followed).clear();
    }
}
