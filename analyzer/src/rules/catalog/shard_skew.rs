//! `shard-skew`: one of a job's parallel workers finishes long after the others.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use crate::aggregate::PathId;
use crate::model::{NodeId, Request, Role};
use crate::rules::words::{Diagnosis, Wording, Words};
use crate::rules::{Candidate, Certainty, Context, Detector, Observed, Rule};
use crate::text::{duration, mean};

/// The slowest worker must take this many times as long as the usual one. Less may be chance.
const MIN_SKEW: u64 = 2;
/// A worker with less than this share of the job does not hold it up much.
const MIN_STRAGGLER_SHARE: f64 = 0.2;
/// Workers began together if their starts are within this part of the slowest one's time.
const MAX_START_SPREAD: f64 = 0.1;

/// Sums over the groups of workers that were skewed.
#[derive(Clone, Default)]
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

impl Detector for ShardSkew {
    fn observe(&mut self, seen: &Observed<'_>) {
        let request = seen.request;
        let role = |id: NodeId| seen.frames[request[id].frame].role;
        if role(Request::ROOT) == Role::Server {
            return;
        }
        let least = request.duration().scaled(MIN_STRAGGLER_SHARE);
        let is_straggler =
            |id: &NodeId| seen.timings[*id].critical >= least && role(*id) == Role::Span;
        for slowest in request.ids().skip(1).filter(is_straggler) {
            let (span, parent) = (&request[slowest], request.parent(slowest).unwrap_or_default());
            let workers =
                request.children(parent).map(|id| &request[id]).filter(|it| it.frame == span.frame);
            // With more parts than threads, the late starters even things out.
            let began_together = workers.clone().all(|it| {
                let apart = (it.start - span.latest_start()) + (span.start - it.latest_start());
                apart <= span.duration().scaled(MAX_START_SPREAD) && it.end > span.start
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

    fn candidates(&self, context: &Context<'_>) -> Vec<Candidate> {
        let certainty = Certainty::high("the workers start together");
        let candidate = |(&anchor, skews): (&PathId, &Skews)| Candidate {
            claims: vec![(anchor, skews.saving)],
            saving: Some(skews.saving),
            ..Candidate::new(Rule::ShardSkew, anchor, certainty, skews.clone(), context.summary)
        };
        let candidates = self.0.iter().map(candidate);
        candidates.map(|it| it.significant_from(context.thresholds.wait_share, context)).collect()
    }
}

impl Diagnosis for Skews {
    fn words(&self, _: &Wording) -> Words {
        let evidence = format!(
            "The slowest of {} parallel workers takes {}, and the usual one {}.",
            mean(self.workers as f64 / self.groups as f64),
            duration((self.slowest / self.groups).as_millis()),
            duration((self.usual / self.groups).as_millis())
        );
        let fix =
            "Split the work evenly, or into many small parts that the workers take from a queue.";
        Words::new(evidence, fix)
    }
}
