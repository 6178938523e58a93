//! `contention`: calls overlap, but finish one at a time, and so slow down with their own number.
//!
//! ```text
//! alone       ████
//! contended   ████        each ends one lone call's time after the one before
//!              ░░░████
//!               ░░░░░░████
//! ```

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{Path, PathId, Summary};
use crate::model::{FrameId, ProcessId, Role};
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::rules::{Observed, REVEAL_POOL_WAIT};
use crate::text::{duration, percent};

/// Below this, the machine's own scheduling is all that would be seen.
const MIN_DURATION: Nanos = Nanos::micros(500);
/// Intervals are digested this many at a time.
const BLOCK: usize = 16_384;
const MIN_OVERLAPPING: u64 = 10;
/// How much slower than a lone call an overlapping one must be.
const MIN_SLOWDOWN: f64 = 1.3;
/// About as long as a lone call.
const IN_FULL: Range<f64> = 0.75..1.35;

/// Sums over the calls of one frame. A call is overlapping if another was under way when it began.
#[derive(Clone, Copy, Default)]
struct Sums {
    lone: u64,
    /// The median of each block's lone calls, once for each of them.
    lone_time: Nanos,
    overlapping: u64,
    overlapping_time: Nanos,
    /// From their start until the last call that finished before them.
    waited: Nanos,
    /// Those that then still took about as long as a lone one. A few stray calls can sway a mean.
    served_in_full: u64,
}

#[derive(Default)]
struct Calls {
    /// The start and end of each, and how much later a coarse clock lets it have been.
    intervals: Vec<(Nanos, Nanos, Nanos)>,
    sums: Sums,
    all_sums: OnceLock<Sums>,
}

/// Calls of two processes that overlap in time say nothing of each other.
#[derive(Default)]
pub(crate) struct Contention(HashMap<(FrameId, ProcessId), Calls>);

impl Contention {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        for span in seen
            .request
            .ids()
            .map(|id| &seen.request[id])
            // The order of ends means nothing in calls that last only a tick or two.
            .filter(|span| span.duration() >= MIN_DURATION.max(span.resolution.tick() * 2))
        {
            if matches!(seen.frames[span.frame].role, Role::Call(_) | Role::Span | Role::Server)
                && !span.facts.failed
                && span.is_whole()
            {
                let calls = self.0.entry((span.frame, span.process)).or_default();
                calls.intervals.push((span.start, span.end, span.resolution.play()));
                if calls.intervals.len() == BLOCK {
                    calls.sums = calls.sums.with(std::mem::take(&mut calls.intervals));
                }
            }
        }
    }

    /// The sums over the processes in which a path is contended, and the part of its time in all of
    /// its processes that went to waiting.
    fn of(&self, path: &Path) -> Option<(Sums, f64)> {
        let sums = path.presence.processes().filter_map(|process| {
            let calls = self.0.get(&(path.frame, process))?;
            Some(*calls.all_sums.get_or_init(|| calls.sums.with(calls.intervals.clone())))
        });
        let time = sums.clone().map(|sums| sums.lone_time + sums.overlapping_time).sum();
        let contended = sums.filter(Sums::is_contended).reduce(Sums::and)?;
        Some((contended, contended.waited.share_of(time)))
    }

    /// Whether more calls at once would only queue, at this path or behind it.
    pub fn limits(&self, path: PathId, summary: &Summary<'_>) -> bool {
        summary.paths.subtree(path).any(|id| self.of(&summary.paths[id]).is_some())
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let contended =
            summary.selected_paths().filter_map(|(id, path)| Some((id, path, self.of(path)?)));
        let candidates = contended.map(|(anchor, path, (sums, waiting))| {
            let [lone, slow] = [sums.lone_time / sums.lone, sums.overlapping_time / sums.overlapping].map(|it| duration(it.as_millis()));
            let often = percent(sums.overlapping as f64 / (sums.lone + sums.overlapping) as f64);
            // The callers of what is contended finish one at a time too, but their own time is small.
            let own = if summary.frame(anchor).is_call() { path.unexplained } else { path.unexplained.min(path.critical.scaled(waiting)) };
            let saving = path.critical.scaled(waiting);
            let mut candidate = Candidate {
                saving: Some(saving.min(own)),
                evidence: format!("Takes {lone} alone, and {slow} when another is under way, as for {often} of them. They overlap, but finish one at a time."),
                fix: match path.children.iter().any(|id| summary.paths[*id].is_timed_by_driver) { true => REVEAL_POOL_WAIT, false => "Find what they share: a lock, a single connection, a rate limit or a core. Calling it in parallel will not help." }.to_owned(),
                ..Candidate::of_path(Rule::Contention, anchor, Confidence::Medium, "inferred from when the calls end", summary)
            };
            let claims = if summary.frame(anchor).is_call() { &mut candidate.claims } else { &mut candidate.own_claims };
            claims.push((anchor, own));
            candidate.is_significant = own * 2 >= saving && saving.share_of(summary.endpoint(anchor).critical) >= summary.thresholds.wait_share.0;
            candidate
        });
        candidates.collect()
    }
}

impl Sums {
    fn and(self, other: Self) -> Self {
        Self {
            lone: self.lone + other.lone,
            lone_time: self.lone_time + other.lone_time,
            overlapping: self.overlapping + other.overlapping,
            overlapping_time: self.overlapping_time + other.overlapping_time,
            waited: self.waited + other.waited,
            served_in_full: self.served_in_full + other.served_in_full,
        }
    }

    fn with(mut self, mut intervals: Vec<(Nanos, Nanos, Nanos)>) -> Self {
        intervals.sort_unstable();
        let mut ends: Vec<Nanos> = intervals.iter().map(|(_, end, _)| *end).collect();
        ends.sort_unstable();
        let (mut lone, mut served, mut busy_until) = (Vec::new(), Vec::new(), Nanos::ZERO);
        for (start, end, play) in intervals {
            if start + play >= busy_until {
                lone.push(end - start);
            } else {
                let end_before = ends[..ends.partition_point(|other| *other < end)].last();
                self.overlapping += 1;
                self.overlapping_time += end - start;
                // Calls that end together do not wait for each other.
                let ends_alone = ends.partition_point(|other| *other <= end)
                    - ends.partition_point(|other| *other < end)
                    == 1;
                let waited = if ends_alone {
                    end_before.copied().unwrap_or_default() - start
                } else {
                    end - start
                };
                self.waited += waited;
                served.push(end - start - waited);
            }
            busy_until = busy_until.max(end);
        }
        lone.sort_unstable();
        self.lone += lone.len() as u64;
        self.lone_time += lone.get(lone.len().saturating_sub(1) / 2).copied().unwrap_or_default()
            * lone.len() as u64;
        let least = (self.lone_time / self.lone).scaled(IN_FULL.start);
        self.served_in_full += served.iter().filter(|time| **time >= least).count() as u64;
        self
    }

    /// Once the call before it has ended, an overlapping call still takes as long as a lone one.
    fn is_contended(&self) -> bool {
        let lone = self.lone_time / self.lone;
        let whole = (self.overlapping_time / self.overlapping).share_of(lone);
        let served = ((self.overlapping_time - self.waited) / self.overlapping).share_of(lone);
        self.overlapping >= MIN_OVERLAPPING
            && whole >= MIN_SLOWDOWN
            && IN_FULL.contains(&served)
            && self.served_in_full * 2 > self.overlapping
            && whole >= served * MIN_SLOWDOWN
    }
}
