use std::sync::Arc;

use spanscope_format::{Nanos, Protocol};

use super::is_costly;

use crate::aggregate::{self, PathId, Summary, in_proportion};
use crate::compare::{Cause, Standing};
use crate::config::Share;
use crate::report::{Confidence, Example, Finding, Lane, Location, Rule, StatementAdvice};

/// What a rule says of one cause. Times and counts are sums over all requests.
pub(super) struct Candidate {
    pub rule: Rule,
    /// The path whose place in the code is shown.
    pub anchor: PathId,
    pub subjects: Vec<Arc<str>>,
    /// Paths that it explains, each with how much of its critical time, children included.
    pub claims: Vec<(PathId, Nanos)>,
    /// Paths whose own time it explains, and how much.
    pub own_claims: Vec<(PathId, Nanos)>,
    pub requests: u64,
    pub calls: u64,
    pub saving: Option<Nanos>,
    pub saving_is_upper_bound: bool,
    pub confidence: Confidence,
    pub confidence_reason: &'static str,
    pub evidence: String,
    pub fix: String,
    pub rewritten_sql: Vec<String>,
    pub concurrency: Option<u32>,
    pub hit_rate: Option<f64>,
    pub items_per_second: Option<f64>,
    pub example: aggregate::Example,
    /// Large enough to be shown by default.
    pub is_significant: bool,
}

impl Candidate {
    /// One that claims nothing yet.
    pub fn new(
        rule: Rule,
        anchor: PathId,
        confidence: Confidence,
        confidence_reason: &'static str,
    ) -> Self {
        Self {
            rule,
            anchor,
            subjects: Vec::new(),
            claims: Vec::new(),
            own_claims: Vec::new(),
            requests: 0,
            calls: 0,
            saving: None,
            saving_is_upper_bound: false,
            confidence,
            confidence_reason,
            evidence: String::new(),
            fix: String::new(),
            rewritten_sql: Vec::new(),
            concurrency: None,
            hit_rate: None,
            items_per_second: None,
            example: aggregate::Example::default(),
            is_significant: false,
        }
    }

    /// One that is about all spans of its anchor.
    pub fn of_path(
        rule: Rule,
        anchor: PathId,
        confidence: Confidence,
        confidence_reason: &'static str,
        summary: &Summary<'_>,
    ) -> Self {
        let path = &summary.paths[anchor];
        Self {
            subjects: vec![summary.frame(anchor).name.clone()],
            requests: path.requests.count,
            calls: path.count(),
            example: path.requests.slowest.clone(),
            ..Self::new(rule, anchor, confidence, confidence_reason)
        }
    }

    pub fn reaches(&self, threshold: Share, summary: &Summary<'_>) -> bool {
        self.endpoint_share(summary) >= threshold.0
    }

    pub fn endpoint_share(&self, summary: &Summary<'_>) -> f64 {
        self.whole_run_time(summary).share_of(summary.endpoint(self.anchor).whole_run.critical)
    }

    /// Of all requests, or of all jobs.
    pub fn share(&self, summary: &Summary<'_>) -> f64 {
        summary.whole_run_share(self.whole_run_time(summary), summary.paths[self.anchor].group)
    }

    fn whole_run_time(&self, summary: &Summary<'_>) -> Nanos {
        let claims =
            self.claims.iter().map(|&(id, time)| summary.paths[id].critical_in_whole_run(time));
        let own =
            self.own_claims.iter().map(|&(id, time)| summary.paths[id].own_in_whole_run(time));
        claims.chain(own).sum()
    }

    pub fn time(&self) -> Nanos {
        self.claims.iter().chain(&self.own_claims).map(|(_, time)| *time).sum()
    }

    pub fn is_trusted(&self, summary: &Summary<'_>) -> bool {
        let claimed = self.claims.iter().chain(&self.own_claims).map(|(id, _)| *id);
        claimed.chain([self.anchor]).all(|id| summary.is_trusted(id))
    }

    pub fn is_shown_by_default(&self) -> bool {
        self.is_significant && self.confidence > Confidence::Low
    }

    pub fn to_cause(&self, summary: &Summary<'_>) -> Cause {
        let endpoint = summary.endpoint(self.anchor);
        Cause {
            rule: self.rule,
            endpoint: summary.frame(endpoint.endpoint).name.clone(),
            service: summary.frame(endpoint.endpoint).service.clone(),
            subjects: self.subjects.clone(),
            location: self.location(summary).map(ToString::to_string),
            standing: match self.confidence {
                Confidence::Low => Standing::Doubtful,
                _ if self.is_significant => Standing::Shown,
                _ => Standing::Small,
            },
            share: self.endpoint_share(summary),
            frequency: self.requests as f64 / endpoint.count() as f64,
            calls_per_request: self.calls as f64 / self.requests.max(1) as f64,
        }
    }

