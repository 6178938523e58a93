//! The step from a rule's typed evidence and fix to sentences.
//!
//! It runs once for each finding, after arbitration. No decision depends on words, so they can be
//! fitted to the reader without touching how causes are found.

use crate::aggregate::Spot;

/// The evidence and the fix of one cause. Each rule has a type of its own for them.
pub(crate) trait Diagnosis {
    fn words(&self, wording: &Wording) -> Words;
}

/// What the choice of words depends on, apart from the diagnosis.
pub(crate) struct Wording {
    /// What the endpoint handles: "request" or "job".
    pub noun: &'static str,
}

/// A diagnosis as a finding presents it. The fields of that name in a finding explain these.
#[derive(Default)]
pub(crate) struct Words {
    pub evidence: String,
    pub fix: String,
    pub rewritten_sql: Vec<String>,
    pub hit_rate: Option<f64>,
    pub concurrency: Option<u32>,
    pub items_per_second: Option<f64>,
}

impl Words {
    pub(super) fn new(evidence: String, fix: impl Into<String>) -> Self {
        Self { evidence, fix: fix.into(), ..Self::default() }
    }
}

/// The fix for a call that is repeated with the same arguments, in a loop or not.
pub(super) const CALL_ONCE: &str = "Call once, and pass the result on.";

/// The fix for a span that waits for something unseen and runs statements that a driver times.
pub(super) const REVEAL_POOL_WAIT: &str = "It may wait for a connection, which sqlx reveals with \
    `.acquire_time_level(LevelFilter::Debug)` on its pool options. If not, put a span around what \
    it awaits.";

/// Begins a sentence with what a stack shows, such as "Awaits reqwest".
pub(super) fn sentence_of(spot: &Spot) -> String {
    let doing = spot.reading.as_ref().map_or("waits for a core", |reading| &reading.doing);
    let (first, rest) = doing.split_at(1);
    first.to_uppercase() + rest
}
