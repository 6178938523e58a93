//! The report as one page. Its data is JSON, which the script puts on the page as text only.

use anyhow::Result;
use serde_json::{Value, json};
use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Finding, Group, Timeline, TreeNode};
use spanscope_analyzer::text::duration;

use super::content::{self, findings, tables};
use super::layout::{Table, shortened};

// With these, the page's size does not depend on the number of spans.
const MAX_FINDINGS: usize = 30;
const MAX_WATERFALLS: usize = 12;
const MAX_FACTS: usize = 40;
const MAX_FRAMES: usize = 3_000;
const MAX_ROWS: usize = 500;
const MAX_SERIES: usize = 5;

const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("findings.js"),
    include_str!("flame.js"),
    include_str!("charts.js"),
    include_str!("tables.js"),
    include_str!("page.js")
);

pub fn render(report: &Report, title: &str) -> Result<String> {
    let groups = content::groups(report);
    let sections = findings::sections(report).into_iter().map(|section| {
        let shown = section.findings.iter().take(MAX_FINDINGS).enumerate();
        let shown = Vec::from_iter(shown.map(|(rank, it)| finding(it, rank < MAX_WATERFALLS)));
        json!({"title": section.title, "total": section.findings.len(), "findings": shown, "silenced": section.silenced})
    });
    let tables = groups
        .iter()
        .flat_map(|&group| [tables::endpoints(report, group), tables::statements(report, group)]);
    let data = json!({
        "title": title,
        "overview": content::overview(report),
        "warnings": report.input.warnings,
        "notes": report.input.notes,
        "durationMs": report.input.duration_ms,
        "sections": Vec::from_iter(sections),
        "flames": Vec::from_iter(groups.iter().map(|&group| flame(report, group))),
        "timelines": Vec::from_iter(report.timelines.iter().map(timeline)),
        "tables": Vec::from_iter(tables.filter(|table| !table.rows.is_empty()).map(table)),
    });
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("style.css"),
        script = SCRIPT,
        // Without `<`, nothing in it can end its element.
        data = serde_json::to_string(&data)?.replace('<', "\\u003c"),
    ))
}

fn finding(finding: &Finding, with_waterfall: bool) -> Value {
    let example = finding.example.as_ref().filter(|it| with_waterfall && !it.waterfall.is_empty()).map(|example| {
        let lanes = example.waterfall.iter().map(|lane| json!({
            "depth": lane.depth, "name": shortened(&lane.name), "kind": lane.kind, "count": lane.count, "time": duration(lane.total_ms),
            "running": lane.running, "critical": lane.critical, "isSubject": lane.is_subject,
        }));
        let noun = finding.group.map_or("", Group::noun);
let title = if example.is_slice { format!("One slice of a long {noun}") } else { format!("The slowest such {noun}") };
json!({"atMs": example.at_ms, "durationMs": example.duration_ms, "title": title, "lanes": Vec::from_iter(lanes)})
    });
    json!({
        "rule": finding.rule,
        "share": findings::share(finding),
        "fraction": finding.share,
        "endpoint": shortened(&finding.endpoint),
        "subject": shortened(&finding.subject),
        "saving": findings::saving(finding),
        "facts": Vec::from_iter(findings::facts(finding).into_iter().rev().take(MAX_FACTS).rev()),
        "example": example,
    })
}

/// The widest frames. None is wider than its parent, so they are still a tree.
fn flame(report: &Report, group: Group) -> Value {
    let mut nodes: Vec<(usize, &TreeNode)> = report
        .tree
        .iter()
        .filter(|node| node.group == group && node.critical_ns > 0)
        .enumerate()
        .collect();
    let total = nodes.len();
    nodes.sort_by_key(|(_, node)| std::cmp::Reverse(node.critical_ns));
    nodes.truncate(MAX_FRAMES);
    nodes.sort_by_key(|(at, _)| *at);
    let frames = nodes.iter().map(|(_, node)| {
        json!([
            node.depth,
            shortened(&node.name),
            node.kind,
            node.finding,
            node.whole_run_count.round() as u64,
            node.critical_ns,
            node.self_ns
        ])
    });
    json!({"noun": group.noun(), "total": total, "frames": Vec::from_iter(frames)})
}

fn timeline(timeline: &Timeline) -> Value {
    let series = timeline
        .series
        .iter()
        .take(MAX_SERIES)
        .map(|(name, points)| json!([shortened(name), points]));
    json!({"title": timeline.title, "isDuration": timeline.is_duration, "series": Vec::from_iter(series)})
}

fn table(mut table: Table) -> Value {
    let total = table.rows.len();
    table.rows.truncate(MAX_ROWS);
    json!({"total": total, "table": table})
}
