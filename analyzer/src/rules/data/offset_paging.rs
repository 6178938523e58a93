//! `offset-paging`: each page is slower than the last, because the database reads and drops all
//! rows before its offset.

use std::collections::BTreeMap;

use spanscope_format::Nanos;

use super::Call;
use super::trend::Trend;
use crate::aggregate::{PathId, Summary};
use crate::model::Request;
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::rules::loops::waits_for;
use crate::text::{count, duration};

/// How much slower the last third of the pages must be than the first.
const MIN_SLOWDOWN: f64 = 1.5;

#[derive(Default)]
struct Pages {
    by_offset: Trend,
    /// For a bound offset: by the page's place in its series.
    by_position: Trend,
    /// The last position so far, from which the next slice of a job goes on.
    reached: u64,
    quickest: Option<Nanos>,
    at_stake: Nanos,
}

#[derive(Default)]
pub(super) struct OffsetPaging(BTreeMap<PathId, Pages>);

impl OffsetPaging {
    pub fn observe(&mut self, calls: &[Call<'_>], seen: &Observed<'_>) {
        let pages = self.0.entry(calls[0].path).or_default();
        // A page that is not full is the last of its series.
        let full = calls.iter().filter_map(|call| call.span.facts.rows).max();
        let follows = |a: &Call<'_>, b: &Call<'_>| {
            a.span.facts.rows == full && waits_for(seen.request, a.id, b.id)
        };
        let first =
            if seen.request[Request::ROOT].earlier > Nanos::ZERO { pages.reached + 1 } else { 1 };
        for (position, call) in calls.chunk_by(follows).flat_map(|series| (first..).zip(series)) {
            pages.reached = position;
            let time = call.span.duration();
            match call.span.facts.offset {
                Some(offset) => pages.by_offset.add(offset.into(), time),
                None => pages.by_position.add(position, time),
            }
            if call.span.facts.rows == full {
                pages.quickest = Some(pages.quickest.map_or(time, |known| known.min(time)));
            }
            pages.at_stake += seen.timings[call.id].at_stake();
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        self.0.iter().filter_map(|(anchor, pages)| pages.candidate(*anchor, summary)).collect()
    }
}

impl Pages {
    fn candidate(&self, anchor: PathId, summary: &Summary<'_>) -> Option<Candidate> {
        let (thirds, noun, confidence, reason) = match self.by_offset.thirds() {
            Some(thirds) => (thirds, "offset", Confidence::High, "the time grows with the offset"),
            None => (
                self.by_position.thirds()?,
                "page",
                Confidence::Medium,
                "the offset is bound, but the time grows from page to page",
            ),
        };
        let [first, middle, last] = thirds;
        let keeps_rising =
            first.1 <= middle.1 && middle.1 <= last.1 || first.0 == middle.0 || middle.0 == last.0;
        if first.0 == last.0 || !keeps_rising || last.1.share_of(first.1) < MIN_SLOWDOWN {
            return None;
        }
        // By key, every page takes what the line gives for an offset of 0.
        let skipped = first.0 - u64::from(confidence == Confidence::Medium);
        let fixed =
            (first.1 - (last.1 - first.1) * skipped / (last.0 - first.0)).max(self.quickest?);
        let path = &summary.paths[anchor];
        let wasted = 1.0 - (fixed * path.count()).share_of(path.durations.total());
        let saving = path.critical.scaled(wasted).min(self.at_stake);
        let trend = thirds
            .map(|(at, time)| format!("{} at {noun} {}", duration(time.as_millis()), count(at)));
        Some(Candidate {
            claims: vec![(anchor, path.critical)],
            saving: Some(saving),
            evidence: format!("Pages get slower: {}. By key, each would take about {}.", trend.join(", "), duration(fixed.as_millis())),
            fix: "Start each page after the last key of the one before. The order needs an index, and must end in a unique column that is never NULL.".to_owned(),
            rewritten_sql: crate::calls::sql::keyset(&summary.frame(anchor).name).into_iter().collect(),
            is_significant: saving.share_of(summary.endpoint(anchor).critical) >= summary.thresholds.data_share.0,
            ..Candidate::of_path(Rule::OffsetPaging, anchor, confidence, reason, summary)
        })
    }
}
