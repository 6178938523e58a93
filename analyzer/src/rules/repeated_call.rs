//! `repeated-call`: a request reads the same thing again, with no write in between.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use spanscope_format::{Nanos, Protocol};

use super::Observed;
use super::candidate::Candidate;
use super::loops::Recurring;
use crate::aggregate::{PathId, Sightings, Summary};
use crate::model::{Effect, NodeId, Request, Role};
use crate::report::{Confidence, Rule};
use crate::text::{duration, mean};

pub(super) const FIX: &str = "Call once, and pass the result on.";

/// A pause this long, and four times the call, makes a second look deliberate.
const MIN_PAUSE: Nanos = Nanos::millis(5);

/// The repeats of one statement or route in one endpoint.
#[derive(Default)]
struct Repeats {
    requests: Sightings,
    firsts: u64,
    repeats: u64,
    critical: BTreeMap<PathId, Nanos>,
    saving: Nanos,
}

#[derive(Default)]
pub(super) struct RepeatedCall(BTreeMap<(PathId, Arc<str>), Repeats>);

impl RepeatedCall {
    pub fn observe(&mut self, seen: &Observed<'_>, recurring: &Recurring) {
        let (request, name) =
            (seen.request, |id: NodeId| &seen.frames[seen.request[id].frame].name);
        let mut repeats = find(seen, recurring);
        repeats.sort_by_key(|&(repeat, first)| (name(repeat), first));
        for alike in repeats.chunk_by(|a, b| name(a.0) == name(b.0)) {
            let sums =
                self.0.entry((seen.paths[Request::ROOT], name(alike[0].0).clone())).or_default();
            sums.requests.note(seen.measured);
            sums.firsts += alike.chunk_by(|a, b| a.1 == b.1).count() as u64;
            sums.repeats += alike.len() as u64;
            for &(id, _) in alike {
                *sums.critical.entry(seen.paths[id]).or_default() += seen.timings[id].critical;
            }
            let cuts: Vec<_> = alike.iter().map(|&(id, _)| (id, request[id].duration())).collect();
            sums.saving +=
                seen.saving(&cuts, alike.iter().map(|(id, _)| seen.timings[*id].critical).sum());
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        self.0.values().filter_map(|sums| sums.candidate(summary)).collect()
    }
}

/// Each repeat, with the call that it repeats.
fn find(seen: &Observed<'_>, recurring: &Recurring) -> Vec<(NodeId, NodeId)> {
    let request = seen.request;
    if request.ids().filter(|id| seen.is_plain_read(*id)).nth(1).is_none()
        || seen.frames[request[Request::ROOT].frame].role == Role::StandIn
    {
        return Vec::new();
    }
    let polls: HashSet<NodeId> = recurring.in_polls.iter().copied().collect();
    let mut calls: Vec<NodeId> =
        request.ids().filter(|id| seen.call(*id).is_some() && !polls.contains(id)).collect();
    calls.sort_by_key(|id| request[*id].start);
    let scopes = seen.scopes();
    let mut known = HashMap::default();
    let mut repeats = Vec::new();
    let (mut writes, mut last_call_end) = (0u64, Nanos::ZERO);
    for id in calls {
        let call = &request[id];
        let pause = call.start - last_call_end;
        last_call_end = last_call_end.max(call.end);
        writes += u64::from(seen.call(id).is_some_and(|shape| shape.effect > Effect::Unknown));
        if seen.is_plain_read(id) && !call.facts.failed {
            let first = *known
                .entry((scopes[id], writes, &seen.frames[call.frame].name, call.arguments()))
                .or_insert(id);
            if first != id && pause < MIN_PAUSE.max(call.duration() * 4) {
                repeats.push((id, first));
            }
        }
    }
    repeats
}

impl Repeats {
    fn candidate(&self, summary: &Summary<'_>) -> Option<Candidate> {
        let (&anchor, _) = self.critical.iter().max_by_key(|(_, time)| **time)?;
        let (confidence, reason) = match summary.frame(anchor).call()?.protocol {
            Protocol::Rpc | Protocol::Other => {
                (Confidence::Medium, "the span's fields are the same, but may not be all arguments")
            }
            _ => (Confidence::High, "all arguments are seen, and are the same"),
        };
        let mut candidate = Candidate {
            subjects: vec![summary.frame(anchor).name.clone()],
            claims: self.critical.iter().map(|(path, time)| (*path, *time)).collect(),
            requests: self.requests.count,
            calls: self.firsts + self.repeats,
            saving: Some(self.saving),
            fix: FIX.to_owned(),
            example: self.requests.slowest.clone(),
            ..Candidate::new(Rule::RepeatedCall, anchor, confidence, reason)
        };
        let [calls, needed] = [candidate.calls, self.firsts]
            .map(|total| mean(total as f64 / candidate.requests as f64));
        let time = duration((candidate.time() / candidate.requests).as_millis());
        let noun = summary.noun(anchor);
        candidate.evidence = format!(
            "{calls} calls a {noun} where {needed} would do: the rest have the same arguments, and take {time}."
        );
        candidate.is_significant = candidate.reaches(summary.thresholds.loop_share, summary);
        Some(candidate)
    }
}

#[cfg(test)]
mod tests {
    use crate::report::Rule::{NPlusOne, RepeatedCall};
    use crate::test_trace::*;

