//! What a call path's sums would be had every request been recorded.
//!
//! Under sampling a short request is recorded by chance and a long job always, so plain sums would
//! favour long jobs. Rules look for patterns in the plain sums. Rates, shares and means come from
//! these, which without sampling are the same.

use std::ops::AddAssign;

use spanscope_format::Nanos;

use crate::model::{Span, Weight};
use crate::timeline::Timing;

/// Times mean what they do in [`Timing`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimates {
    pub count: f64,
    pub errors: f64,
    pub critical: Nanos,
    pub own: Nanos,
    pub own_busy: Nanos,
}

impl Estimates {
    #[inline]
    pub(super) fn of(span: &Span, timing: &Timing, weight: Weight) -> Self {
        let count = if span.goes_on { 0.0 } else { weight.get() };
        Self {
            count,
            errors: if span.facts.failed { count } else { 0.0 },
            critical: weight.times(timing.critical),
            own: weight.times(timing.own),
            own_busy: weight.times(timing.own_busy),
        }
    }
}

impl AddAssign for Estimates {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.errors += other.errors;
        self.critical += other.critical;
        self.own += other.own;
        self.own_busy += other.own_busy;
    }
}

/// What `part` of a recorded time comes to, if all of that comes to `whole_run`.
pub(crate) fn in_proportion(part: Nanos, recorded: Nanos, whole_run: Nanos) -> Nanos {
    if recorded == whole_run { part } else { part.scaled(whole_run.share_of(recorded)) }
}
