//! Compares two runs, and holds one to its budgets.

mod baseline;
mod causes;
mod check;
mod identity;
mod noise;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

pub use self::baseline::{Baseline, BaselineError, Cause, Node, Profile, Standing, Unanswered};
pub use self::causes::Findings;
pub use self::check::{Breach, check};
pub use self::identity::identity;
pub use self::noise::{Change, Direction, Estimate};
use crate::config::{Config, Thresholds};

/// With fewer requests, their spread says nothing, and the least change is half as large again.
pub const MIN_REQUESTS: u64 = 5;
/// The tail is mostly the machine's doing, so its intervals must be this many times the least change apart.
const TAIL_FACTOR: f64 = 5.0;
const MIN_CALLS: f64 = 0.5;
const MIN_ERRORS: f64 = 0.01;
const MAX_FRAMES: usize = 8;

/// What changed between two runs.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Diff {
    /// The version of this layout.
    pub schema: u32,
    pub endpoints: Vec<EndpointDiff>,
    pub only_before: Vec<Arc<str>>,
    pub only_after: Vec<Arc<str>>,
    pub findings: Findings,
}

/// An endpoint that both runs have.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct EndpointDiff {
    pub name: Arc<str>,
    /// Its requests before and after.
    pub counts: [u64; 2],
    pub per_second: Change,
    pub p50_ms: Change,
    pub p99_ms: Change,
    pub calls_per_request: Change,
    /// The fraction of its requests that failed.
    pub errors: Change,
    /// What accounts for a change, the largest first.
    pub frames: Vec<FrameDiff>,
}

/// The spans or calls of one name, per request, before and after.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct FrameDiff {
    pub name: Arc<str>,
    pub self_ms: [f64; 2],
    pub count: [f64; 2],
}

impl Baseline {
    /// Makes doubtful what `config` silences. A saved report is not bound by the silences of its day.
    pub fn silenced(mut self, config: &Config) -> Self {
        for cause in &mut self.causes {
            if config
                .reason_to_silence(cause.rule, &cause.endpoint, &cause.subjects.join("; "))
                .is_some()
            {
                cause.standing = Standing::Doubtful;
            }
        }
        self
    }

    /// The names of the endpoints that `other` lacks.
    pub fn only_here(&self, other: &Self) -> Vec<Arc<str>> {
        let unpaired = other.pair(self).into_iter().filter(|(twin, _)| twin.is_none());
        unpaired.map(|(_, it)| it.name.clone()).collect()
    }

    /// Each endpoint of `after`, with the same one here if there is one.
    pub fn pair<'a>(&'a self, after: &'a Self) -> Vec<(Option<&'a Profile>, &'a Profile)> {
        let key = |it: &'a Profile| (it.group, &it.service, identity(&it.name));
        let earlier: HashMap<_, _> = self.endpoints.iter().rev().map(|it| (key(it), it)).collect();
        after.endpoints.iter().map(|it| (earlier.get(&key(it)).copied(), it)).collect()
    }
}

impl Diff {
    /// Compares them per request, so their lengths may differ.
    pub fn new(before: &Baseline, after: &Baseline, thresholds: &Thresholds) -> Self {
        Self {
            schema: 1,
            endpoints: before
                .pair(after)
                .iter()
                .filter_map(|(before, after)| {
                    Some(EndpointDiff::new((*before)?, after, thresholds))
                })
                .collect(),
            only_before: before.only_here(after),
            only_after: after.only_here(before),
            findings: Findings::new(before, after),
        }
    }
}

impl EndpointDiff {
    /// Compares one endpoint.
    pub fn new(before: &Profile, after: &Profile, thresholds: &Thresholds) -> Self {
        let least = thresholds.change.0
            * if before.count.min(after.count) < MIN_REQUESTS { 1.5 } else { 1.0 };
        let by_least = |a: Estimate, b: Estimate| a.value >= b.value * (1.0 + least);
        let mut diff = Self {
            name: after.name.clone(),
            counts: [before.count, after.count],
            per_second: Change::new(before.per_second, after.per_second, by_least),
            p50_ms: Change::new(before.p50_ms, after.p50_ms, by_least),
            p99_ms: Change::new(before.p99_ms, after.p99_ms, |a, b| {
                a.low >= b.high * (1.0 + least * TAIL_FACTOR)
            }),
            calls_per_request: Change::new(
                before.calls_per_request,
                after.calls_per_request,
                |a, b| a.value - b.value >= MIN_CALLS,
            ),
            errors: Change::new(before.errors, after.errors, |a, b| {
                a.value - b.value >= MIN_ERRORS
            }),
            frames: Vec::new(),
        };
        if diff.has_changed() {
            diff.frames = frames(before, after);
        }
        diff
    }

    /// Whether a request takes another time, makes another number of calls, or fails at another rate.
    pub fn has_changed(&self) -> bool {
        [self.p50_ms, self.p99_ms, self.calls_per_request, self.errors]
            .iter()
            .any(|it| it.direction != Direction::Unchanged)
    }
}

impl FrameDiff {
    /// What it adds to a request.
    pub fn extra_ms(&self) -> f64 {
        self.self_ms[1] - self.self_ms[0]
    }

    /// Whether it runs more or less often.
    pub fn has_other_count(&self) -> bool {
        (self.count[1] - self.count[0]).abs() >= MIN_CALLS.max(self.count[0] * 0.02)
    }
}

/// Those with a tenth of the largest change or more, and those that run more or less often.
fn frames(before: &Profile, after: &Profile) -> Vec<FrameDiff> {
    let mut frames = BTreeMap::new();
    for (run, profile) in [(1, after), (0, before)] {
        for node in &profile.nodes {
            let new = || FrameDiff { name: node.name.clone(), self_ms: [0.0; 2], count: [0.0; 2] };
            let frame = frames.entry(identity(&node.name)).or_insert_with(new);
            frame.self_ms[run] += node.self_ms;
            frame.count[run] += node.count;
        }
    }
    let mut frames = Vec::from_iter(frames.into_values());
    frames.sort_by(|a, b| b.extra_ms().abs().total_cmp(&a.extra_ms().abs()));
    let least = frames.first().map_or(0.0, |largest| largest.extra_ms().abs() / 10.0);
    frames.retain(|frame| frame.extra_ms().abs() > least || frame.has_other_count());
    frames.truncate(MAX_FRAMES);
    frames
}