    fn in_turn(calls: Vec<Node>) -> crate::Report {
        let end = calls.len() as u64 * 10;
        report([server("GET /a", 0, end)
            .with((0..).zip(calls).map(|(at, call)| call.during(at * 10, at * 10 + 10)))])
    }

    fn user(id: u64) -> Node {
        http("GET", &format!("/users/{id}"), 0, 0)
    }

    #[test]
    fn the_same_read_from_two_places_is_found_with_its_saving() {
        let helper = |name, at| span(name, at, at + 10).with([user(1).during(at, at + 10)]);
        let report =
            report([server("GET /a", 0, 100).with([helper("header", 0), helper("footer", 10)])]);
        assert_eq!(found(RepeatedCall, &report), [("GET api/users/{id}", 2.0)]);
        assert_eq!(report.findings.iter().find_map(|it| it.saving_ms), Some(10.0));
    }

    #[test]
    fn a_loop_that_asks_the_same_each_time_is_one_repeated_call() {
        let report = in_turn(vec![sql("SELECT * FROM settings", 0, 0); 8]);
        assert_eq!(findings(&report), [(RepeatedCall, "SELECT * FROM settings", 100)]);
        assert_eq!(
            (report.findings[0].saving_ms, report.findings[0].alternatives.len()),
            (Some(70.0), 0)
        );
    }

    #[test]
    fn repeats_within_a_loop_are_an_alternative_to_batching_it() {
        let report = in_turn((0..12).map(|turn| user(turn % 3)).collect());
        assert_eq!(findings(&report), [(NPlusOne, "GET api/users/{id}", 100)]);
        let other = &report.findings[0].alternatives[0];
        assert_eq!((other.rule, other.saving_ms), (RepeatedCall, Some(90.0)));
    }

    #[test]
    fn calls_that_may_differ_or_have_a_reason_are_no_repeats() {
        let twice = |call: Node| vec![call.clone(), call];
        let cases = [
            vec![user(1), user(2)],
            vec![user(1).failed(), user(1)],
            vec![user(1), http("PUT", "/users/1", 0, 0), user(1)],
            twice(sql("SELECT * FROM users WHERE id = $1", 0, 0)),
            twice(sql("SELECT now()", 0, 0)),
            twice(sql("SELECT * FROM tips ORDER BY random()", 0, 0)),
            twice(http("POST", "/search", 0, 0)),
            twice(client("GetUser", 0, 0)),
            twice(redis("GET ?", 0, 0)),
        ];
        for calls in cases {
            assert_eq!(found(RepeatedCall, &in_turn(calls.clone())), [], "{calls:?}");
        }
    }
}
