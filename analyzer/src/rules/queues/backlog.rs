//! `backlog`: a queue, the number of tasks or threads, or memory grows through the run.

use spanscope_format::Nanos;

use crate::aggregate::Series;
use crate::aggregate::Summary;
use crate::report::{Confidence, Finding, Rule};
use crate::text::{bytes, mean};

const MIN_RUN: Nanos = Nanos::millis(1_000);
const PERIODS: usize = 5;
const MIN_ITEMS: f64 = 20.0;
const MIN_THREADS: f64 = 8.0;
const MIN_BYTES: f64 = (32 << 20) as f64;

const QUEUE_FIX: &str = "Work arrives faster than it is done. Speed up what takes from the queue, or make producers wait for it.";
const TASK_FIX: &str =
    "Tasks start faster than they end. Limit them with a semaphore, or find what they wait for.";
const THREAD_FIX: &str =
    "Threads start faster than they end. Use a pool of a fixed size, or limit `spawn_blocking`.";
const MEMORY_FIX: &str = "Look for an unbounded queue, cache or collection.";

pub(super) fn findings(summary: &Summary<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for process in summary.processes {
        let mut check =
            |name: &str, series: &Series, least: f64, show: fn(f64) -> String, fix: &str| {
                let Some((first, last, rate)) = growth(series, least) else { return };
                let evidence = format!(
                    "Grows by {} a second through the run, from {} to {}.",
                    show(rate),
                    show(first),
                    show(last)
                );
                let reason = "it rose in each fifth of the run, though a longer one may level off";
                let finding = Finding::observation(
                    Rule::Backlog,
                    &process.name,
                    name,
                    Confidence::Medium,
                    reason,
                );
                findings.push(Finding {
                    evidence,
                    fix: fix.to_owned(),
                    items_per_second: Some(rate),
                    ..finding
                });
            };
        process
            .gauges
            .iter()
            .for_each(|(name, (depth, _))| check(name, depth, MIN_ITEMS, mean, QUEUE_FIX));
        for runtime in process.runtimes.values() {
            // Queued tasks are live tasks too.
            check(&format!("tasks of {}", runtime.name), &runtime.tasks, MIN_ITEMS, mean, TASK_FIX);
        }
        check("threads", &process.threads, MIN_THREADS, mean, THREAD_FIX);
        check("memory", &process.resident_bytes, MIN_BYTES, bytes, MEMORY_FIX);
    }
    findings
}

/// The means of the first and last period and the rise per second, if it rises in every period and
/// does not level off.
fn growth(series: &Series, least: f64) -> Option<(f64, f64, f64)> {
    let means: [f64; PERIODS] = series.means(PERIODS).try_into().ok()?;
    let (first, last) = (means[0], means[PERIODS - 1]);
    let usual_step = (last - first) / (PERIODS - 1) as f64;
    let keeps_rising = means.windows(2).all(|pair| pair[1] - pair[0] >= usual_step / 3.0);
    (series.duration() >= MIN_RUN && keeps_rising && last - first >= least.max(first / 5.0))
        .then(|| (first, last, usual_step * PERIODS as f64 / series.duration().as_secs()))
}