    /// A request's own span is seldom in the user's code, but the calls that it makes may be.
    fn location<'a>(&self, summary: &Summary<'a>) -> Option<&'a Location> {
        let claimed = self.claims.iter().map(|(path, _)| *path);
        std::iter::once(self.anchor).chain(claimed).find_map(|path| summary.location(path))
    }

    fn waterfall(&self, summary: &Summary<'_>) -> Option<Vec<Lane>> {
        let claims = if self.claims.is_empty() { &self.own_claims } else { &self.claims };
        let subjects = claims.iter().map(|(path, _)| *path).collect();
        Some(self.example.waterfall.as_ref()?.lanes(&subjects, summary))
    }

    fn advice(&self, summary: &Summary<'_>) -> Option<StatementAdvice> {
        let (path, frame) = (&summary.paths[self.anchor], summary.frame(self.anchor));

        let shape =
            frame.call().filter(|call| is_costly(path) && call.protocol == Protocol::Sql)?;
        crate::calls::sql::advice(
            &frame.name,
            shape,
            path.rows.map(|rows| rows as f64 / path.count() as f64),
        )
    }

    pub fn into_finding(self, summary: &Summary<'_>) -> Finding {
        let endpoint = summary.endpoint(self.anchor);
        let frames = || summary.paths.upwards(self.anchor).map(|id| summary.frame(id));
        let mut call_path: Vec<_> = frames().map(|frame| frame.name.clone()).collect();
        call_path.reverse();
        let is_limit =
            |id: &PathId| summary.paths[*id].times_limit * 2 > summary.paths[*id].count();
        let limit = summary.paths.upwards(self.anchor).find(is_limit).map(|stage| {
            format!(
                " The stage {} is the limit of its pipeline: the others wait for it.",
                summary.frame(stage).name
            )
        });
        let location = self.location(summary).cloned();
        let (advice, waterfall) =
            (self.advice(summary), self.waterfall(summary).unwrap_or_default());
        let per_request = |time: Nanos| time.as_millis() / endpoint.whole_run.count;
        let saving = self
            .saving
            .map(|saving| in_proportion(saving, self.time(), self.whole_run_time(summary)));
        Finding {
            rule: self.rule,
            group: Some(endpoint.group),
            endpoint: call_path[0].clone(),
            service: summary.frame(endpoint.endpoint).service.clone(),
            subject: self.subjects.join("; "),
            share: self.share(summary),
            endpoint_share: self.endpoint_share(summary),
            endpoint_mean_ms: per_request(endpoint.whole_run.critical),
            subjects: self.subjects,
            requests: self.requests,
            calls_per_request: self.calls as f64 / self.requests.max(1) as f64,
            saving_ms: saving.map(per_request),
            saving_is_upper_bound: self.saving_is_upper_bound,
            confidence: self.confidence,
            confidence_reason: self.confidence_reason.to_owned(),
            call_path,
            location,
            evidence: self.evidence + &limit.unwrap_or_default(),
            fix: self.fix,
            rewritten_sql: self.rewritten_sql,
            advice,
            hit_rate: self.hit_rate,
            concurrency: self.concurrency,
            items_per_second: self.items_per_second,
            example: Some(Example {
                at_ms: (self.example.start - summary.first_start()).as_millis(),
                duration_ms: self.example.duration.as_millis(),
                is_slice: self.example.is_slice,
                note: self.example.note.as_deref().cloned(),
                waterfall,
            }),
            alternatives: Vec::new(),
        }
    }
}

impl Finding {
    /// One that has no share.
    pub(super) fn observation(
        rule: Rule,
        endpoint: &str,
        subject: &str,
        confidence: Confidence,
        reason: &str,
    ) -> Self {
        Self {
            rule,
            group: None,
            endpoint: endpoint.into(),
            service: None,
            subject: subject.to_owned(),
            subjects: vec![subject.into()],
            share: 0.0,
            endpoint_share: 0.0,
            endpoint_mean_ms: 0.0,
            requests: 0,
            calls_per_request: 0.0,
            saving_ms: None,
            saving_is_upper_bound: false,
            confidence,
            confidence_reason: reason.to_owned(),
            call_path: Vec::new(),
            location: None,
            evidence: String::new(),
            fix: String::new(),
            rewritten_sql: Vec::new(),
            advice: None,
            hit_rate: None,
            concurrency: None,
            items_per_second: None,
            example: None,
            alternatives: Vec::new(),
        }
    }
}
