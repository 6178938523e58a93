//! Chooses the pauses between the sampler's rounds, so that it keeps to its share of the cores.
//! Fewer rounds give fewer samples of blocked and waiting threads, each with a greater weight.

use spanscope_format::Nanos;

/// The CPU time that the sampler may use in an interval, for each core. At the usual rate, that is
/// 0.4%.
const BUDGET: Nanos = Nanos::micros(40);
/// The slots must be emptied, and changes in the host's signals noticed, whatever that costs.
const MAX_STRETCH: f64 = 4.0;
/// The cost is a mean over about this many rounds, so that a pause does not depend on what the
/// threads happened to be doing just before it.
const MEMORY: u64 = 32;

#[derive(Default)]
pub(super) struct Pacing {
    used: Option<Nanos>,
    round_cost: Nanos,
}

impl Pacing {
    /// Gives the next pause, in intervals. `used` is the sampler's CPU time so far.
    pub fn stretch(&mut self, used: Nanos, cores: f64) -> f64 {
        let cost = used - self.used.replace(used).unwrap_or(used);
        self.round_cost = (self.round_cost * (MEMORY - 1) + cost) / MEMORY;
        self.round_cost.share_of(BUDGET.scaled(cores)).clamp(1.0, MAX_STRETCH)
    }
}

#[cfg(test)]
#[test]
fn costly_rounds_come_less_often() {
    let settled = |micros: u64| {
        let mut pacing = Pacing::default();
        (0..500).fold(0.0, |_, round| pacing.stretch(Nanos::micros(micros * round), 2.0)).round()
    };
    assert_eq!([20, 160, 5_000].map(settled), [1.0, 2.0, MAX_STRETCH]);
}
