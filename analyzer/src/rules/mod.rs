//! Rules watch each request go by and end with candidates. The arbiter makes findings of those.

mod arbiter;
mod candidate;
mod hotspot;
mod n_plus_one;
mod serial_calls;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::aggregate::{PathId, Summary};
use crate::model::{CallShape, Frames, NodeId, Request};
use crate::report::{Finding, Rule};
use crate::timeline::Timing;

/// A driver times a statement without the trip to it: taking a connection, a thread switch,
/// decoding. Up to this much per statement of its caller's own time is taken to be that.
const TRIP: Nanos = Nanos::micros(250);

/// One request, with what is known of each of its spans.
pub(crate) struct Observed<'a> {
    pub request: &'a Request,
    pub timings: &'a [Timing],
    pub paths: &'a [PathId],
    pub frames: &'a Frames,
}

impl Observed<'_> {
    fn call(&self, id: NodeId) -> Option<CallShape> {
        self.frames[self.request[id].frame].call()
    }
}

#[derive(Default)]
pub(crate) struct Rules {
    n_plus_one: n_plus_one::NPlusOne,
    serial_calls: serial_calls::SerialCalls,
}

impl Rules {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        if seen.request.ids().filter(|id| seen.call(*id).is_some()).nth(1).is_some() {
            let looped_calls = self.n_plus_one.observe(seen);
            self.serial_calls.observe(seen, &looped_calls);
        }
    }

    /// The findings by share, and the rule that names each path.
    pub fn findings(
        &self,
        summary: &Summary<'_>,
        all: bool,
    ) -> (Vec<Finding>, HashMap<PathId, Rule>) {
        let mut candidates = self.n_plus_one.candidates(summary);
        candidates.extend(self.serial_calls.candidates(summary));
        arbiter::decide(candidates, summary, all)
    }
}
