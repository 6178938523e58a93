//! What captures say of their processes, apart from requests: runtimes, gauges and resources.

mod runtime;
mod series;

use std::collections::BTreeMap;

use spanscope_format::{GaugeSample, Nanos, ProcessSample, RuntimeSample};

pub(crate) use self::runtime::Runtime;
pub(crate) use self::series::Series;
use crate::model::{ProcessId, Span, Unfinished};
use crate::report::{Executor, Queue, Resources};
use crate::text::printable;

/// How many points of a series the report gives.
const HISTORY_POINTS: usize = 24;
const MAX_GAUGES: usize = 1_000;

/// One recorded process.
#[derive(Debug, Default)]
pub(crate) struct Process {
    pub id: ProcessId,
    pub name: String,
    pub runtimes: BTreeMap<u32, Runtime>,
    /// Each with its capacity.
    pub gauges: BTreeMap<String, (Series, Option<u64>)>,
    pub resident_bytes: Series,
    pub threads: Series,
    /// In thousandths of a core.
    cpu: Series,
    last_sample: Option<ProcessSample>,
    pub unfinished: Unfinished,
}

impl Process {
    pub fn new(id: ProcessId, name: String) -> Self {
        Self { id, name, ..Self::default() }
    }

    pub fn add_runtime_sample(&mut self, sample: &RuntimeSample, origin: Nanos) {
        let named = || Runtime::named(format!("tokio runtime {}", sample.runtime));
        self.runtimes.entry(sample.runtime).or_insert_with(named).add(sample, origin + sample.at);
    }

    pub fn add_gauge_sample(&mut self, sample: &GaugeSample, origin: Nanos) {
        let name = printable(&sample.name);
        if self.gauges.len() < MAX_GAUGES || self.gauges.contains_key(&name) {
            let (series, capacity) = self.gauges.entry(name).or_default();
            series.add(origin + sample.at, sample.value);
            *capacity = sample.capacity;
        }
    }

    pub fn add_sample(&mut self, sample: ProcessSample) {
        self.resident_bytes.add(sample.at, sample.resident_bytes);
        self.threads.add(sample.at, sample.threads);
        if let Some(last) = self.last_sample.replace(sample) {
            self.cpu.add(
                sample.at,
                ((sample.cpu - last.cpu).share_of(sample.at - last.at) * 1e3) as u64,
            );
        }
    }

    /// The longest that a probe waited on any of its runtimes.
    pub fn longest_delay(&self) -> Nanos {
        Nanos(self.runtimes.values().map(|runtime| runtime.delays.max()).max().unwrap_or(0))
    }

    /// The CPU time that it used, if that is known.
    pub fn cpu_time(&self) -> Option<Nanos> {
        self.last_sample.map(|sample| sample.cpu)
    }

    /// [`Runtime::likely_delay`] of a request, on the most crowded runtime.
    pub fn likely_delay(&self, root: &Span) -> Nanos {
        // The first entry is no wake, and the last only drops the future.
        let wakes = u64::from(root.entries.saturating_sub(2));
        self.runtimes
            .values()
            .filter(|_| wakes > 0 && root.runner.is_task() && root.is_whole())
            .map(|runtime| runtime.likely_delay(root.start, root.end, wakes))
            .max()
            .unwrap_or_default()
    }

    pub fn queues(&self) -> impl Iterator<Item = Queue> {
        let runtimes = self.runtimes.values().map(|runtime| {
            let executor = Executor {
                workers: runtime.workers,
                load: runtime.load(),
                tasks_max: runtime.tasks.values.max(),
                delay: runtime.delays.latency(),
            };
            self.queue(&runtime.name, &runtime.depth, None, Some(executor))
        });
        runtimes.chain(
            self.gauges
                .iter()
                .map(|(name, (series, capacity))| self.queue(name, series, *capacity, None)),
        )
    }

    /// The depth of each queue over time.
    pub fn depths(&self) -> impl Iterator<Item = (&String, &Series)> {
        let runtimes = self.runtimes.values().map(|runtime| (&runtime.name, &runtime.depth));
        runtimes.chain(self.gauges.iter().map(|(name, (depth, _))| (name, depth)))
    }

    fn queue(
        &self,
        name: &str,
        depth: &Series,
        capacity: Option<u64>,
        executor: Option<Executor>,
    ) -> Queue {
        let [depth_p50, depth_p99] = depth.values.quantiles([0.5, 0.99]);
        Queue {
            name: name.to_owned(),
            process: self.name.clone(),
            samples: depth.values.count(),
            depth_p50,
            depth_p99,
            depth_max: depth.values.max(),
            capacity,
            history: depth.means(HISTORY_POINTS),
            executor,
        }
    }

    pub fn resources(&self) -> Option<Resources> {
        (self.cpu.values.count() > 0).then(|| Resources {
            name: self.name.clone(),
            cpu_cores: self.cpu.means(HISTORY_POINTS).into_iter().map(|cpu| cpu / 1e3).collect(),
            resident_bytes: self.resident_bytes.means(HISTORY_POINTS),
            threads: self.threads.means(HISTORY_POINTS),
        })
    }
}
