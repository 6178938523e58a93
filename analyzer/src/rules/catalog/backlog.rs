//! `backlog`: a queue, the number of tasks or threads, or memory grows through the run.

use spanscope_format::Nanos;

use crate::aggregate::Series;
use crate::rules::words::{Diagnosis, Wording, Words};
use crate::rules::{Certainty, Context, Detector, Observation, Rule};
use crate::text::{bytes, mean};

/// In a shorter run, everything is still warming up.
const MIN_RUN: Nanos = Nanos::millis(1_000);
/// The run is cut into this many periods, and the mean of each must be above the one before.
const PERIODS: usize = 5;
/// A step smaller than this part of the mean step shows that the growth levels off.
const MIN_STEP: f64 = 1.0 / 3.0;
/// A rise of less than this part of the first value is ordinary drift.
const MIN_RISE: f64 = 0.2;

const CERTAINTY: Certainty =
    Certainty::medium("it rose in each fifth of the run, though a longer one may level off");

#[derive(Clone, Copy)]
enum Resource {
    Queue,
    Tasks,
    Threads,
    /// `is_sampled` if the profiler takes stack samples in the process.
    Memory {
        is_sampled: bool,
    },
}

impl Resource {
    /// A healthy process varies by less than this.
    fn least_rise(self) -> f64 {
        match self {
            Self::Queue | Self::Tasks => 20.0,
            Self::Threads => 8.0,
            Self::Memory { is_sampled: false } => f64::from(32 << 20),
            // The profiler's own caches fill in the first seconds, the more so in a debug build.
            Self::Memory { is_sampled: true } => f64::from(96 << 20),
        }
    }
}

#[derive(Default)]
pub(super) struct Backlog;

impl Detector for Backlog {
    fn observations(&self, context: &Context<'_>) -> Vec<Observation> {
        let mut found = Vec::new();
        for process in context.summary.processes {
            let mut check = |name: &str, series, resource| {
                found.extend(Growth::of(series, resource).map(|growth| Observation {
                    service: process.identity.as_ref().map(|it| it.service.clone()),
                    ..Observation::new(Rule::Backlog, &process.name, name, CERTAINTY, growth)
                }));
            };
            for (name, (depth, _)) in &process.gauges {
                check(name, depth, Resource::Queue);
            }
            // A runtime's queue needs no check, because queued tasks are live tasks too.
            for runtime in process.runtimes.values() {
                check(&format!("tasks of {}", runtime.name), &runtime.tasks, Resource::Tasks);
            }
            check("threads", &process.threads, Resource::Threads);
            let is_sampled = process.cores.cores > 0.0;
            check("memory", &process.resident_bytes, Resource::Memory { is_sampled });
        }
        found
    }
}

struct Growth {
    resource: Resource,
    /// The mean of the first period.
    first: f64,
    /// The mean of the last period.
    last: f64,
    per_second: f64,
}

impl Growth {
    fn of(series: &Series, resource: Resource) -> Option<Self> {
        let means: [f64; PERIODS] = series.means(PERIODS).try_into().ok()?;
        let (first, last) = (means[0], means[PERIODS - 1]);
        let step = (last - first) / (PERIODS - 1) as f64;
        let keeps_rising = means.windows(2).all(|pair| pair[1] - pair[0] >= step * MIN_STEP);
        let is_large = last - first >= resource.least_rise().max(first * MIN_RISE);
        let per_second = step * PERIODS as f64 / series.duration().as_secs();
        let growth = Self { resource, first, last, per_second };
        (series.duration() >= MIN_RUN && keeps_rising && is_large).then_some(growth)
    }
}

impl Diagnosis for Growth {
    fn words(&self, _: &Wording) -> Words {
        let show = if matches!(self.resource, Resource::Memory { .. }) { bytes } else { mean };
        let [rate, first, last] = [self.per_second, self.first, self.last].map(show);
        let evidence = format!("Grows by {rate} a second through the run, from {first} to {last}.");
        let fix = match self.resource {
            Resource::Queue => {
                "Work arrives faster than it is done. Speed up what takes from the queue, or make \
                 producers wait for it."
            }
            Resource::Tasks => {
                "Tasks start faster than they end. Limit them with a semaphore, or find what they \
                 wait for."
            }
            Resource::Threads => {
                "Threads start faster than they end. Use a pool of a fixed size, or limit \
                 `spawn_blocking`."
            }
            Resource::Memory { .. } => "Look for an unbounded queue, cache or collection.",
        };
        Words { items_per_second: Some(self.per_second), ..Words::new(evidence, fix) }
    }
}
