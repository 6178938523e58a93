//! Tells a change from noise.
//!
//! Two runs differ by more than their requests do among themselves. So for a change, the confidence
//! intervals must be apart, and the difference must also have a least size.

use serde::Serialize;

use crate::report::Estimate;

/// Which way a figure went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// It fell by more than noise.
    Down,
    /// Any difference may be noise.
    Unchanged,
    /// It rose by more than noise.
    Up,
}

/// One figure in two runs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// Its value in the earlier run.
    pub before: f64,
    /// Its value in the later run.
    pub after: f64,
    /// Whether that is a real change, and which way.
    pub direction: Direction,
}

impl Change {
    /// `exceeds` says whether its first argument is above its second by the least size.
    pub(super) fn new(
        before: Estimate,
        after: Estimate,
        exceeds: impl Fn(Estimate, Estimate) -> bool,
    ) -> Self {
        let is_above = |a: Estimate, b: Estimate| a.low > b.high && exceeds(a, b);
        let direction = match (is_above(after, before), is_above(before, after)) {
            (true, _) => Direction::Up,
            (_, true) => Direction::Down,
            _ => Direction::Unchanged,
        };
        Self { before: before.value, after: after.value, direction }
    }
}
