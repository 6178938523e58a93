//! Finds the resolution of each service's clock from the starts of its spans.

use std::sync::Arc;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::model::{FrameId, Frames, Resolution};

/// The coarsest first. A finer clock lands on one of these ticks about once in a thousand times.
const KNOWN: [Resolution; 2] = [Resolution::MILLISECOND, Resolution::MICROSECOND];
/// One start on a tick is chance often enough to matter. Two among a few are not.
const MIN_ON_TICK: u64 = 2;
/// One start in this many must be on a tick. The rest may be from a library with its own clock.
const MAX_RATIO: u64 = 4;
/// Some exporters write nanoseconds as floats, which today are 256 ns apart. This part of a tick
/// allows for that in a millisecond, and for nothing in a microsecond.
const ROUNDING_DIVISOR: u64 = 4_000;

#[derive(Default)]
struct Starts {
    last: Option<Nanos>,
    count: u64,
    on_tick: [u64; KNOWN.len()],
}

/// The resolution of the clock behind each frame.
pub(super) struct Clocks(HashMap<FrameId, [bool; KNOWN.len()]>);

impl Clocks {
    /// Takes the frame and start of each span, with the spans of a trace in the order of time.
    pub fn of(spans: impl Iterator<Item = (FrameId, Nanos)>, frames: &Frames) -> Self {
        let mut services = HashMap::<Option<&Arc<str>>, usize>::default();
        let mut service_of = HashMap::<FrameId, usize>::default();
        let mut starts = Vec::<Starts>::new();
        for (frame, start) in spans {
            let service = *service_of.entry(frame).or_insert_with(|| {
                *services.entry(frames[frame].service.as_ref()).or_insert_with(|| {
                    starts.push(Starts::default());
                    starts.len() - 1
                })
            });
            starts[service].add(start);
        }
        Self(service_of.into_iter().map(|(frame, at)| (frame, starts[at].verdicts())).collect())
    }

    /// The resolution of one span. One that starts between two ticks did not read that clock.
    pub fn resolution(&self, frame: FrameId, start: Nanos) -> Resolution {
        let in_use = KNOWN.into_iter().zip(self.0[&frame]).filter(|(_, is_used)| *is_used);
        in_use.map(|(known, _)| known).find(|known| is_on_tick(start, *known)).unwrap_or_default()
    }
}

impl Starts {
    fn add(&mut self, start: Nanos) {
        // Spans that share one reading of the clock are one piece of evidence.
        if self.last.replace(start) != Some(start) {
            self.count += 1;
            for (count, known) in self.on_tick.iter_mut().zip(KNOWN) {
                *count += u64::from(is_on_tick(start, known));
            }
        }
    }

    /// For each known resolution, whether too many starts are on its ticks for chance.
    fn verdicts(&self) -> [bool; KNOWN.len()] {
        self.on_tick.map(|count| count >= MIN_ON_TICK && count * MAX_RATIO >= self.count)
    }
}

fn is_on_tick(start: Nanos, resolution: Resolution) -> bool {
    let tick = resolution.tick().0;
    let past = start.0 % tick;
    past.min(tick - past) <= tick / ROUNDING_DIVISOR
}
