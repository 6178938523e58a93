//! `hot-key`: one cache key takes a large part of all commands.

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

struct Counter {
    /// Falls whenever a key finds no room (Misra and Gries).
    weight: u64,
    calls: u64,
    time: Nanos,
    path: PathId,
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
        let Some(key) = call.key().filter(|_| !call.span.args.unseen && !call.shape.dequeues)
        else {
            return;
        };
        if self.counters.len() == COUNTERS && !self.counters.contains_key(&key) {
            return self.counters.retain(|_, counter| {
                counter.weight -= 1;
                counter.weight > 0
            });
        }
        let counter = self.counters.entry(key).or_insert(Counter {
            weight: 0,
            calls: 0,
            time: Nanos::ZERO,
            path: call.path,
        });
        (counter.weight, counter.calls) = (counter.weight + 1, counter.calls + 1);
        counter.time += call.span.duration();
    }

    pub fn findings(&self, summary: &Summary<'_>) -> Vec<Finding> {
        let part = |counter: &Counter| counter.calls as f64 / self.commands as f64;
        let is_hot = |it: &&Counter| {
            it.calls >= MIN_CALLS
                && part(it) >= summary.thresholds.hot_key_share.0
                && it.time.share_of(summary.total_time()) >= MIN_TIME_SHARE
                && summary.includes(it.path)
        };
        let mut hot: Vec<&Counter> = self.counters.values().filter(is_hot).collect();
        hot.sort_by_key(|it| (std::cmp::Reverse(it.calls), it.path, it.time));
        let finding = |counter: &Counter| {
            let (rate, endpoint) = (
                summary.per_second(counter.calls),
                summary.frame(summary.paths[counter.path].endpoint),
            );
            let reason =
                "the counts are measured, but a load test may use fewer keys than real traffic";
            Finding {
                evidence: format!("One key of this pattern takes {} of {} cache commands, {} a second.", percent(part(counter)), count(self.commands), mean(rate)),
                fix: "One server takes all of that. Keep a short-lived copy in the process, or spread the key over several.".to_owned(),
                location: summary.location(counter.path).cloned(),
                items_per_second: Some(rate),
                ..Finding::observation(Rule::HotKey, &endpoint.name, &summary.frame(counter.path).name, Confidence::Medium, reason)
            }
        };
        hot.into_iter().map(finding).collect()
    }
}
