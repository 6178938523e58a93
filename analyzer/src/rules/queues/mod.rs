//! Rules about waiting: for a worker, a connection, a lock or a straggler.

mod backlog;
mod blocking_poll;
mod contention;
mod executor_queue;
mod pool_wait;
mod shard_skew;
mod stalled;
#[cfg(test)]
mod tests;

use super::Observed;
use super::candidate::Candidate;
use crate::aggregate::{PathId, Summary};
use crate::model::{Role, Wait};
use crate::report::Finding;

#[derive(Default)]
pub(super) struct QueueRules {
    blocking_poll: blocking_poll::BlockingPoll,
    executor_queue: executor_queue::ExecutorQueue,
    pub contention: contention::Contention,
    pool_wait: pool_wait::PoolWait,
    shard_skew: shard_skew::ShardSkew,
}

impl QueueRules {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        self.blocking_poll.observe(seen);
        self.executor_queue.observe(seen);
        self.contention.observe(seen);
        self.pool_wait.observe(seen);
        self.shard_skew.observe(seen);
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let mut candidates = self.blocking_poll.candidates(summary);
        let mut blockers = Vec::from_iter(candidates.iter().filter(|it| it.is_shown_by_default()));
        blockers.sort_by_key(|it| it.time());
        let blockers = Vec::from_iter(blockers.into_iter().rev().map(|it| it.anchor));
        candidates.extend(self.executor_queue.candidates(summary, &blockers));
        candidates.extend(self.pool_wait.candidates(summary));
        candidates.extend(self.contention.candidates(summary));
        candidates.extend(self.shard_skew.candidates(summary));
        candidates
    }
}

/// The findings that have no share.
pub(super) fn observations(summary: &Summary<'_>) -> Vec<Finding> {
    stalled::findings(summary).into_iter().chain(backlog::findings(summary)).collect()
}

/// The paths of one kind of wait, by endpoint.
fn waits_by_endpoint(
    summary: &Summary<'_>,
    kind: Wait,
) -> std::collections::BTreeMap<PathId, Vec<PathId>> {
    let mut waits = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (id, path) in
        summary.selected_paths().filter(|(id, _)| summary.frame(*id).role == Role::Wait(kind))
    {
        waits.entry(path.endpoint).or_default().push(id);
    }
    waits
}
