//! What each command says, apart from how it is laid out.

pub mod check;
pub mod diff;
pub mod findings;
pub mod tables;

use spanscope_analyzer::Report;
use spanscope_analyzer::report::Group;
use spanscope_analyzer::text::{counted, duration};

/// Those that have requests. Shares are within a group, so each has a report of its own.
pub fn groups(report: &Report) -> Vec<Group> {
    let has_any = |group: &Group| report.endpoints.iter().any(|it| it.group == *group);
    [Group::Requests, Group::Jobs].into_iter().filter(has_any).collect()
}

/// How much was recorded, if anything was.
pub fn overview(report: &Report) -> Option<String> {
    let counts = Vec::from_iter(groups(report).into_iter().map(|group| {
        let own = report.endpoints.iter().filter(|it| it.group == group);
        counted(own.map(|it| it.count).sum(), group.noun())
    }));
    let (time, spans) = (duration(report.input.duration_ms), counted(report.input.spans, "span"));
    (!counts.is_empty()).then(|| format!("{} in {time}, from {spans}", counts.join(" and ")))
}

pub fn with_service(name: &str, service: Option<&str>) -> String {
    service.map_or(name.to_owned(), |service| format!("{name} ({service})"))
}
