use spanscope_analyzer::Report;
use spanscope_analyzer::text::{bytes, count, duration, mean, percent};

use super::page::Page;
use crate::output::layout::{Cell, Layout, Table};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn write(page: &mut Page, report: &Report) {
    let first = report.queues.first().map(|queue| &queue.process);
    let has_processes = report.processes.len() > 1
        || report.queues.iter().any(|queue| Some(&queue.process) != first);
    let named = |name: &str, process: &str| {
        if has_processes { format!("{name} ({process})") } else { name.to_owned() }
    };

    let depths = report.queues.iter().map(|it| {
        let [p50, p99, max] = [it.depth_p50, it.depth_p99, it.depth_max].map(count);
        (
            named(&it.name, &it.process),
            [sparkline(&it.history), p50, p99, max, it.capacity.map_or("-".to_owned(), count)],
        )
    });
    page.table(&table("Queues", ["depth over time", "p50", "p99", "max", "capacity"], depths));

    let executors = report.queues.iter().filter_map(|queue| {
        let it = queue.executor.as_ref()?;
        let [p50, p99, max] = [it.delay.p50_ms, it.delay.p99_ms, it.delay.max_ms].map(duration);
        Some((
            named(&queue.name, &queue.process),
            [count(it.workers.into()), percent(it.load), count(it.tasks_max), p50, p99, max],
        ))
    });
    page.table(&table(
        "Executors",
        ["workers", "load", "most tasks", "delay p50", "p99", "max"],
        executors,
    ));

    let resources = report.processes.iter().flat_map(|it| {
        let row = |name, values: &[f64], show: fn(f64) -> String| {
            let (usual, most) = (
                values.iter().sum::<f64>() / values.len() as f64,
                values.iter().copied().fold(0.0, f64::max),
            );
            (named(name, &it.name), [sparkline(values), show(usual), show(most)])
        };
        [
            row("CPU cores", &it.cpu_cores, mean),
            row("memory", &it.resident_bytes, bytes),
            row("threads", &it.threads, mean),
        ]
    });
    page.table(&table("Process", ["over time", "mean", "max"], resources));
}

fn table<const N: usize>(
    title: &str,
    headers: [&str; N],
    rows: impl Iterator<Item = (String, [String; N])>,
) -> Table {
    Table::new(title, headers, rows.map(|(name, cells)| (name, cells.map(Cell::text))))
}

/// From zero to the largest value, or to 1 if that is more, so that noise stays flat.
fn sparkline(values: &[f64]) -> String {
    let top = values.iter().copied().fold(1.0, f64::max);
    values
        .iter()
        .map(|value| BARS[(value / top * (BARS.len() - 1) as f64).round() as usize])
        .collect()
}
