//! `cache-stampede`: while one request loads what the cache lacks, others miss too and load it again.

use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::{ArgHash, Args, Nanos, Protocol};

use super::Call;
use crate::aggregate::{PathId, Summary};
use crate::model::{Effect, FrameId, ProcessId, are_serial};
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{count, counted};

/// Loads are digested this many at a time.
const BLOCK: usize = 16_384;
const MIN_HERD: usize = 4;

/// The first backend call after a miss.
#[derive(Clone)]
struct Load {
    process: ProcessId,
    key: ArgHash,
    frame: FrameId,
    arguments: (Args, Option<u32>),
    /// When the cache was asked, at the latest.
    missed: Nanos,
    end: Nanos,
    critical: Nanos,
    path: PathId,
    lookup: PathId,
    is_transparent: bool,
    is_inferred: bool,
}

/// Sums over the loads that another made needless.
#[derive(Clone)]
struct Followers {
    count: u64,
    critical: Nanos,
    largest_herd: usize,
    example: Load,
}

#[derive(Clone, Default)]
pub(super) struct CacheStampede {
    loads: Vec<Load>,
    followers: BTreeMap<PathId, Followers>,
}

impl CacheStampede {
    pub fn observe(&mut self, mut calls: Vec<Call<'_>>, seen: &Observed<'_>) {
        calls.sort_by_key(|call| call.span.start);
        let verb = |call: &Call<'_>| {
            seen.frames[call.span.frame].name.split(' ').next().unwrap_or_default()
        };
        let writes = calls.iter().filter(|call| call.shape.has_key && verb(call).contains("SET"));
        let filled: HashMap<ArgHash, Nanos> =
            writes.filter_map(|call| Some((call.key()?, call.span.latest_start()))).collect();
        let mut miss: Option<(ArgHash, Call<'_>)> = None;
        for call in calls {
            if call.shape.protocol == Protocol::Cache {
                // Where the reply is not recorded, a miss shows in the write that follows.
                let missed = |key: &ArgHash| {
                    call.span
                        .facts
                        .rows
                        .map_or(filled.get(key).is_some_and(|at| *at > call.span.end), |rows| {
                            rows == 0
                        })
                };
                let key = call.key().filter(|key| {
                    call.shape.effect == Effect::Read && !call.span.facts.args.unseen && missed(key)
                });
                miss = key.map(|key| (key, call));
            } else if let Some((key, lookup)) = miss.take_if(|(_, lookup)| {
                call.shape.effect <= Effect::Write && are_serial(lookup.span, call.span)
            }) && call.shape.effect != Effect::Write
            {
                self.loads.push(Load {
                    process: call.span.process,
                    key,
                    frame: call.span.frame,
                    arguments: call.span.arguments(),
                    missed: lookup.span.latest_start(),
                    end: call.span.end,
                    critical: seen.timings[call.id].critical,
                    path: call.path,
                    lookup: lookup.path,
                    is_transparent: seen.is_plain_read(call.id),
                    is_inferred: lookup.span.facts.rows.is_none(),
                });
            }
        }
        if self.loads.len() >= BLOCK {
            self.digest();
        }
    }

    fn digest(&mut self) {
        let mut alike = HashMap::<_, Vec<Load>>::default();
        self.loads.drain(..).for_each(|load| {
            alike
                .entry((load.process, load.key, load.frame, load.arguments))
                .or_default()
                .push(load)
        });
        for mut loads in alike.into_values() {
            loads.sort_by_key(|load| (load.missed, load.end));
            let mut rest = loads.as_slice();
            while let Some((leader, later)) = rest.split_first() {
                let herd;
                (herd, rest) =
                    later.split_at(later.partition_point(|load| load.missed < leader.end));
                for load in herd.iter().filter(|_| herd.len() + 1 >= MIN_HERD) {
                    let sums = self.followers.entry(load.path).or_insert(Followers {
                        count: 0,
                        critical: Nanos::ZERO,
                        largest_herd: 0,
                        example: load.clone(),
                    });
                    (sums.count, sums.critical) = (sums.count + 1, sums.critical + load.critical);
                    sums.largest_herd = sums.largest_herd.max(herd.len() + 1);
                    if load.missed < sums.example.missed {
                        sums.example = load.clone();
                    }
                }
            }
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let mut whole = self.clone();
        whole.digest();
        let candidate = |(anchor, sums): (PathId, Followers)| {
            let (confidence, reason) = match sums.example.is_transparent {
                true if sums.example.is_inferred => {
                    (Confidence::Medium, "the reply is not recorded, but the key is set afterwards")
                }
                true => (Confidence::High, "the key and all arguments are seen, and are the same"),
                false => (
                    Confidence::Low,
                    "the key is the same, but the call's arguments cannot be seen",
                ),
            };
            let mut candidate = Candidate {
                claims: vec![(anchor, sums.critical)],
                evidence: format!(
                    "After a miss on {}, up to {} requests make this call at once. {} repeated one that was under way.",
                    summary.frame(sums.example.lookup).name,
                    count(sums.largest_herd as u64),
                    counted(sums.count, "call")
                ),
                fix: "Let one request load the value while the others wait for it (a lock per key, or moka's `get_with`), or refresh it before it expires.".to_owned(),
                ..Candidate::of_path(Rule::CacheStampede, anchor, confidence, reason, summary)
            };
            candidate.is_significant = candidate.reaches(summary.thresholds.loop_share, summary);
            candidate
        };
        whole.followers.into_iter().map(candidate).collect()
    }
}
