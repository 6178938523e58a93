//! `pool-wait`: requests wait for a connection.

use spanscope_format::Nanos;

use crate::aggregate::Summary;
use crate::model::{Frame, Role, Wait};
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::text::{counted, duration, mean};

/// A pool that has a connection at hand gives it in less.
const MIN_WAIT_MS: f64 = 0.5;

pub(super) fn candidates(summary: &Summary<'_>) -> Vec<Candidate> {
    // By Little's law, the time that all spend in a state, over the length of the run, is how many
    // are in that state at once.
    let at_once = |is_wanted: &dyn Fn(&Frame) -> bool| {
        let paths = summary.paths.iter().filter(|(id, _)| is_wanted(summary.frame(*id)));
        paths.map(|(_, path)| path.durations.total()).sum::<Nanos>().share_of(summary.whole_run)
    };
    let waits = super::waits_by_endpoint(summary, Wait::Pool);
    if waits.is_empty() {
        return Vec::new();
    }
    let in_use = at_once(&Frame::is_sql);
    let mut waiting_for = foldhash::HashMap::default();
    let candidate = |waits: Vec<_>| {
        let claims: Vec<_> = waits.into_iter().map(|id| (id, summary.paths[id].critical)).collect();
        let (anchor, _) = *claims.iter().max_by_key(|(_, time)| *time)?;
        let (pool, latency) =
            (&summary.frame(anchor).name, summary.paths[anchor].durations.latency());
        let is_this_pool =
            |frame: &Frame| frame.role == Role::Wait(Wait::Pool) && frame.name == *pool;
        let waiting = *waiting_for.entry(pool).or_insert_with(|| at_once(&is_this_pool));
        let more = counted(waiting.ceil() as u64, "more connection");
        let in_all = if in_use > 0.0 {
            format!(", {} in all", (in_use + waiting).ceil())
        } else {
            String::new()
        };
        let mut candidate = Candidate {
            claims,
            saving_is_upper_bound: true,
            fix: format!(
                "This load needs about {more}{in_all}. Raise the pool's size if the database can take it, or hold connections for less time."
            ),
            ..Candidate::of_path(
                Rule::PoolWait,
                anchor,
                Confidence::High,
                "the wait is measured",
                summary,
            )
        };
        candidate.saving = Some(candidate.time());
        let each = duration((candidate.time() / summary.endpoint(anchor).count()).as_millis());
        let (noun, p99) = (summary.noun(anchor), duration(latency.p99_ms));
        candidate.evidence = format!(
            "Waits {each} a {noun} for a connection (p99 {p99}). On average {} tasks are waiting.",
            mean(waiting)
        );
        // Opening the first connections is no queue.
        candidate.is_significant = candidate.reaches(summary.thresholds.wait_share, summary)
            && latency.mean_ms >= MIN_WAIT_MS
            && waiting >= 0.5;
        Some(candidate)
    };
    waits.into_values().filter_map(candidate).collect()
}
