//! Compares two runs, and holds one to its budgets. It is the last stage, and reads only the
//! [`Baseline`] of each report, so a saved report serves as well as a recording.

mod causes;
mod check;
mod identity;
mod noise;
mod services;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

pub use self::causes::Findings;
pub use self::check::{Breach, check};
pub use self::identity::identity;
pub use self::noise::{Change, Direction};
use self::services::{Labels, Services};
use crate::config::{Config, Thresholds};
pub use crate::report::{Baseline, Cause, Profile};
use crate::report::{Estimate, Standing};

/// The spread of fewer requests than this says nothing about the noise.
pub const MIN_REQUESTS: u64 = 5;
/// Where the noise is not known, a change must be this many times the least that is set.
const FEW_REQUESTS_FACTOR: f64 = 1.5;
/// The tail is mostly the machine's doing, so its intervals must be this many times the least
/// change apart.
const TAIL_FACTOR: f64 = 5.0;
/// A smaller change in the calls per request comes from the mix of requests, not from the code.
const MIN_CALLS: f64 = 0.5;
/// The same holds for a change in a frame's count that is less than this part of it.
const MIN_COUNT_CHANGE: f64 = 0.02;
/// A smaller change in the fraction of failed requests is a few stray failures.
const MIN_ERRORS: f64 = 0.01;
/// A frame with less than this part of the largest frame's change explains too little to be listed.
const MIN_FRAME_CHANGE: f64 = 0.1;
/// The list of frames is for a reader, who needs only the largest.
const MAX_FRAMES: usize = 8;

/// What changed between two runs.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    /// The version of this layout.
    pub schema: u32,
    /// The endpoints that both runs have.
    pub endpoints: Vec<EndpointDiff>,
    /// The endpoints that are gone. A name that several services have is followed by its service.
    pub only_before: Vec<Arc<str>>,
    /// The endpoints that are new, named in the same way.
    pub only_after: Vec<Arc<str>>,
    /// The findings that are new, fixed and remaining.
    pub findings: Findings,
}

/// An endpoint that both runs have.
#[derive(Clone, Debug, Serialize)]
pub struct EndpointDiff {
    /// Its name in the later run.
    pub name: Arc<str>,
    /// Its service in the later run, where that is known.
    pub service: Option<Arc<str>>,
    /// Its requests before and after.
    pub counts: [u64; 2],
    /// Its throughput.
    pub per_second: Change,
    /// The median duration.
    pub p50_ms: Change,
    /// The 99th percentile of the duration.
    pub p99_ms: Change,
    /// The mean number of statements and other calls.
    pub calls_per_request: Change,
    /// The fraction of its requests that failed.
    pub errors: Change,
    /// What accounts for a change, the largest first.
    pub frames: Vec<FrameDiff>,
}

/// The spans or calls of one name, per request, before and after.
#[derive(Clone, Debug, Serialize)]
pub struct FrameDiff {
    /// The name of the spans or calls.
    pub name: Arc<str>,
    /// Their own time on the critical path.
    pub self_ms: [f64; 2],
    /// How often they ran.
    pub count: [f64; 2],
}

impl Baseline {
    /// Makes doubtful what `config` silences. A saved report keeps all its causes, so that the
    /// present configuration decides and not the one that it was saved with.
    pub fn silenced(mut self, config: &Config) -> Self {
        for cause in &mut self.causes {
            let subject = cause.subjects.join("; ");
            if config.reason_to_silence(cause.rule, &cause.endpoint, &subject).is_some() {
                cause.standing = Standing::Doubtful;
            }
        }
        self
    }

    /// The names of the endpoints that `other` lacks.
    pub fn only_here(&self, other: &Self) -> Vec<Arc<str>> {
        let labels = Labels::new(self);
        let unpaired = other.pair(self).into_iter().filter(|(twin, _)| twin.is_none());
        unpaired.map(|(_, it)| labels.of(&it.name, &it.service).into()).collect()
    }

    /// Each endpoint of `after`, with the same one here if there is one.
    pub fn pair<'a>(&'a self, after: &'a Self) -> Vec<(Option<&'a Profile>, &'a Profile)> {
        let services = Services::new(self, after);
        let key = |it: &Profile| (it.group, identity(&it.name));
        let mut earlier = HashMap::<_, Vec<&Profile>>::default();
        self.endpoints.iter().for_each(|it| earlier.entry(key(it)).or_default().push(it));
        let twin = |later: &Profile| {
            let alike = earlier.get(&key(later))?.iter().copied();
            let same = alike.filter(|it| services.are_same(&it.service, &later.service));
            same.min_by_key(|it| it.service != later.service)
        };
        after.endpoints.iter().map(|later| (twin(later), later)).collect()
    }
}

impl Diff {
    /// Compares two runs per request, so their lengths may differ.
    pub fn new(before: &Baseline, after: &Baseline, thresholds: &Thresholds) -> Self {
        let pairs = before.pair(after).into_iter();
        let endpoints =
            pairs.filter_map(|(before, after)| Some(EndpointDiff::new(before?, after, thresholds)));
        Self {
            schema: 1,
            endpoints: endpoints.collect(),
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
            * if before.count.min(after.count) < MIN_REQUESTS { FEW_REQUESTS_FACTOR } else { 1.0 };
        let by_least = |a: Estimate, b: Estimate| a.value >= b.value * (1.0 + least);
        let mut diff = Self {
            name: after.name.clone(),
            service: after.service.clone(),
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

    /// Whether the duration, the calls or the errors of its requests have really changed.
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
        (self.count[1] - self.count[0]).abs() >= MIN_CALLS.max(self.count[0] * MIN_COUNT_CHANGE)
    }
}

/// The frames whose time changed most, and those that run more or less often.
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
    let least = frames.first().map_or(0.0, |largest| largest.extra_ms().abs() * MIN_FRAME_CHANGE);
    frames.retain(|frame| frame.extra_ms().abs() > least || frame.has_other_count());
    frames.truncate(MAX_FRAMES);
    frames
}
