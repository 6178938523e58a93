//! One call shape, many times in a request. By its pace it is `n-plus-one`, `capped-concurrency` or
//! `fan-out`, and with unchanging arguments `repeated-call`.

mod advice;
mod detect;
mod pace;
mod predict;
mod runs;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use self::detect::Loop;
use self::pace::Pace;
use self::runs::Arguments;
pub(super) use self::runs::waits_for;
use super::candidate::Candidate;
use super::{Observed, Partition, trips};
use crate::aggregate::{PathId, Sightings, Summary};
use crate::model::NodeId;

/// The part of the advice for a loop that does not hold for a contended callee.
pub(super) const OR_CONCURRENTLY: &str =
    " If the service has none for that, make the calls concurrently.";

/// The loops through one call site, over all requests.
#[derive(Default)]
struct Site {
    requests: Sightings,
    calls: u64,
    most_calls: u64,
    critical: Nanos,
    has_other_arguments: bool,
    looper: Option<PathId>,

    /// What belongs to a whole loop is kept with its first site: the time at each pace, the saving
    /// and the trips.
    paces: BTreeMap<Pace, Nanos>,
    saving: Nanos,
    trips: BTreeMap<PathId, Nanos>,
    /// Sites that have taken turns with this one.
    partners: std::collections::BTreeSet<PathId>,
}

#[derive(Default)]
pub(super) struct Loops {
    sites: BTreeMap<PathId, Site>,
}

/// The calls of a request that recur.
pub(super) struct Recurring {
    pub in_loops: Vec<NodeId>,
    pub in_polls: Vec<NodeId>,
}

impl Loops {
    pub fn observe(&mut self, seen: &Observed<'_>) -> Recurring {
        let (mut loops, in_polls) = detect::loops(seen);
        let first_site = |found: &Loop| found.runs.iter().map(|run| seen.paths[run.calls[0]]).min();
        loops.sort_by_cached_key(first_site);
        let mut calls_at = BTreeMap::<PathId, u64>::new();
        // Parallel shards run the same loop, and one fix mends them all.
        for shards in loops.chunk_by(|a, b| first_site(a) == first_site(b)) {
            if let Some(first) = first_site(&shards[0]) {
                self.add_loop(first, shards, &mut calls_at, seen);
            }
        }
        for (path, calls) in calls_at {
            let site = self.sites.entry(path).or_default();
            site.requests.note(seen.measured);
            site.calls += calls;
            site.most_calls = site.most_calls.max(calls);
        }
        let in_loops =
            loops.into_iter().flat_map(|found| found.runs).flat_map(|run| run.calls).collect();
        Recurring { in_loops, in_polls }
    }

    fn add_loop(
        &mut self,
        first: PathId,
        shards: &[Loop],
        calls_at: &mut BTreeMap<PathId, u64>,
        seen: &Observed<'_>,
    ) {
        let mut critical = Nanos::ZERO;
        for run in shards.iter().flat_map(|found| &found.runs) {
            let path = seen.paths[run.calls[0]];
            let on_path: Nanos = run.calls.iter().map(|call| seen.timings[*call].critical).sum();
            critical += on_path;
            *calls_at.entry(path).or_default() += run.calls.len() as u64;
            let site = self.sites.entry(path).or_default();
            site.critical += on_path;
            site.looper.get_or_insert(seen.paths[run.looper]);
            site.has_other_arguments |= run.arguments != Arguments::Same;
            site.partners.insert(first);
        }
        let site = self.sites.entry(first).or_default();
        critical +=
            trips::claim(shards.iter().flat_map(|found| &found.trips), &mut site.trips, seen);
        shards
            .iter()
            .for_each(|found| *site.paces.entry(found.pace).or_default() += critical + Nanos(1));
        let cuts: Vec<_> =
            shards.iter().flat_map(|found| predict::cuts(found, seen.request)).collect();
        site.saving += seen.saving(&cuts, critical);
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let sites: Vec<(PathId, &Site)> =
            self.sites.iter().map(|(path, site)| (*path, site)).collect();
        let mut partition = Partition::new(sites.len());
        for (at, (_, site)) in sites.iter().enumerate() {
            let partners = site
                .partners
                .iter()
                .filter_map(|path| sites.binary_search_by_key(path, |it| it.0).ok());
            partners.for_each(|partner| partition.join(at, partner));
        }
        partition
            .split(sites)
            .iter()
            .filter_map(|members| advice::candidate(members, summary))
            .collect()
    }
}
