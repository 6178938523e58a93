//! `hot-key`: one cache key takes a large part of all commands.
//!
//! Each process hashes keys under a secret of its own, so keys are counted in each. Where replicas
//! each have a hot key of the same pattern, those are taken to be one key.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::{ArgHash, Nanos};

use super::Call;
use crate::aggregate::{PathId, Summary};
use crate::model::{ProcessId, Weight};
use crate::report::{Confidence, Finding, Rule};
use crate::text::{count, mean, percent};

/// With this many counters, no count is low by more than 0.2% of all commands.
const COUNTERS: usize = 512;
const MIN_CALLS: u64 = 100;
/// In a process that makes only a few commands, any key has a large part of them.
const MIN_CALLS_IN_PROCESS: u64 = 10;
/// Of all time.
const MIN_TIME_SHARE: f64 = 0.01;

#[derive(Default)]
struct Counter {
    /// Falls whenever a key finds no room (Misra and Gries).
    credit: u64,
    calls: u64,
    whole_run_calls: f64,
    time: Nanos,
    calls_by_path: BTreeMap<PathId, u64>,
}

/// The keys of one process.
#[derive(Default)]
struct Keys {
    counters: HashMap<ArgHash, Counter>,
    commands: u64,
}

/// A key that is hot in one process.
struct Hot<'a> {
    process: ProcessId,
    /// All commands of that process.
    commands: u64,
    counter: &'a Counter,
    /// Where it is used most.
    path: PathId,
}

#[derive(Default)]
pub(super) struct HotKey(BTreeMap<ProcessId, Keys>);

impl HotKey {
    pub fn observe(&mut self, call: Call<'_>, weight: Weight) {
        let Keys { counters, commands } = self.0.entry(call.span.process).or_default();
        *commands += 1;
        // A queue is one key by design.
        let Some(key) =
            call.key().filter(|_| !call.span.facts.args.unseen && !call.shape.may_dequeue)
        else {
            return;
        };
        if counters.len() == COUNTERS && !counters.contains_key(&key) {
            return counters.retain(|_, counter| {
                counter.credit -= 1;
                counter.credit > 0
            });
        }
        let counter = counters.entry(key).or_default();
        *counter.calls_by_path.entry(call.path).or_default() += 1;
        (counter.credit, counter.calls) = (counter.credit + 1, counter.calls + 1);
        counter.whole_run_calls += weight.get();
        counter.time += call.span.duration();
    }

    pub fn findings(&self, summary: &Summary<'_>) -> Vec<Finding> {
        // By pattern and rank, so that the hottest keys of all processes come together.
        let mut keys = BTreeMap::<(&str, usize), Vec<Hot<'_>>>::new();
        for (process, of_process) in &self.0 {
            let mut ranks = HashMap::<&str, usize>::default();
            for hot in of_process.hot(*process, summary) {
                let pattern = &*summary.frame(hot.path).name;
                let rank = ranks.entry(pattern).or_default();
                *rank += 1;
                keys.entry((pattern, *rank)).or_default().push(hot);
            }
        }
        let mut keys = Vec::from_iter(keys.into_values());
        keys.sort_by_key(|key| Reverse(calls(key)));
        keys.iter().filter_map(|key| finding(key, summary)).collect()
    }
}

impl Keys {
    /// The hottest first.
    fn hot(&self, process: ProcessId, summary: &Summary<'_>) -> Vec<Hot<'_>> {
        let is_hot = |it: &&Counter| {
            it.calls >= MIN_CALLS_IN_PROCESS
                && it.calls as f64 / self.commands as f64 >= summary.thresholds.hot_key_share.0
        };
        let hot = self.counters.values().filter(is_hot).filter_map(|counter| {
            let selected = counter.calls_by_path.iter().filter(|(id, _)| summary.includes(**id));
            let (&path, _) = selected.max_by_key(|(_, calls)| **calls)?;
            Some(Hot { process, commands: self.commands, counter, path })
        });
        let mut hot = Vec::from_iter(hot);
        hot.sort_by_key(|it| (Reverse(it.counter.calls), it.path, it.counter.time));
        hot
    }
}

fn calls(key: &[Hot<'_>]) -> u64 {
    key.iter().map(|it| it.counter.calls).sum()
}

fn finding(key: &[Hot<'_>], summary: &Summary<'_>) -> Option<Finding> {
    let time: Nanos = key.iter().map(|it| it.counter.time).sum();
    if calls(key) < MIN_CALLS || time.share_of(summary.total_time()) < MIN_TIME_SHARE {
        return None;
    }
    let path = key.iter().max_by_key(|it| it.counter.calls)?.path;
    let commands: u64 = key.iter().map(|it| it.commands).sum();
    let whole_run_calls = key.iter().map(|it| it.counter.whole_run_calls).sum();
    let rate = summary.presence.per_second(whole_run_calls, key.iter().map(|it| it.process));
    let mut evidence = format!(
        "One key of this pattern takes {} of {} cache commands, {} a second.",
        percent(calls(key) as f64 / commands as f64),
        count(commands),
        mean(rate)
    );
    if key.len() > 1 {
        evidence += &format!(
            " Each of {} processes has such a key, and they are taken to be the same.",
            count(key.len() as u64)
        );
    }
    let (endpoint, pattern) = (summary.frame(summary.paths[path].endpoint), summary.frame(path));
    let reason = "the counts are measured, but a load test may use fewer keys than real traffic";
    Some(Finding {
        service: endpoint.service.clone(),
        evidence,
        fix: "One server takes all of that. Keep a short-lived copy in the process, or spread the \
              key over several."
            .to_owned(),
        location: summary.location(path).cloned(),
        items_per_second: Some(rate),
        ..Finding::observation(
            Rule::HotKey,
            &endpoint.name,
            &pattern.name,
            Confidence::Medium,
            reason,
        )
    })
}
