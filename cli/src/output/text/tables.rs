use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Group, Latency};
use spanscope_analyzer::text::{count, duration, mean, percent};

use super::page::Page;

pub fn endpoints(page: &mut Page, report: &Report, group: Group) {
    let endpoints = || report.endpoints.iter().filter(|it| it.group == group);
    let has_services = endpoints().zip(endpoints().skip(1)).any(|(a, b)| a.service != b.service);
    let rows = endpoints().map(|it| {
        let name = with_service(&it.name, it.service.as_deref().filter(|_| has_services));
        let [p50, p95, p99] = percentiles(&it.latency);
        let max = duration(it.latency.max_ms);
        (
            name,
            [
                percent(it.share),
                count(it.count),
                mean(it.per_second),
                count(it.errors),
                p50,
                p95,
                p99,
                max,
            ],
        )
    });
    let title = if group == Group::Requests { "ENDPOINTS" } else { "JOBS" };
    page.table(
        title,
        ["share", "count", "/s", "errors", "p50", "p95", "p99", "max"],
        rows.collect(),
    );
}

pub fn statements(page: &mut Page, report: &Report, group: Group) {
    let rows = report.statements.iter().filter(|it| it.group == group).map(|it| {
        let [p50, p95, p99] = percentiles(&it.latency);
        let (each, rows) = (mean(it.calls_per_request), it.mean_rows.map_or("-".to_owned(), mean));
        (
            it.text.to_string(),
            [percent(it.share), count(it.count), mean(it.per_second), each, rows, p50, p95, p99],
        )
    });
    let each = format!("/{}", group.noun());
    page.table(
        "STATEMENTS",
        ["share", "calls", "/s", &each, "rows", "p50", "p95", "p99"],
        rows.collect(),
    );
}

pub fn with_service(name: &str, service: Option<&str>) -> String {
    service.map_or(name.to_owned(), |service| format!("{name} ({service})"))
}

fn percentiles(latency: &Latency) -> [String; 3] {
    [latency.p50_ms, latency.p95_ms, latency.p99_ms].map(duration)
}
