//! Finds the loops of one request, and works out what they cost. Several rules build on this.
//!
//! A run is the calls from one call site. A loop is one or more runs that take turns.

mod detect;
mod pace;
mod predict;
mod runs;

use std::collections::BTreeMap;

use spanscope_format::Nanos;

pub(super) use self::detect::{Loop, Recurring};
pub(super) use self::pace::Pace;
pub(super) use self::runs::{Arguments, Run, waits_for};
use super::Observed;
use crate::aggregate::PathId;
use crate::model::NodeId;

/// Sums for one loop in the code, over all requests.
#[derive(Default)]
pub(super) struct LoopCost {
    /// For each path around the calls, its own critical time that went to their trips.
    pub trips: BTreeMap<PathId, Nanos>,
    pub saving: Nanos,
}

impl LoopCost {
    /// Adds the loops of one request that one fix would mend, and returns their critical time with
    /// their trips. `remains` picks the span of each run whose time is left after that fix.
    pub fn add(
        &mut self,
        loops: &[Loop],
        remains: impl Fn(&Loop, &Run) -> Option<NodeId>,
        seen: &Observed<'_>,
    ) -> Nanos {
        let (mut critical, mut cuts) = (Nanos::ZERO, Vec::new());
        for found in loops {
            critical += found.runs.iter().map(|run| run.critical(seen)).sum();
            for &(span, time) in &found.trips {
                let on_path = time.min(seen.timings[span].unexplained());
                *self.trips.entry(seen.paths[span]).or_default() += on_path;
                critical += on_path;
            }
            cuts.extend(predict::cuts(found, |run| remains(found, run), seen.request));
        }
        self.saving += seen.saving(&cuts, critical);
        critical
    }
}
