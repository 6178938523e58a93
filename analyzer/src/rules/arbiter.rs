//! Sees that no time is blamed twice. Of candidates that claim the same time, the most specific
//! with the largest saving is shown, with the others under it. Hotspots get what is left.

use std::cmp::Reverse;

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::candidate::Candidate;
use super::{Verdict, hotspot};
use crate::aggregate::{PathId, Summary};
use crate::report::{Finding, Rule};

/// Of all time. Anything less would be shown as 0.0%.
const MIN_SHARE: f64 = 0.000_5;

pub(super) fn decide(mut candidates: Vec<Candidate>, summary: &Summary<'_>, all: bool) -> Verdict {
    for it in &mut candidates {
        it.is_significant &= it.share(summary) >= MIN_SHARE;
    }
    candidates.retain(|it| summary.includes(it.anchor) && it.is_trusted(summary));
    candidates.sort_by_cached_key(|it| {
        (!it.is_shown_by_default(), it.rule, Reverse(it.saving), it.anchor, it.subjects.clone())
    });
    let mut causes = Vec::from_iter(candidates.iter().map(|it| it.to_cause(summary)));
    candidates.retain(|it| all || it.is_shown_by_default());
    let mut ledger = Ledger::default();
    let mut findings: Vec<Finding> = Vec::new();
    for mut candidate in candidates {
        if let Some(holder) = ledger.rival_of(&candidate, summary) {
            if candidate.rule != findings[holder].rule {
                findings[holder].alternatives.push(candidate.into_finding(summary));
            }
            continue;
        }
        candidate
            .own_claims
            .iter_mut()
            .for_each(|(id, time)| *time = ledger.free(*id, summary).min(*time));
        if candidate.is_shown_by_default() {
            ledger.enter(&candidate, findings.len(), summary);
        }
        findings.push(candidate.into_finding(summary));
    }
    // An estimate of queueing is too rough for what it leaves over to be a finding.
    let is_mostly_queued = |id: PathId| {
        ledger.own_claimed.get(&id).is_some_and(|(finding, time)| {
            findings[*finding].rule == Rule::ExecutorQueue
                && *time * 3 > summary.paths[id].unexplained
        })
    };
    let unclaimed = summary
        .paths
        .iter()
        .map(|(id, _)| ledger.free(id, summary) * u64::from(!is_mostly_queued(id)));
    let unclaimed: Vec<Nanos> = unclaimed.collect();
    let hotspots = hotspot::candidates(summary, &unclaimed).into_iter();
    for candidate in hotspots.filter(|it| it.is_trusted(summary)) {
        causes.push(candidate.to_cause(summary));
        if candidate.is_shown_by_default() {
            ledger.marks.extend(candidate.own_claims.iter().map(|(id, _)| (*id, Rule::Hotspot)));
        }
        if all || candidate.is_shown_by_default() {
            findings.push(candidate.into_finding(summary));
        }
    }
    findings.sort_by(|a, b| b.share.total_cmp(&a.share).then_with(|| a.subject.cmp(&b.subject)));
    Verdict { findings, causes, marks: ledger.marks }
}

/// Which finding explains which time.
#[derive(Default)]
struct Ledger {
    /// For a claimed path, the finding and the fraction of its time.
    claimed: HashMap<PathId, (usize, f64)>,
    /// For a path with claims further down, one such finding and their time.
    claimed_below: HashMap<PathId, (usize, Nanos)>,
    /// For a path with claims on its own time, one such finding and their sum.
    own_claimed: HashMap<PathId, (usize, Nanos)>,
    marks: HashMap<PathId, Rule>,
}

impl Ledger {
    /// The finding that already explains most of a candidate's time.
    fn rival_of(&self, candidate: &Candidate, summary: &Summary<'_>) -> Option<usize> {
        let overlaps = candidate.claims.iter().filter_map(|&(id, time)| {
            let above = summary.paths.upwards(id).find_map(|id| self.claimed.get(&id));
            let above = above.map(|&(finding, fraction)| (finding, time.scaled(fraction)));
            above.or(self.claimed_below.get(&id).copied())
        });
        let own_overlaps = candidate.own_claims.iter().filter_map(|&(id, time)| {
            let above = || summary.paths.upwards(id).find_map(|id| Some(self.claimed.get(&id)?.0));
            let finding = self.own_claimed.get(&id).map(|(finding, _)| *finding).or_else(above)?;
            Some((finding, time - self.free(id, summary)))
        });
        let overlaps: Vec<(usize, Nanos)> = overlaps.chain(own_overlaps).collect();
        let disputed: Nanos = overlaps.iter().map(|(_, time)| *time).sum();
        let largest = overlaps.into_iter().max_by_key(|(_, time)| *time);
        largest.filter(|_| disputed * 2 >= candidate.time()).map(|(finding, _)| finding)
    }

    fn enter(&mut self, candidate: &Candidate, finding: usize, summary: &Summary<'_>) {
        for &(id, time) in &candidate.claims {
            let (_, fraction) = self.claimed.entry(id).or_insert((finding, 0.0));
            *fraction = (*fraction + time.share_of(summary.paths[id].critical)).min(1.0);
            for above in summary.paths.upwards(id).skip(1) {
                self.claimed_below.entry(above).or_insert((finding, Nanos::ZERO)).1 += time;
            }
            self.marks.entry(id).or_insert(candidate.rule);
        }
        for &(id, time) in &candidate.own_claims {
            self.own_claimed.entry(id).or_insert((finding, Nanos::ZERO)).1 += time;
            if time * 2 > summary.paths[id].critical {
                self.marks.entry(id).or_insert(candidate.rule);
            }
        }
    }

    /// How much of a path's own time no finding has claimed.
    fn free(&self, id: PathId, summary: &Summary<'_>) -> Nanos {
        let claims = summary.paths.upwards(id).filter_map(|id| self.claimed.get(&id));
        let fraction: f64 = claims.map(|(_, taken)| 1.0 - taken).product();
        summary.paths[id].unexplained.scaled(fraction)
            - self.own_claimed.get(&id).map_or(Nanos::ZERO, |(_, taken)| *taken)
    }
}
