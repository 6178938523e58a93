//! A report's tables on the recorded processes: their queues, executors and resources.

use spanscope_analyzer::Report;
use spanscope_analyzer::text::{bytes, mean, percent};

use super::Block;
use super::report::Context;
use super::table::{Cell, Table};
use super::tables::percentiles;

pub(super) fn queues(context: &Context<'_>) -> Vec<Block> {
    let name = namer(context.report);
    let rows = context.report.queues.iter().map(|it| {
        let [p50, p99, max] = [it.depth_p50, it.depth_p99, it.depth_max].map(Cell::count);
        let capacity = it.capacity.map_or_else(Cell::unknown, Cell::count);
        (name(&it.name, &it.process), [Cell::sparkline(&it.history), p50, p99, max, capacity])
    });
    let headers = ["depth over time", "p50", "p99", "max", "capacity"];
    Table::blocks("Queues", headers, rows, context.max_rows)
}

pub(super) fn executors(context: &Context<'_>) -> Vec<Block> {
    let name = namer(context.report);
    let rows = context.report.queues.iter().filter_map(|queue| {
        let it = queue.executor.as_ref()?;
        let [workers, tasks] = [it.workers.into(), it.tasks_max].map(Cell::count);
        let [p50, _, p99, max] = percentiles(&it.delay);
        let cells = [workers, Cell::of(percent, it.load), tasks, p50, p99, max];
        Some((name(&queue.name, &queue.process), cells))
    });
    let headers = ["workers", "load", "most tasks", "delay p50", "p99", "max"];
    Table::blocks("Executors", headers, rows, context.max_rows)
}

pub(super) fn processes(context: &Context<'_>) -> Vec<Block> {
    let name = namer(context.report);
    let rows = context.report.processes.iter().flat_map(|it| {
        let row = |resource, values: &[f64], show| {
            let usual = Cell::of(show, values.iter().sum::<f64>() / values.len() as f64);
            let most = Cell::of(show, values.iter().copied().fold(0.0, f64::max));
            (name(resource, &it.name), [Cell::sparkline(values), usual, most])
        };
        [
            row("CPU cores", &it.cpu_cores, mean),
            row("memory", &it.resident_bytes, bytes),
            row("threads", &it.threads, mean),
        ]
    });
    Table::blocks("Process", ["over time", "mean", "max"], rows, context.max_rows)
}

/// Gives a function that names a row, and adds its process if the report has several.
fn namer(report: &Report) -> impl Fn(&str, &str) -> String {
    let are_several = report.processes.len() > 1
        || report.queues.windows(2).any(|pair| pair[0].process != pair[1].process);
    move |name, process| if are_several { format!("{name} ({process})") } else { name.to_owned() }
}
