//! Sees that no time is blamed twice.
//!
//! Candidates take their turn by priority, and within a rule by saving. One that finds most of its
//! time taken becomes an alternative to the finding that took it.

use std::cmp::Reverse;

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::{Candidate, Chosen, Observation, Rule, Verdict};
use crate::aggregate::{PathId, Summary};

/// A smaller share of all time would be printed as 0.0%.
const MIN_VISIBLE_SHARE: f64 = 0.000_5;
/// Once a rough claim takes this much of a path's own time, the rest may be only its error.
const MAX_ROUGH_SHARE: f64 = 1.0 / 3.0;

/// The index of a finding in [`Arbiter::chosen`].
type Holder = usize;

pub(super) struct Arbiter<'a> {
    summary: &'a Summary<'a>,
    all_findings: bool,
    candidates: Vec<Candidate>,
    chosen: Vec<Chosen>,
    /// For a claimed path, the first finding that claims it, and the claimed fraction of its time.
    claimed: HashMap<PathId, (Holder, f64)>,
    /// For a path with claims further down, the first such finding, and the time of all of them.
    claimed_below: HashMap<PathId, (Holder, Nanos)>,
    /// For a path with claims on its own time, the first such finding, and the time of all of them.
    own_claimed: HashMap<PathId, (Holder, Nanos)>,
    marks: HashMap<PathId, Rule>,
}

impl<'a> Arbiter<'a> {
    pub fn new(summary: &'a Summary<'a>, all_findings: bool) -> Self {
        Self {
            summary,
            all_findings,
            candidates: Vec::new(),
            chosen: Vec::new(),
            claimed: HashMap::default(),
            claimed_below: HashMap::default(),
            own_claimed: HashMap::default(),
            marks: HashMap::default(),
        }
    }

    /// Chooses among candidates that may claim the same time.
    pub fn decide(&mut self, mut candidates: Vec<Candidate>) {
        let summary = self.summary;
        candidates.retain(|it| summary.includes(it.anchor) && it.is_trusted(summary));
        for it in &mut candidates {
            it.is_significant &= it.share(summary) >= MIN_VISIBLE_SHARE;
        }
        // The anchor and the subjects only make the order the same in every run.
        candidates.sort_by_cached_key(|it| {
            let turn = (!it.is_shown_by_default(), it.rule.row().priority, Reverse(it.saving));
            (turn, it.anchor, it.subjects.clone())
        });
        for candidate in candidates {
            if self.all_findings || candidate.is_shown_by_default() {
                self.place(candidate.clone());
            }
            self.candidates.push(candidate);
        }
    }

    /// For each path, the own time that is left to explain.
    pub fn unclaimed(&self) -> Vec<Nanos> {
        let is_roughly_claimed = |id: PathId| {
            self.own_claimed.get(&id).is_some_and(|&(holder, time)| {
                self.chosen[holder].candidate.rule.properties().has_rough_claims
                    && time > self.summary.paths[id].unexplained.scaled(MAX_ROUGH_SHARE)
            })
        };
        // Rough claims are on awaited time, and never displace what samples have seen.
        let left = |(id, _)| match is_roughly_claimed(id) {
            true => self.free(id).min(self.summary.time_in_spots(id)),
            false => self.free(id),
        };
        self.summary.paths.iter().map(left).collect()
    }

    /// Takes candidates that claim only unclaimed time, and so have no rivals.
    pub fn add_rest(&mut self, candidates: impl Iterator<Item = Candidate>) {
        for candidate in candidates.filter(|it| it.is_trusted(self.summary)) {
            if candidate.is_shown_by_default() {
                self.marks.extend(candidate.own_claims.iter().map(|(id, _)| (*id, candidate.rule)));
            }
            if self.all_findings || candidate.is_shown_by_default() {
                self.chosen.push(Chosen { candidate: candidate.clone(), alternatives: Vec::new() });
            }
            self.candidates.push(candidate);
        }
    }

    pub fn into_verdict(self, observations: Vec<Observation>) -> Verdict {
        let Self { candidates, chosen, marks, .. } = self;
        Verdict { candidates, chosen, observations, marks }
    }

    fn place(&mut self, mut candidate: Candidate) {
        if let Some(holder) = self.rival_of(&candidate) {
            let rival = &mut self.chosen[holder];
            // A second candidate of one rule would only say the same again.
            if candidate.rule != rival.candidate.rule {
                rival.alternatives.push(candidate);
            }
            return;
        }
        for (id, time) in &mut candidate.own_claims {
            *time = self.free(*id).min(*time);
        }
        // What is hidden by default takes no time, so that asking for it changes no other finding.
        if candidate.is_shown_by_default() {
            self.enter_claims(&candidate, self.chosen.len());
        }
        self.chosen.push(Chosen { candidate, alternatives: Vec::new() });
    }

    /// If half of a candidate's time or more is taken, the finding that takes most of it.
    fn rival_of(&self, candidate: &Candidate) -> Option<Holder> {
        let claim_above = |id| self.summary.paths.upwards(id).find_map(|id| self.claimed.get(&id));
        let overlaps = candidate.claims.iter().filter_map(|&(id, time)| {
            let above = claim_above(id).map(|&(holder, fraction)| (holder, time.scaled(fraction)));
            above.or(self.claimed_below.get(&id).copied())
        });
        let own_overlaps = candidate.own_claims.iter().filter_map(|&(id, time)| {
            let own = self.own_claimed.get(&id).map(|(holder, _)| *holder);
            Some((own.or_else(|| Some(claim_above(id)?.0))?, time - self.free(id)))
        });
        let overlaps: Vec<(Holder, Nanos)> = overlaps.chain(own_overlaps).collect();
        let disputed: Nanos = overlaps.iter().map(|(_, time)| *time).sum();
        let largest = overlaps.into_iter().max_by_key(|(_, time)| *time);
        largest.filter(|_| disputed * 2 >= candidate.time()).map(|(holder, _)| holder)
    }

    fn enter_claims(&mut self, candidate: &Candidate, holder: Holder) {
        let paths = self.summary.paths;
        for &(id, time) in &candidate.claims {
            let (_, fraction) = self.claimed.entry(id).or_insert((holder, 0.0));
            *fraction = (*fraction + time.share_of(paths[id].critical)).min(1.0);
            for above in paths.upwards(id).skip(1) {
                self.claimed_below.entry(above).or_insert((holder, Nanos::ZERO)).1 += time;
            }
            self.marks.entry(id).or_insert(candidate.rule);
        }
        for &(id, time) in &candidate.own_claims {
            self.own_claimed.entry(id).or_insert((holder, Nanos::ZERO)).1 += time;
            if time * 2 > paths[id].critical {
                self.marks.entry(id).or_insert(candidate.rule);
            }
        }
    }

    /// How much of a path's own time no finding has claimed.
    fn free(&self, id: PathId) -> Nanos {
        let claims = self.summary.paths.upwards(id).filter_map(|id| self.claimed.get(&id));
        let fraction: f64 = claims.map(|(_, taken)| 1.0 - taken).product();
        self.summary.paths[id].unexplained.scaled(fraction)
            - self.own_claimed.get(&id).map_or(Nanos::ZERO, |(_, taken)| *taken)
    }
}
