//! Puts a loop into words.

use spanscope_format::{Nanos, Protocol};

use super::Site;
use super::pace::Pace;
use crate::aggregate::{PathId, Summary};
use crate::calls::sql::batched_statements;
use crate::model::{CallShape, Effect, Role};
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::rules::repeated_call;
use crate::text::{count, duration, mean};

/// `members` are the sites that take turns in it.
pub(super) fn candidate(members: &[(PathId, &Site)], summary: &Summary<'_>) -> Option<Candidate> {
    let is_control =
        |path| summary.frame(path).call().is_some_and(|call| call.effect >= Effect::Begin);
    let &(anchor, main) =
        members.iter().max_by_key(|(path, site)| (!is_control(*path), site.critical))?;
    let sites = || members.iter().map(|(_, site)| *site);
    let pace = usual_pace(
        sites().flat_map(|site| &site.paces).map(|(pace, time)| (*pace, *time)).collect(),
    )?;
    let rule = match pace {
        _ if sites().all(|site| !site.has_other_arguments) => Rule::RepeatedCall,
        Pace::Serial => Rule::NPlusOne,
        Pace::Capped { .. } => Rule::CappedConcurrency,
        Pace::AllAtOnce => Rule::FanOut,
    };
    let looper = Some(summary.frame(main.looper?)).filter(|looper| looper.role != Role::StandIn);
    let (confidence, confidence_reason) = match rule {
        Rule::RepeatedCall if looper.is_none() => {
            (Confidence::Low, "the calls may belong to separate requests")
        }
        _ if looper.is_none() => (
            Confidence::Medium,
            "with no span around them, the calls may belong to separate requests",
        ),
        Rule::RepeatedCall => (Confidence::High, "all arguments are seen, and are the same"),
        Rule::CappedConcurrency => (Confidence::High, "calls start only as others end"),
        Rule::FanOut => (
            Confidence::Medium,
            "one call site repeats, but a batch may be no quicker than concurrent calls",
        ),
        _ => (Confidence::High, "one call site repeats in series"),
    };
    let mut candidate = Candidate {
        subjects: members.iter().map(|(path, _)| summary.frame(*path).name.clone()).collect(),
        claims: members.iter().map(|(path, site)| (*path, site.critical)).collect(),
        own_claims: sites().flat_map(|site| &site.trips).map(|(id, time)| (*id, *time)).collect(),
        requests: sites().map(|site| site.requests.count).max()?,
        calls: sites().map(|site| site.calls).sum(),
        saving: Some(sites().map(|site| site.saving).sum()),
        saving_is_upper_bound: matches!(rule, Rule::NPlusOne | Rule::FanOut),
        concurrency: if let Pace::Capped { limit, .. } = pace { Some(limit) } else { None },
        fix: fix(rule, pace, summary.frame(anchor).call()?),
        example: main.requests.slowest.clone(),
        ..Candidate::new(rule, anchor, confidence, confidence_reason)
    };
    if rule != Rule::RepeatedCall {
        candidate.rewritten_sql =
            batched_statements(members.iter().map(|(path, _)| summary.frame(*path)));
    }
    let place =
        looper.map(|looper| format!(", from a loop in {}", looper.name)).unwrap_or_default();
    let (calls, time) = (how_many(&candidate, members, summary), how_long(&candidate));
    candidate.evidence = format!("{calls}, {}{place}. {time}.", how_fast(pace));
    candidate.is_significant = candidate.reaches(summary.thresholds.loop_share, summary);
    Some(candidate)
}

/// The kind of pace with most time. A loop that is shorter than its cap runs all at once, so a cap
/// that shows often enough is the truth about the rest too.
fn usual_pace(paces: Vec<(Pace, Nanos)>) -> Option<Pace> {
    let weight = |pace: &Pace| {
        let alike = paces
            .iter()
            .filter(|(other, _)| std::mem::discriminant(other) == std::mem::discriminant(pace));
        alike.map(|(_, time)| *time).sum::<Nanos>()
            * if matches!(pace, Pace::Capped { .. }) { 2 } else { 1 }
    };
    paces.iter().max_by_key(|(pace, time)| (weight(pace), *time)).map(|(pace, _)| *pace)
}

fn how_many(candidate: &Candidate, members: &[(PathId, &Site)], summary: &Summary<'_>) -> String {
    let per_request = |total: u64| mean(total as f64 / candidate.requests as f64);
    let detail = match members {
        [(_, site)] if site.most_calls * candidate.requests <= site.calls => String::new(),
        [(_, site)] => format!(" (at most {})", count(site.most_calls)),
        _ => format!(
            " ({})",
            members.iter().map(|(_, site)| per_request(site.calls)).collect::<Vec<_>>().join(" + ")
        ),
    };
    format!("{} calls a {}{detail}", per_request(candidate.calls), summary.noun(candidate.anchor))
}

fn how_fast(pace: Pace) -> String {
    match pace {
        Pace::Serial => "one after another".to_owned(),
        Pace::Capped { limit, in_waves: false } => format!("{limit} at a time"),
        Pace::Capped { limit, in_waves: true } => format!("in waves of {limit}"),
        Pace::AllAtOnce => "side by side".to_owned(),
    }
}

fn how_long(candidate: &Candidate) -> String {
    let sum = |claims: &[(PathId, Nanos)]| {
        claims.iter().map(|(_, time)| *time).sum::<Nanos>() / candidate.requests
    };
    let (in_calls, in_trips) = (sum(&candidate.claims), sum(&candidate.own_claims));
    let mut text = format!("They take {}", duration(in_calls.as_millis()));
    if in_trips * 20 > in_calls {
        text += &format!(
            ", and {} more goes to getting a connection and the result",
            duration(in_trips.as_millis())
        );
    }
    text
}

fn fix(rule: Rule, pace: Pace, call: CallShape) -> String {
    let fix = match (pace, call.protocol, call.effect) {
        _ if rule == Rule::RepeatedCall => repeated_call::FIX,
        (Pace::Capped { in_waves: true, .. }, ..) => {
            "Each wave waits for its slowest call. If the callee can take it, start them all together; or send all items in one call."
        }
        (Pace::Capped { .. }, ..) => {
            "If the callee can take it, raise the limit (a pool, a semaphore, `buffered(n)`); or send all items in one call."
        }
        (_, Protocol::Sql, Effect::Read) => {
            "Load all items before the loop in one statement, and look them up in a map."
        }
        (_, Protocol::Sql, _) => "Collect the rows in the loop, and write them in one statement.",
        (_, Protocol::Cache, _) => {
            "Send the commands in one pipeline, or use a command that takes many keys."
        }
        (Pace::Serial, ..) => {
            return format!("Send all items in one call.{}", super::OR_CONCURRENTLY);
        }
        _ => {
            "Send all items in one call, which spares the callee and does not wait for the slowest of many."
        }
    };
    fix.to_owned()
}
