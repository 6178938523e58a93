//! One request as it can be drawn, in bounded size.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use spanscope_format::Nanos;

use super::{PathId, Summary};
use crate::model::{NodeId, NodeKind, Request};
use crate::timeline::Timing;

/// A request with more spans than this gets a lane per call path.
const MAX_LANES: usize = 120;
const WIDTH: u16 = 1_000;
/// The most bars in all lanes together. Small gaps between bars are closed to keep to this.
const MAX_PERIODS: usize = 3_000;

/// One span of an example or, in a large example, all spans of a call path. Periods are in
/// thousandths of the example.
#[derive(Clone, Debug)]
pub struct Lane {
    /// 0 for the request itself.
    pub depth: u32,
    /// The span's name, statement or route.
    pub name: Arc<str>,
    /// Whether it is a span, a call or a wait.
    pub kind: NodeKind,
    /// How many spans share the lane.
    pub count: u64,
    /// The sum of their durations.
    pub total_ms: f64,
    /// The periods in which one of them was under way.
    pub running: Vec<[u16; 2]>,
    /// The periods of their own time on the critical path.
    pub critical: Vec<[u16; 2]>,
    /// Whether the finding is about this lane.
    pub is_subject: bool,
}

/// The spans of one lane. The fields are those of [`Lane`].
#[derive(Debug, Default)]
struct Spans {
    count: u64,
    total: Nanos,
    running: Vec<[u16; 2]>,
    critical: Vec<[u16; 2]>,
}

/// The lanes of one request, each parent before its children.
#[derive(Debug)]
pub(crate) struct Waterfall(Vec<(PathId, Spans)>);

impl Waterfall {
    pub fn of(request: &Request, timings: &[Timing], paths: &[PathId]) -> Self {
        let start = request[Request::ROOT].start;
        let scale = |at: Nanos| {
            ((at - start).share_of(request.duration()) * f64::from(WIDTH)).round() as u16
        };
        // Each lane has the index of its parent's lane, by which they are sorted in the end.
        let mut lanes: Vec<(usize, PathId, Spans)> = Vec::new();
        let (mut known, mut lane_of) = (HashMap::default(), Vec::with_capacity(paths.len()));
        for id in request.ids() {
            let own_lane = (paths.len() <= MAX_LANES).then_some(id);
            let lane = *known.entry((paths[id], own_lane)).or_insert_with(|| {
                lanes.push((
                    request.parent(id).map_or(0, |parent| lane_of[parent]),
                    paths[id],
                    Spans::default(),
                ));
                lanes.len() - 1
            });
            lane_of.push(lane);
            let (span, spans) = (&request[id], &mut lanes[lane].2);
            (spans.count, spans.total) = (spans.count + 1, spans.total + span.duration());
            spans.running.push([span.start, span.end].map(scale));
            spans
                .critical
                .extend(own_critical(request, timings, id).map(|period| period.map(scale)));
        }
        // The longest lanes are kept. A parent counts as at least as long as any of its children,
        // so that no lane is kept without it.
        let mut shown: Vec<usize> = (0..lanes.len()).collect();
        let mut weights: Vec<Nanos> = lanes.iter().map(|(.., spans)| spans.total).collect();
        (1..lanes.len())
            .rev()
            .for_each(|at| weights[lanes[at].0] = weights[lanes[at].0].max(weights[at]));
        shown.sort_by_key(|at| std::cmp::Reverse(weights[*at]));
        shown.truncate(MAX_LANES);
        let line =
            |at: usize| std::iter::successors(Some(at), |at| (*at > 0).then(|| lanes[*at].0));
        shown.sort_by_cached_key(|at| Vec::from_iter(Vec::from_iter(line(*at)).into_iter().rev()));

        let least_gap = (usize::from(WIDTH) * shown.len()).div_ceil(MAX_PERIODS) as u16;
        let lane = |at: usize| {
            let mut spans = std::mem::take(&mut lanes[at].2);
            [&mut spans.running, &mut spans.critical]
                .into_iter()
                .for_each(|periods| merge(periods, least_gap));
            (lanes[at].1, spans)
        };
        Self(shown.into_iter().map(lane).collect())
    }

    pub fn lanes(&self, subjects: &HashSet<PathId>, summary: &Summary<'_>) -> Vec<Lane> {
        let lane = |(path, spans): &(PathId, Spans)| Lane {
            depth: summary.paths[*path].depth,
            name: summary.frame(*path).name.clone(),
            kind: summary.frame(*path).kind(),
            count: spans.count,
            total_ms: spans.total.as_millis(),
            running: spans.running.clone(),
            critical: spans.critical.clone(),
            is_subject: subjects.contains(path),
        };
        self.0.iter().map(lane).collect()
    }
}

/// A span's own periods on the critical path: the gaps between its children that are on it.
fn own_critical(
    request: &Request,
    timings: &[Timing],
    id: NodeId,
) -> impl Iterator<Item = [Nanos; 2]> {
    let period = move |id: NodeId| [request[id].start, request[id].start + timings[id].critical];
    let [mut reached, end] = period(id);
    let children = request.children(id).map(period).filter(|[start, end]| start < end);
    let gaps = children
        .chain([[end, end]])
        .map(move |[start, end]| [std::mem::replace(&mut reached, end), start]);
    gaps.filter(|[start, end]| start < end)
}

/// Joins periods that overlap and, if there are many, those that are less than `least_gap` apart.
fn merge(periods: &mut Vec<[u16; 2]>, least_gap: u16) {
    periods.sort_unstable();
    let gap =
        if periods.len() * usize::from(least_gap) > usize::from(WIDTH) { least_gap } else { 0 };
    periods.dedup_by(|later, earlier| {
        let touches = later[0] < earlier[1] + gap || later == earlier;
        if touches {
            earlier[1] = earlier[1].max(later[1]);
        }
        touches
    });
    periods.shrink_to_fit();
}

#[cfg(test)]
mod tests {
    use crate::Options;
    use crate::report::Lane;
    use crate::test_trace::*;

    fn lanes(root: Node) -> Vec<Lane> {
        report_with(Options { charts: true, ..Options::default() }, [root])
            .findings
            .remove(0)
            .example
            .unwrap()
            .waterfall
    }

    #[test]
    fn a_small_request_has_a_lane_per_span_with_the_critical_path() {
        let slow = span("slow", 10, 80).with([sql("SELECT 1", 10, 70)]);
        let lanes = lanes(server("GET /a", 0, 100).with([slow, span("beside", 20, 30)]));
        let shown =
            Vec::from_iter(lanes.iter().map(|it| (&*it.name, it.is_subject, it.critical.clone())));
        assert_eq!(
            shown,
            [
                ("GET /a", false, vec![[0, 100], [800, 1_000]]),
                ("slow", false, vec![[700, 800]]),
                ("SELECT ?", true, vec![[100, 700]]),
                ("beside", false, vec![]),
            ]
        );
    }

    #[test]
    fn a_large_one_has_a_lane_per_call_path() {
        let lanes =
            lanes(span("job", 0, 40_000).with(every(2, 0, 20_000, |_, at| {
                sql("SELECT a FROM t WHERE b = $1", at, at + 2)
            })));
        assert_eq!(
            (lanes.len(), lanes[1].count, &lanes[1].running[..]),
            (2, 20_000, &[[0, 1_000]][..])
        );
    }
}
