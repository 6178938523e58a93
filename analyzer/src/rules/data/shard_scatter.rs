//! `shard-scatter`: a request runs one statement on each of many numbered tables.

use std::collections::{BTreeMap, BTreeSet};

use spanscope_format::Nanos;

use super::Call;
use crate::aggregate::{PathId, Sightings, Summary};
use crate::model::NodeId;
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::rules::{Observed, trips};
use crate::text::{duration, mean};

#[derive(Default)]
struct Sweeps {
    tables: BTreeSet<u32>,
    /// Requests that made enough calls to be one.
    with_many_calls: Sightings,
    requests: Sightings,
    calls: u64,
    critical: Nanos,
    trips: BTreeMap<PathId, Nanos>,
    saving: Nanos,
}

#[derive(Default)]
pub(super) struct ShardScatter(BTreeMap<PathId, Sweeps>);

impl ShardScatter {
    pub fn observe(&mut self, calls: &[Call<'_>], seen: &Observed<'_>) {
        let sweeps = self.0.entry(calls[0].path).or_default();
        let numbers = || calls.iter().filter_map(|call| call.span.shard);
        sweeps.tables.extend(numbers());
        if calls.len() < seen.thresholds.loop_calls.0 {
            return;
        }
        sweeps.with_many_calls.note(seen.measured);
        // A loop that looks each item up in its own table hits them by chance, with other arguments.
        let tables = BTreeSet::from_iter(numbers()).len();
        let is_sweep = tables == calls.len()
            && (tables == sweeps.tables.len()
                || numbers().is_sorted()
                || numbers().rev().is_sorted());
        // A job that works through all rows of all tables has no key to go by.
        let is_lookup = |call: &Call<'_>| {
            call.span.facts.args == calls[0].span.facts.args && !call.shape.is_bulk
        };
        let with_many_rows = calls.iter().filter(|call| {
            call.span.facts.rows.unwrap_or(0) as usize >= seen.thresholds.batch_rows.0
        });
        if !is_sweep || !calls.iter().all(is_lookup) || with_many_rows.count() * 2 > calls.len() {
            return;
        }
        let mut cuts: Vec<(NodeId, Nanos)> =
            calls.iter().map(|call| (call.id, call.span.duration())).collect();
        let mut critical: Nanos = calls.iter().map(|call| seen.timings[call.id].critical).sum();
        sweeps.critical += critical;
        // The call that found something stays.
        let kept = (0..calls.len()).max_by_key(|at| calls[*at].span.facts.rows).unwrap_or_default();
        cuts.remove(kept);
        let holder = seen.request.holder(calls[0].id, calls[calls.len() - 1].id);
        let between = trips::between(calls.iter().map(|call| call.id), holder, seen);
        let trips = between.trips(calls.iter().any(|call| call.span.is_crowded()));
        critical += trips::claim(&trips, &mut sweeps.trips, seen);
        cuts.extend(trips);
        sweeps.requests.note(seen.measured);
        sweeps.calls += calls.len() as u64;
        sweeps.saving += seen.saving(&cuts, critical);
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let usual = self
            .0
            .iter()
            .filter(|(_, sweeps)| sweeps.requests.count * 2 > sweeps.with_many_calls.count);
        usual.filter_map(|(anchor, sweeps)| sweeps.candidate(*anchor, summary)).collect()
    }
}

impl Sweeps {
    fn candidate(&self, anchor: PathId, summary: &Summary<'_>) -> Option<Candidate> {
        // Without a filter on a value, it is meant for every table.
        let text = crate::calls::sql::tokens::fingerprint(&summary.frame(anchor).name);
        let has_filter = text
            .split_once(" where ")
            .is_some_and(|(_, filter)| filter.contains(" = ?") || filter.contains(" in ( ?"));
        // Tables by year or month are read for a period, and no key would spare them.
        let is_year = |digits: &str| {
            digits.len() >= 4 && (digits.starts_with("19") || digits.starts_with("20"))
        };
        let mut stem_numbers = text.split(" { n }").next()?.rsplit(' ').next()?.split('_');
        if !has_filter
            || self.tables.iter().all(|it| is_year(&it.to_string()))
            || stem_numbers.any(is_year)
        {
            return None;
        }
        let mut candidate = Candidate {
            claims: vec![(anchor, self.critical)],
            own_claims: self.trips.iter().map(|(path, time)| (*path, *time)).collect(),
            requests: self.requests.count,
            calls: self.calls,
            saving: Some(self.saving),
            saving_is_upper_bound: true,
            fix: "Pass the shard key and ask one table. If the key is not known, keep a table that maps this value to it. If all are needed, ask them in one UNION ALL.".to_owned(),
            ..Candidate::of_path(Rule::ShardScatter, anchor, Confidence::High, "one statement visits table after table", summary)
        };
        let (tables, time) = (
            mean(self.calls as f64 / self.requests.count as f64),
            duration((candidate.time() / self.requests.count).as_millis()),
        );
        candidate.evidence = format!(
            "Asks {tables} numbered tables a {}, which takes {time}.",
            summary.noun(anchor)
        );
        candidate.is_significant = candidate.reaches(summary.thresholds.loop_share, summary);
        Some(candidate)
    }
}
