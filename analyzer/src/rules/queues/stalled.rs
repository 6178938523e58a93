//! `stalled`: spans that are still open at the end, and far older than their kind.

use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{Distribution, Summary};
use crate::host::Unfinished;
use crate::model::{FrameId, Role};
use crate::report::{Confidence, Finding, Rule};
use crate::text::{counted, duration};

/// An endless loop has no kind to be compared with.
const MIN_OF_KIND: u64 = 5;
/// How many times the usual duration.
const MIN_EXCESS: u64 = 20;

pub(super) fn findings(summary: &Summary<'_>) -> Vec<Finding> {
    let mut alike = BTreeMap::<&[FrameId], Vec<&Unfinished>>::new();
    for span in summary.processes.iter().flat_map(|process| &process.unfinished) {
        alike.entry(&span.frames).or_default().push(span);
    }
    let innermost = alike.keys().filter_map(|frames| frames.last());
    let mut kinds: HashMap<FrameId, Kind> =
        innermost.map(|frame| (*frame, Kind::default())).collect();
    for (_, path) in summary.selected_paths() {
        kinds.entry(path.frame).and_modify(|kind| {
            kind.durations.merge(&path.durations);
            kind.last_start = kind.last_start.max(path.last_start);
        });
    }
    alike
        .into_iter()
        .filter_map(|(frames, spans)| finding(frames, spans, &kinds[frames.last()?], summary))
        .collect()
}

#[derive(Default)]
struct Kind {
    durations: Distribution,
    last_start: Nanos,
}

fn finding(
    frames: &[FrameId],
    mut spans: Vec<&Unfinished>,
    kind: &Kind,
    summary: &Summary<'_>,
) -> Option<Finding> {
    let frames: Vec<_> = frames.iter().map(|id| &summary.frames[*id]).collect();
    let (innermost, usual) = (frames.last()?, Nanos(kind.durations.quantiles([0.5])[0]));
    let request = frames.iter().find(|frame| frame.role == Role::Server);
    // A worker that waits for its next item after the load has ended is not stuck. One that others
    // have overtaken is, and so is whatever a request or a call waits for.
    let is_awaited = request.is_some()
        || innermost.call().is_some_and(|call| !call.may_dequeue)
        || matches!(innermost.role, Role::Wait(_));
    spans.retain(|span| {
        span.age >= usual * MIN_EXCESS
            && (is_awaited || kind.last_start > span.start + span.age / 2)
    });
    let oldest = spans
        .iter()
        .map(|span| span.age)
        .max()
        .filter(|_| kind.durations.count() >= MIN_OF_KIND)?;
    let (oldest, usual) = (duration(oldest.as_millis()), duration(usual.as_millis()));
    let endpoint = &request.unwrap_or(&frames[0]).name;
    Some(Finding {
        requests: spans.len() as u64,
        call_path: frames.iter().map(|frame| frame.name.clone()).collect(),
        location: frames.iter().rev().find_map(|frame| frame.location.clone()),
        evidence: format!(
            "{} had not ended after up to {oldest}, where the usual one takes {usual}.",
            counted(spans.len() as u64, "span")
        ),
        fix: "Look for a deadlock, a lost wake-up, or a call without a timeout.".to_owned(),
        ..Finding::observation(
            Rule::Stalled,
            endpoint,
            &innermost.name,
            Confidence::High,
            "they were still waiting when the recording ended",
        )
    })
}
