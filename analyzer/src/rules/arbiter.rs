//! Sees that no time is blamed twice. Of candidates that claim the same time, the most specific
//! with the largest saving is shown, with the others under it. Hotspots get what is left.

use std::cmp::Reverse;

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::candidate::Candidate;
use super::hotspot;
use crate::aggregate::{PathId, Summary};
use crate::report::{Finding, Rule};

pub(super) fn decide(
    mut candidates: Vec<Candidate>,
    summary: &Summary<'_>,
    all: bool,
) -> (Vec<Finding>, HashMap<PathId, Rule>) {
    candidates.retain(|it| summary.includes(it.anchor) && (all || it.is_shown_by_default()));
    candidates.sort_by_cached_key(|it| {
        (!it.is_shown_by_default(), it.rule, Reverse(it.saving), it.anchor, it.subjects.clone())
    });
    let mut ledger = Ledger::default();
    let mut findings: Vec<Finding> = Vec::new();
    for candidate in candidates {
        if let Some(holder) = ledger.rival_of(&candidate, summary) {
            if candidate.rule != findings[holder].rule {
                findings[holder].alternatives.push(candidate.into_finding(summary));
            }
            continue;
        }
        if candidate.is_shown_by_default() {
            ledger.enter(&candidate, findings.len(), summary);
        }
        findings.push(candidate.into_finding(summary));
    }
    for candidate in hotspot::candidates(summary, &ledger.unclaimed(summary)) {
        if candidate.is_shown_by_default() {
            ledger.marks.extend(candidate.own_claims.iter().map(|(id, _)| (*id, Rule::Hotspot)));
        }
        if all || candidate.is_shown_by_default() {
            findings.push(candidate.into_finding(summary));
        }
    }
    findings.sort_by(|a, b| b.share.total_cmp(&a.share).then_with(|| a.subject.cmp(&b.subject)));
    (findings, ledger.marks)
}

/// Which finding explains which time.
#[derive(Default)]
struct Ledger {
    /// For a claimed path, the finding and the fraction of its time.
    claimed: HashMap<PathId, (usize, f64)>,
    /// For a path with claims further down, one such finding and their time.
    claimed_below: HashMap<PathId, (usize, Nanos)>,
    own_claimed: HashMap<PathId, Nanos>,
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
        let overlaps: Vec<(usize, Nanos)> = overlaps.collect();
        let claimed: Nanos = candidate.claims.iter().map(|(_, time)| *time).sum();
        let disputed: Nanos = overlaps.iter().map(|(_, time)| *time).sum();
        let largest = overlaps.into_iter().max_by_key(|(_, time)| *time);
        largest.filter(|_| disputed * 2 >= claimed).map(|(finding, _)| finding)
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
            *self.own_claimed.entry(id).or_default() += time;
            if time * 2 > summary.paths[id].critical {
                self.marks.entry(id).or_insert(candidate.rule);
            }
        }
    }

    /// For each path, the unexplained time that no finding has claimed.
    fn unclaimed(&self, summary: &Summary<'_>) -> Vec<Nanos> {
        let mut free_fractions: Vec<f64> = Vec::new();
        let left = summary.paths.iter().map(|(id, path)| {
            let inherited = path.parent.map_or(1.0, |parent| free_fractions[parent.index()]);
            let free = inherited * (1.0 - self.claimed.get(&id).map_or(0.0, |(_, taken)| *taken));
            free_fractions.push(free);
            path.unexplained.scaled(free) - self.own_claimed.get(&id).copied().unwrap_or_default()
        });
        left.collect()
    }
}
