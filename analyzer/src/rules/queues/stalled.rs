//! `stalled`: spans that are still open at the end, and far older than their kind.

use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{Distribution, Presence, Summary};
use crate::model::Waiting;
use crate::model::{FrameId, ProcessId, Role};
use crate::report::{Confidence, Finding, Rule};
use crate::text::{counted, duration};

/// An endless loop has no kind to be compared with.
const MIN_OF_KIND: u64 = 5;
/// How many times the usual duration.
const MIN_EXCESS: u64 = 20;

pub(super) fn findings(summary: &Summary<'_>) -> Vec<Finding> {
    let mut alike = BTreeMap::<&[FrameId], Vec<(ProcessId, &Waiting)>>::new();
    for process in summary.processes {
        for span in &process.unfinished.waiting {
            alike.entry(&span.frames).or_default().push((process.id, span));
        }
    }
    let mut kinds: HashMap<FrameId, Kind> =
        alike.keys().copied().flatten().map(|frame| (*frame, Kind::default())).collect();
    for (_, path) in summary.selected_paths() {
        kinds.entry(path.frame).and_modify(|kind| {
            kind.durations.merge(&path.durations);
            kind.presence.merge(&path.presence);
        });
    }
    // A request can hang in a step that few others have reached. It is then held to its own kind.
    let kind_of = |frames: &[FrameId]| {
        let request = frames.iter().find(|id| summary.frames[**id].role == Role::Server);
        let mut choices = frames.last().into_iter().chain(request).map(|id| &kinds[id]);
        choices.find(|kind| kind.durations.count() >= MIN_OF_KIND)
    };
    alike
        .into_iter()
        .filter_map(|(frames, spans)| finding(frames, spans, kind_of(frames)?, summary))
        .collect()
}

#[derive(Default)]
struct Kind {
    durations: Distribution,
    presence: Presence,
}

fn finding(
    frames: &[FrameId],
    mut spans: Vec<(ProcessId, &Waiting)>,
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
    spans.retain(|(process, span)| {
        let others = kind.presence.period(*process);
        let is_overtaken = others.is_some_and(|it| it.last_start > span.start + span.age / 2);
        span.age >= usual * MIN_EXCESS && (is_awaited || is_overtaken)
    });
    let oldest = spans.iter().map(|(_, span)| span.age).max()?;
    let (oldest, usual) = (duration(oldest.as_millis()), duration(usual.as_millis()));
    let endpoint = request.unwrap_or(&frames[0]);
    Some(Finding {
        service: endpoint.service.clone(),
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
            &endpoint.name,
            &innermost.name,
            Confidence::High,
            "they were still waiting when the recording ended",
        )
    })
}
