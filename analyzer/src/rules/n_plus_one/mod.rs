//! `n-plus-one`: one call shape is repeated in series, where one call could do for all items.

mod detect;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use spanscope_format::{Nanos, Protocol};

use self::detect::{Arguments, Loop};
use super::Observed;
use super::candidate::Candidate;
use crate::aggregate::{PathId, Summary};
use crate::model::{CallShape, Effect, NodeId, Request, Role, Span};
use crate::report::{Confidence, Rule};
use crate::text::{count, duration, mean};
use crate::timeline::saving;

/// Of the endpoint's time.
const SIGNIFICANT_SHARE: f64 = 0.01;
/// Smaller loops are not replayed, which bounds the replays of one request.
const REPLAY_SHARE: f64 = 0.005;

/// The loops through one call site, over all requests.
#[derive(Default)]
struct Site {
    requests: u64,
    calls: u64,
    most_calls: u64,
    critical: Nanos,
    has_same_arguments: bool,
    has_other_arguments: bool,
    looper: Option<PathId>,
    slowest_request: Span,
    /// Sites that have taken turns with this one.
    partners: BTreeSet<PathId>,
    /// What belongs to a whole loop is kept with its first site.
    saving: Nanos,
    trips: BTreeMap<PathId, Nanos>,
}

#[derive(Default)]
pub(super) struct NPlusOne {
    sites: BTreeMap<PathId, Site>,
}

impl NPlusOne {
    /// Gives the calls that are in a loop.
    pub fn observe(&mut self, seen: &Observed<'_>) -> Vec<NodeId> {
        let mut loops = detect::loops(seen);
        let first_site = |found: &Loop| found.runs.iter().map(|run| seen.paths[run.calls[0]]).min();
        loops.sort_by_cached_key(first_site);
        let mut calls_at = BTreeMap::<PathId, u64>::new();
        // Parallel shards run the same loop, and one fix mends them all.
        for shards in loops.chunk_by(|a, b| first_site(a) == first_site(b)) {
            if let Some(first) = first_site(&shards[0]) {
                self.add_loop(first, shards, &mut calls_at, seen);
            }
        }
        for (path, calls) in calls_at {
            let site = self.sites.entry(path).or_default();
            site.requests += 1;
            site.calls += calls;
            site.most_calls = site.most_calls.max(calls);
            seen.request[Request::ROOT].replace_if_slower(&mut site.slowest_request);
        }
        loops.into_iter().flat_map(|found| found.runs).flat_map(|run| run.calls).collect()
    }

    fn add_loop(
        &mut self,
        first: PathId,
        shards: &[Loop],
        calls_at: &mut BTreeMap<PathId, u64>,
        seen: &Observed<'_>,
    ) {
        let mut cuts = Vec::new();
        let mut critical = Nanos::ZERO;
        for run in shards.iter().flat_map(|found| &found.runs) {
            let path = seen.paths[run.calls[0]];
            let on_path: Nanos = run.calls.iter().map(|call| seen.timings[*call].critical).sum();
            critical += on_path;
            *calls_at.entry(path).or_default() += run.calls.len() as u64;
            let site = self.sites.entry(path).or_default();
            site.critical += on_path;
            site.looper.get_or_insert(seen.paths[run.looper]);
            site.has_same_arguments |= run.arguments == Arguments::Same;
            site.has_other_arguments |= run.arguments != Arguments::Same;
            site.partners.insert(first);
            self.sites.entry(first).or_default().partners.insert(path);

            // At best, the batch takes as long as the quickest of the calls that it replaces.
            let durations = run.calls.iter().map(|call| (*call, seen.request[*call].duration()));
            let kept = durations.clone().min_by_key(|(_, duration)| *duration);
            cuts.extend(durations.filter(|cut| Some(*cut) != kept));
        }
        let site = self.sites.entry(first).or_default();
        for &(span, time) in shards.iter().flat_map(|found| &found.trips) {
            let on_path = time.min(seen.timings[span].unexplained());
            critical += on_path;
            *site.trips.entry(seen.paths[span]).or_default() += on_path;
            cuts.push((span, time));
        }
        site.saving += match critical.share_of(seen.request.duration()) >= REPLAY_SHARE {
            true => saving(seen.request, &cuts),
            false => critical.min(cuts.iter().map(|(_, cut)| *cut).sum()),
        };
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let mut reached = BTreeSet::new();
        let mut candidates = Vec::new();
        for start in self.sites.keys() {
            let mut members = Vec::new();
            let mut next = vec![*start];
            while let Some(path) = next.pop() {
                if reached.insert(path) {
                    members.push((path, &self.sites[&path]));
                    next.extend(&self.sites[&path].partners);
                }
            }
            members.sort_by_key(|(path, _)| *path);
            candidates.extend(candidate(&members, summary));
        }
        candidates
    }
}

