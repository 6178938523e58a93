//! `stalled`: spans that are still open at the end, and far older than their kind.

use std::collections::BTreeMap;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{Distribution, Presence, Summary};
use crate::model::{FrameId, ProcessId, Role, Waiting};
use crate::rules::words::{Diagnosis, Wording, Words};
use crate::rules::{Certainty, Context, Detector, Observation, Rule};
use crate::text::{counted, duration};

/// A span is judged only if this many of its kind have ended. A loop that is meant to be endless
/// has none.
const MIN_OF_KIND: u64 = 5;
/// A span is stalled at this many times the median of its kind, which is far beyond any usual tail.
const MIN_EXCESS: u64 = 20;

#[derive(Default)]
pub(super) struct Stalled;

impl Detector for Stalled {
    fn observations(&self, context: &Context<'_>) -> Vec<Observation> {
        let summary = context.summary;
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
        // A request can hang in a step that few others reached. It is then compared with requests.
        let kind_of = |frames: &[FrameId]| {
            let request = frames.iter().find(|id| summary.frames[**id].role == Role::Server);
            let mut choices = frames.last().into_iter().chain(request).map(|id| &kinds[id]);
            choices.find(|kind| kind.durations.count() >= MIN_OF_KIND)
        };
        alike
            .into_iter()
            .filter_map(|(frames, spans)| observation(frames, spans, kind_of(frames)?, summary))
            .collect()
    }
}

/// The spans of one frame that did end.
#[derive(Default)]
struct Kind {
    durations: Distribution,
    presence: Presence,
}

/// `frames` lead from the outermost open span to the waiting ones, which are `spans`.
fn observation(
    frames: &[FrameId],
    mut spans: Vec<(ProcessId, &Waiting)>,
    kind: &Kind,
    summary: &Summary<'_>,
) -> Option<Observation> {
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
    let (endpoint, count) = (request.unwrap_or(&frames[0]), spans.len() as u64);
    let certainty = Certainty::high("they were still waiting when the recording ended");
    let stall = Stall { count, oldest, usual };
    Some(Observation {
        service: endpoint.service.clone(),
        requests: count,
        call_path: frames.iter().map(|frame| frame.name.clone()).collect(),
        location: frames.iter().rev().find_map(|frame| frame.location.clone()),
        ..Observation::new(Rule::Stalled, &endpoint.name, &innermost.name, certainty, stall)
    })
}

struct Stall {
    count: u64,
    oldest: Nanos,
    usual: Nanos,
}

impl Diagnosis for Stall {
    fn words(&self, _: &Wording) -> Words {
        let evidence = format!(
            "{} had not ended after up to {}, where the usual one takes {}.",
            counted(self.count, "span"),
            duration(self.oldest.as_millis()),
            duration(self.usual.as_millis())
        );
        Words::new(evidence, "Look for a deadlock, a lost wake-up, or a call without a timeout.")
    }
}
