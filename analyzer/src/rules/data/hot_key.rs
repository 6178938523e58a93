//! `hot-key`: one cache key takes a large part of all commands.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::{ArgHash, Nanos};

use super::Call;
use crate::aggregate::{PathId, Summary};
use crate::report::{Confidence, Finding, Rule};
use crate::text::{count, mean, percent};

/// With this many counters, no count is low by more than 0.2% of all commands.
const COUNTERS: usize = 512;
const MIN_CALLS: u64 = 100;
/// Of all time.
const MIN_TIME_SHARE: f64 = 0.01;

#[derive(Default)]
struct Counter {
    /// Falls whenever a key finds no room (Misra and Gries).
    weight: u64,
    calls: u64,
    time: Nanos,
    calls_by_path: BTreeMap<PathId, u64>,
}

#[derive(Default)]
pub(super) struct HotKey {
    counters: HashMap<ArgHash, Counter>,
    commands: u64,
}

impl HotKey {
    pub fn observe(&mut self, call: Call<'_>) {
        self.commands += 1;
        // A queue is one key by design.
        let Some(key) = call.key().filter(|_| !call.span.args.unseen && !call.shape.may_dequeue)
        else {
            return;
        };
        if self.counters.len() == COUNTERS && !self.counters.contains_key(&key) {
            return self.counters.retain(|_, counter| {
                counter.weight -= 1;
                counter.weight > 0
            });
        }
        let counter = self.counters.entry(key).or_default();
        *counter.calls_by_path.entry(call.path).or_default() += 1;
        (counter.weight, counter.calls) = (counter.weight + 1, counter.calls + 1);
        counter.time += call.span.duration();
    }

    pub fn findings(&self, summary: &Summary<'_>) -> Vec<Finding> {
        let part = |counter: &Counter| counter.calls as f64 / self.commands as f64;
        let is_hot = |it: &&Counter| {
            it.calls >= MIN_CALLS
                && part(it) >= summary.thresholds.hot_key_share.0
                && it.time.share_of(summary.total_time()) >= MIN_TIME_SHARE
        };
        let busiest_path = |counter: &Counter| {
            let selected =
                counter.calls_by_path.iter().filter(|(path, _)| summary.includes(**path));
            selected.max_by_key(|(_, calls)| **calls).map(|(path, _)| *path)
        };
        let hot = self.counters.values().filter(is_hot);
        let mut hot = Vec::from_iter(hot.filter_map(|it| Some((it, busiest_path(it)?))));
        hot.sort_by_key(|(it, path)| (Reverse(it.calls), *path, it.time));
        let finding = |(counter, path): (&Counter, PathId)| {
            let rate = Nanos::millis(1_000).share_of(summary.whole_run) * counter.calls as f64;
            let endpoint = summary.frame(summary.paths[path].endpoint);
            let reason =
                "the counts are measured, but a load test may use fewer keys than real traffic";
            Finding {
                evidence: format!("One key of this pattern takes {} of {} cache commands, {} a second.", percent(part(counter)), count(self.commands), mean(rate)),
                fix: "One server takes all of that. Keep a short-lived copy in the process, or spread the key over several.".to_owned(),
                location: summary.location(path).cloned(),
                items_per_second: Some(rate),
                ..Finding::observation(Rule::HotKey, &endpoint.name, &summary.frame(path).name, Confidence::Medium, reason)
            }
        };
        hot.into_iter().map(finding).collect()
    }
}
