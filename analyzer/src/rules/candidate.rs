use std::sync::Arc;

use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::Span;
use crate::report::{Confidence, Example, Finding, Rule};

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
    pub example: Span,
    /// Large enough to be shown by default.
    pub is_significant: bool,
}

impl Candidate {
    pub fn time(&self) -> Nanos {
        self.claims.iter().chain(&self.own_claims).map(|(_, time)| *time).sum()
    }

    pub fn is_shown_by_default(&self) -> bool {
        self.is_significant && self.confidence > Confidence::Low
    }

    pub fn into_finding(self, summary: &Summary<'_>) -> Finding {
        let endpoint = summary.endpoint(self.anchor);
        let frames = || summary.paths.upwards(self.anchor).map(|id| summary.frame(id));
        let mut call_path: Vec<_> = frames().map(|frame| frame.name.clone()).collect();
        call_path.reverse();
        Finding {
            rule: self.rule,
            group: endpoint.group,
            endpoint: call_path[0].clone(),
            subject: self.subjects.join("; "),
            share: summary.share(self.time(), endpoint.group),
            endpoint_share: self.time().share_of(endpoint.critical),
            endpoint_mean_ms: endpoint.critical.as_millis() / endpoint.count() as f64,
            subjects: self.subjects,
            requests: self.requests,
            calls_per_request: self.calls as f64 / self.requests.max(1) as f64,
            saving_ms: self.saving.map(|saving| saving.as_millis() / endpoint.count() as f64),
            saving_is_upper_bound: self.saving_is_upper_bound,
            confidence: self.confidence,
            confidence_reason: self.confidence_reason.to_owned(),
            call_path,
            location: frames().find_map(|frame| frame.location.clone()),
            evidence: self.evidence,
            fix: self.fix,
            example: Some(Example {
                at_ms: (self.example.start - summary.first_start).as_millis(),
                duration_ms: self.example.duration().as_millis(),
                note: self.example.note.as_deref().cloned(),
            }),
            alternatives: Vec::new(),
        }
    }
}