fn candidate(members: &[(PathId, &Site)], summary: &Summary<'_>) -> Option<Candidate> {
    let is_control =
        |path| summary.frame(path).call().is_some_and(|call| call.effect >= Effect::Begin);
    let &(anchor, main) =
        members.iter().max_by_key(|(path, site)| (!is_control(*path), site.critical))?;
    let sites = || members.iter().map(|(_, site)| *site);
    let requests = sites().map(|site| site.requests).max()?;
    let calls: u64 = sites().map(|site| site.calls).sum();
    let in_calls: Nanos = sites().map(|site| site.critical).sum();
    let own_claims: Vec<_> =
        sites().flat_map(|site| &site.trips).map(|(id, time)| (*id, *time)).collect();
    let in_trips: Nanos = own_claims.iter().map(|(_, time)| *time).sum();
    let is_repeat = main.has_same_arguments && !main.has_other_arguments;
    let looper = summary.frame(main.looper?);

    let per_request = |total: u64| total as f64 / requests as f64;
    let mut evidence = format!("{} calls a request", mean(per_request(calls)));
    if members.len() > 1 {
        let each: Vec<_> = sites().map(|site| mean(per_request(site.calls))).collect();
        evidence += &format!(" ({})", each.join(" + "));
    } else if main.most_calls * requests != calls {
        evidence += &format!(" (at most {})", count(main.most_calls));
    }
    evidence += ", one after another";
    if looper.role != Role::StandIn {
        evidence += &format!(", from a loop in {}", looper.name);
    }
    evidence += &format!(". They take {}", duration((in_calls / requests).as_millis()));
    if in_trips * 20 > in_calls {
        let trips = duration((in_trips / requests).as_millis());
        evidence += &format!(", and {trips} more goes to getting a connection and the result");
    }

    let has_no_spans = looper.role == Role::StandIn;
    Some(Candidate {
        rule: Rule::NPlusOne,
        anchor,
        subjects: members.iter().map(|(path, _)| summary.frame(*path).name.clone()).collect(),
        claims: members.iter().map(|(path, site)| (*path, site.critical)).collect(),
        own_claims,
        requests,
        calls,
        saving: Some(sites().map(|site| site.saving).sum()),
        saving_is_upper_bound: true,
        confidence: if has_no_spans { Confidence::Medium } else { Confidence::High },
        confidence_reason: match has_no_spans {
            true => "with no span around them, the calls may belong to separate requests",
            false => "one call site repeats in series",
        },
        evidence: evidence + ".",
        fix: fix(summary.frame(anchor).call()?, is_repeat).to_owned(),
        example: main.slowest_request.clone(),
        is_significant: (in_calls + in_trips).share_of(summary.endpoint(anchor).critical)
            >= SIGNIFICANT_SHARE,
    })
}

fn fix(call: CallShape, is_repeat: bool) -> &'static str {
    match (call.protocol, call.effect) {
        (_, Effect::Read) if is_repeat => {
            "The arguments are the same each time: call once, and reuse the result."
        }
        (Protocol::Sql, Effect::Read) => {
            "Load all items before the loop in one statement, with IN (…) or a JOIN, and look them up in a map."
        }
        (Protocol::Sql, _) => {
            "Collect the rows in the loop, and write them in one multi-row statement."
        }
        (Protocol::Cache, _) => {
            "Send the commands in one pipeline, or use a command that takes many keys."
        }
        _ => {
            "Send all items in one call or, if the service has none for that, make the calls concurrently."
        }
    }
}
