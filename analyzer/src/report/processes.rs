//! What the report says of each recorded process: its queues and the resources that it used.

use std::sync::Arc;

use serde::Serialize;

use crate::aggregate::{Latency, Process, Series};

/// How many points of a series the report gives.
const HISTORY_POINTS: usize = 24;

/// A gauge, or the global queue of a tokio runtime.
#[derive(Clone, Debug, Serialize)]
pub struct Queue {
    /// The name of the gauge or the runtime.
    pub name: String,
    /// The name of its process, as in [`Resources`].
    pub process: String,
    /// How often it was read.
    pub samples: u64,
    /// Its median depth.
    pub depth_p50: u64,
    /// The 99th percentile of its depth.
    pub depth_p99: u64,
    /// Its greatest depth.
    pub depth_max: u64,
    /// How much it can hold, if the program said.
    pub capacity: Option<u64>,
    /// The mean depth in equal periods of the run.
    pub history: Vec<f64>,
    /// For a runtime, its workers.
    pub executor: Option<Executor>,
}

/// The workers of a tokio runtime.
#[derive(Clone, Debug, Serialize)]
pub struct Executor {
    /// How many there are.
    pub workers: u32,
    /// The fraction of their time that they were busy.
    pub load: f64,
    /// The most tasks that were alive at once.
    pub tasks_max: u64,
    /// How long a task that became ready had to wait.
    pub delay: Latency,
}

/// What a process used, in equal periods of the run.
#[derive(Clone, Debug, Serialize)]
pub struct Resources {
    /// The name of its capture's file, without the extension.
    pub name: String,
    /// Its service, if the capture says.
    pub service: Option<Arc<str>>,
    /// What tells it from other processes of that service.
    pub instance: Option<Arc<str>>,
    /// The CPU that it used, in cores.
    pub cpu_cores: Vec<f64>,
    /// Its resident memory.
    pub resident_bytes: Vec<f64>,
    /// The number of its threads.
    pub threads: Vec<f64>,
}

pub(super) fn queues(process: &Process) -> impl Iterator<Item = Queue> {
    let queue = |name: &str, depth: &Series, capacity, executor| {
        let [depth_p50, depth_p99] = depth.values.quantiles([0.5, 0.99]);
        Queue {
            name: name.to_owned(),
            process: process.name.clone(),
            samples: depth.values.count(),
            depth_p50,
            depth_p99,
            depth_max: depth.values.max(),
            capacity,
            history: depth.means(HISTORY_POINTS),
            executor,
        }
    };
    let runtimes = process.runtimes.values().map(move |runtime| {
        let executor = Executor {
            workers: runtime.workers,
            load: runtime.load(),
            tasks_max: runtime.tasks.values.max(),
            delay: runtime.delays.latency(),
        };
        queue(&runtime.name, &runtime.depth, None, Some(executor))
    });
    let gauges = process.gauges.iter();
    runtimes.chain(gauges.map(move |(name, (depth, capacity))| queue(name, depth, *capacity, None)))
}

/// `None` if the process was not sampled twice.
pub(super) fn resources(process: &Process) -> Option<Resources> {
    let identity = process.identity.as_ref();
    (process.cpu.values.count() > 0).then(|| Resources {
        name: process.name.clone(),
        service: identity.map(|it| it.service.clone()),
        instance: identity.map(|it| it.instance.clone()),
        cpu_cores: process.cpu.means(HISTORY_POINTS).into_iter().map(|cpu| cpu / 1e3).collect(),
        resident_bytes: process.resident_bytes.means(HISTORY_POINTS),
        threads: process.threads.means(HISTORY_POINTS),
    })
}
