//! Puts calls that might be joined into words.

use std::ops::Range;

use spanscope_format::Nanos;

use super::{Grade, RowSums};
use crate::aggregate::{PathId, Summary};
use crate::model::Role;
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::text::{counted, duration};

/// If one call is nearly all of a row, that call is the finding.
const SIGNIFICANT_SAVING_OF_ROW: f64 = 0.15;

#[derive(Default)]
pub(super) struct Group {
    /// That of the shape that was seen most often, and so has the best evidence, with its rows.
    grade: Option<(u64, Grade)>,
    rows: u64,
    requests: u64,
    times: Vec<Nanos>,
    saving: Nanos,
    slowest_request: crate::aggregate::Example,
}

impl Group {
    pub fn add(&mut self, sums: &RowSums, steps: Range<usize>, grade: Grade) {
        self.grade = self.grade.max(Some((sums.rows, grade)));
        self.rows += sums.rows;
        self.requests += sums.requests.count;
        self.saving += sums.savings[steps.start * sums.steps.len() + steps.end - 1];
        self.times.resize(steps.len(), Nanos::ZERO);
        self.times.iter_mut().zip(&sums.steps[steps]).for_each(|(time, step)| *time += step.time);
        self.slowest_request.keep_slower(&sums.requests.slowest);
    }

    pub fn candidate(self, steps: &[PathId], summary: &Summary<'_>) -> Option<Candidate> {
        let anchor = summary.paths[steps[0]].parent?;
        // Without a span, nothing says that the calls belong together.
        if summary.frame(anchor).role == Role::StandIn {
            return None;
        }
        let (mut subjects, mut claims, mut statements) = (Vec::new(), Vec::new(), 0);
        for (&step, &time) in steps.iter().zip(&self.times) {
            let calls = summary.outermost_calls(step);
            subjects
                .push(summary.frame(if let [only] = calls[..] { only } else { step }).name.clone());
            let fraction = time.share_of(calls.iter().map(|id| summary.paths[*id].critical).sum());
            claims
                .extend(calls.iter().map(|id| (*id, summary.paths[*id].critical.scaled(fraction))));
            statements += u64::from(calls.iter().any(|id| summary.frame(*id).is_sql()));
        }
        let each: Vec<_> =
            self.times.iter().map(|time| duration((*time / self.rows).as_millis())).collect();
        let mut fix =
            "If these are independent, start them together, with `tokio::join!` or `try_join!`."
                .to_owned();
        if statements > 1 {
            fix += &format!(
                " That takes {} from the pool per request.",
                counted(statements - 1, "more connection")
            );
        }
        let (confidence, confidence_reason) = match self.grade?.1 {
            Grade::Independent => (
                Confidence::High,
                "they read, and all their arguments were known before the first began",
            ),
            Grade::Unseen => (
                Confidence::Medium,
                "none is seen to write or to use another's result, but not all can be seen",
            ),
            Grade::OneConnection => {
                fix +=
                    " They ran on one connection: if that is a transaction, they cannot be joined.";
                (Confidence::Medium, "SQLite does not report transactions")
            }
            Grade::Dependent => {
                (Confidence::Low, "a later call seems to use what an earlier one returned")
            }
            Grade::Ordered => (
                Confidence::Low,
                "one of them writes or checks access, or they may share a transaction",
            ),
        };
        let endpoint = summary.endpoint(anchor);
        Some(Candidate {
            subjects,
            claims,
            // One request may have several shapes.
            requests: self.requests.min(endpoint.count()),
            calls: self.rows * steps.len() as u64,
            saving: Some(self.saving),
            evidence: format!(
                "{} calls in {}, one after another: {}.",
                steps.len(),
                summary.frame(anchor).name,
                each.join(" + ")
            ),
            fix,
            example: self.slowest_request,
            is_significant: self.saving.share_of(endpoint.critical)
                >= summary.thresholds.serial_saving.0
                && self.saving.share_of(self.times.into_iter().sum()) >= SIGNIFICANT_SAVING_OF_ROW,
            ..Candidate::new(Rule::SerialCalls, anchor, confidence, confidence_reason)
        })
    }
}
