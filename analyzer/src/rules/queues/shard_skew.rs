//! `shard-skew`: one of a job's parallel workers finishes long after the others.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::{NodeId, Request, Role};
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{duration, mean};

/// How many times the usual worker's time the slowest must take.
const MIN_SKEW: u64 = 2;

/// Sums over the groups of workers that were skewed.
#[derive(Default)]
struct Skews {
    groups: u64,
    workers: u64,
    slowest: Nanos,
    usual: Nanos,
    /// What an even split would take off the job.
    saving: Nanos,
}

#[derive(Default)]
pub(super) struct ShardSkew(BTreeMap<PathId, Skews>);

impl ShardSkew {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let request = seen.request;
        let role = |id: NodeId| seen.frames[request[id].frame].role;
        if role(Request::ROOT) == Role::Server {
            return;
        }
        let is_straggler = |id: &NodeId| {
            seen.timings[*id].critical * 5 >= request.duration() && role(*id) == Role::Span
        };
        for slowest in request.ids().skip(1).filter(is_straggler) {
            let (span, parent) = (&request[slowest], request.parent(slowest).unwrap_or_default());
            let workers =
                request.children(parent).map(|id| &request[id]).filter(|it| it.frame == span.frame);
            // With more parts than threads, the late starters even things out.
            let began_together = workers.clone().all(|it| {
                let apart = (it.start - span.latest_start()) + (span.start - it.latest_start());
                apart * 10 <= span.duration() && it.end > span.start
            });
            if !began_together {
                continue;
            }
            let mut times: Vec<Nanos> = workers.map(|it| it.duration()).collect();
            times.sort_unstable();
            let usual = times[(times.len() - 1) / 2];
            if times.len() > 1 && span.duration() >= usual * MIN_SKEW {
                let even = times.iter().copied().sum::<Nanos>() / times.len() as u64;
                let skews = self.0.entry(seen.paths[slowest]).or_default();
                skews.groups += 1;
                skews.workers += times.len() as u64;
                skews.slowest += span.duration();
                skews.usual += usual;
                skews.saving += (span.duration() - even).min(seen.timings[slowest].slack);
            }
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let candidate = |(&anchor, skews): (&PathId, &Skews)| {
            let [slowest, usual] =
                [skews.slowest, skews.usual].map(|sum| duration((sum / skews.groups).as_millis()));
            let workers = mean(skews.workers as f64 / skews.groups as f64);
            let mut candidate = Candidate {
                claims: vec![(anchor, skews.saving)],
                saving: Some(skews.saving),
                evidence: format!("The slowest of {workers} parallel workers takes {slowest}, and the usual one {usual}."),
                fix: "Split the work evenly, or into many small parts that the workers take from a queue.".to_owned(),
                ..Candidate::of_path(Rule::ShardSkew, anchor, Confidence::High, "the workers start together", summary)
            };
            candidate.is_significant = candidate.reaches(summary.thresholds.wait_share, summary);
            candidate
        };
        self.0.iter().map(candidate).collect()
    }
}
