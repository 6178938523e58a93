//! `large-result`: a read takes long because of how much it brings back.

use foldhash::HashMap;
use spanscope_format::{Nanos, Protocol};

use super::Call;
use super::trend::Trend;
use crate::aggregate::{PathId, Summary};
use crate::model::Effect;
use crate::report::{Confidence, Rule};
use crate::rules::Observed;
use crate::rules::candidate::Candidate;
use crate::text::{bytes, count, duration};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unit {
    Rows,
    Bytes,
}

impl Unit {
    /// A call that takes longer than this for each has another cause.
    fn most_time(self) -> Nanos {
        if self == Self::Rows { Nanos::micros(50) } else { Nanos(200) }
    }
}

#[derive(Default)]
struct Sizes {
    trend: Trend,
    /// Sums over the large ones.
    calls: u64,
    size: u64,
    time: Nanos,
    critical: Nanos,
}

#[derive(Default)]
pub(super) struct LargeResult(HashMap<(PathId, Unit), Sizes>);

impl LargeResult {
    pub fn observe(&mut self, Call { id, path, span, shape }: Call<'_>, seen: &Observed<'_>) {
        // The rows of a write are not sent back, and a batch is as large as its caller chose.
        let is_sent_back = shape.effect <= Effect::Unknown || shape.protocol == Protocol::Http;
        if !is_sent_back || shape.is_bulk || shape.takes_list || span.facts.batch > 1 {
            return;
        }
        let rows =
            (span.facts.rows.filter(|_| !shape.has_limit), Unit::Rows, seen.thresholds.large_rows);
        for (size, unit, large) in
            [rows, (span.facts.bytes, Unit::Bytes, seen.thresholds.large_bytes)]
        {
            let Some(size) = size else { continue };
            let is_large = size as usize >= large.0;
            // Most calls are never large, and need no sample.
            let sizes = if is_large {
                Some(self.0.entry((path, unit)).or_default())
            } else {
                self.0.get_mut(&(path, unit))
            };
            let Some(sizes) = sizes else { continue };
            sizes.trend.add(size.into(), span.duration());
            if is_large {
                (sizes.calls, sizes.size) = (sizes.calls + 1, sizes.size + u64::from(size));
                sizes.time += span.duration();
                sizes.critical += seen.timings[id].critical;
            }
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let of = |anchor, unit| self.0.get(&(anchor, unit))?.candidate(anchor, unit, summary);
        let paths: std::collections::BTreeSet<PathId> =
            self.0.keys().map(|(path, _)| *path).collect();
        paths
            .into_iter()
            .filter_map(|path| of(path, Unit::Rows).or_else(|| of(path, Unit::Bytes)))
            .collect()
    }
}

impl Sizes {
    fn candidate(&self, anchor: PathId, unit: Unit, summary: &Summary<'_>) -> Option<Candidate> {
        let protocol = summary.frame(anchor).call()?.protocol;
        let show = |size: u64, time: Nanos| {
            let size = match (unit, protocol) {
                (Unit::Bytes, _) => bytes(size as f64),
                (_, Protocol::Cache) => format!("{} members", count(size)),
                _ => format!("{} rows", count(size)),
            };
            format!("{size} in {}", duration(time.as_millis()))
        };
        let mut evidence =
            format!("Brings back {}", show(self.size / self.calls, self.time / self.calls));
        let (confidence, reason) =
            match self.trend.thirds().filter(|[small, _, large]| large.0 >= small.0 * 4) {
                Some([small, _, large]) if large.1 >= small.1 * 2 => {
                    evidence += &format!(", where a small call gives {}", show(small.0, small.1));
                    (Confidence::High, "the time grows with the size")
                }
                None if self.time <= unit.most_time() * self.size => (
                    Confidence::Medium,
                    "the size can explain the time, but no small result is seen to be quicker",
                ),
                _ => return None,
            };
        let fix = match protocol {
            Protocol::Sql => {
                "Filter, limit or aggregate in the statement, and select only the columns that are used."
            }
            Protocol::Cache => {
                "Read only the part that is needed (a range, some fields), or split the value over several keys."
            }
            _ => "Ask for a page, or for fewer fields.",
        };
        let mut candidate = Candidate {
            claims: vec![(anchor, self.critical)],
            evidence: evidence + ".",
            fix: fix.to_owned(),
            ..Candidate::of_path(Rule::LargeResult, anchor, confidence, reason, summary)
        };
        candidate.is_significant = candidate.reaches(summary.thresholds.data_share, summary);
        Some(candidate)
    }
}
