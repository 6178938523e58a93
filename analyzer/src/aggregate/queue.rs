use spanscope_format::{Nanos, RuntimeSample};

use super::distribution::Distribution;
use crate::report::Queue;

/// The samples of one runtime.
#[derive(Debug, Default)]
pub(crate) struct QueueStats {
    depth: Distribution,
    workers: u32,
    tasks_max: u64,
    busy: Nanos,
    available: Nanos,
}

impl QueueStats {
    pub fn add(&mut self, sample: &RuntimeSample) {
        self.depth.add(sample.queue_depth);
        self.workers = sample.workers;
        self.tasks_max = self.tasks_max.max(sample.tasks);
        self.busy += sample.busy;
        self.available += sample.interval * u64::from(sample.workers);
    }

    pub fn report(&self, number: usize) -> Option<Queue> {
        let [depth_p50, depth_p99] = self.depth.quantiles([0.5, 0.99]);
        (self.depth.count() > 0).then(|| Queue {
            name: format!("tokio runtime {number}"),
            workers: self.workers,
            samples: self.depth.count(),
            // Workers publish their busy time late, so a short run can read above 1.
            load: self.busy.share_of(self.available).min(1.0),
            depth_p50,
            depth_p99,
            depth_max: self.depth.max(),
            tasks_max: self.tasks_max,
        })
    }
}
