use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Group, Latency};
use spanscope_analyzer::text::{duration, mean, percent};

use super::with_service;
use crate::output::layout::{Cell, Table};

pub fn endpoints(report: &Report, group: Group) -> Table {
    let endpoints = || report.endpoints.iter().filter(|it| it.group == group);
    let has_services = endpoints().zip(endpoints().skip(1)).any(|(a, b)| a.service != b.service);
    let rows = endpoints().map(|it| {
        let name = with_service(&it.name, it.service.as_deref().filter(|_| has_services));
        let [p50, p95, p99, max] = percentiles(&it.latency);
        let (share, rate) = (Cell::of(percent, it.share), Cell::of(mean, it.per_second));
        (name, [share, Cell::count(it.count), rate, Cell::count(it.errors), p50, p95, p99, max])
    });
    let title = if group == Group::Requests { "Endpoints" } else { "Jobs" };
    Table::new(title, ["share", "count", "/s", "errors", "p50", "p95", "p99", "max"], rows)
}

pub fn statements(report: &Report, group: Group) -> Table {
    let rows = report.statements.iter().filter(|it| it.group == group).map(|it| {
        let [p50, p95, p99, _] = percentiles(&it.latency);
        let [rate, each] = [it.per_second, it.calls_per_request].map(|it| Cell::of(mean, it));
        let rows = it.mean_rows.map_or(Cell::text("-"), |rows| Cell::of(mean, rows));
        (
            it.text.to_string(),
            [Cell::of(percent, it.share), Cell::count(it.count), rate, each, rows, p50, p95, p99],
        )
    });
    let each = format!("/{}", group.noun());
    Table::new("Statements", ["share", "calls", "/s", &each, "rows", "p50", "p95", "p99"], rows)
}

pub fn percentiles(latency: &Latency) -> [Cell; 4] {
    [latency.p50_ms, latency.p95_ms, latency.p99_ms, latency.max_ms]
        .map(|it| Cell::of(duration, it))
}
