use spanscope_analyzer::compare::{Cause, Change, Diff, Direction, EndpointDiff, MIN_REQUESTS};
use spanscope_analyzer::text::{count, duration, mean, percent};

use crate::output::layout::{Cell, Fact, Kind, Layout, Table, shortened};

pub fn write(page: &mut dyn Layout, diff: &Diff, top: usize) {
    let (changed, unchanged): (Vec<_>, Vec<_>) = diff
        .endpoints
        .iter()
        .partition(|it| it.has_changed() || it.per_second.direction != Direction::Unchanged);
    page.sentence(&format!(
        "Endpoints: {} changed, {} unchanged. Findings: {} new, {} fixed, {} remaining.",
        changed.len(),
        unchanged.len(),
        diff.findings.new.len(),
        diff.findings.fixed.len(),
        diff.findings.remaining.len()
    ));
    for (what, names) in [("Only before", &diff.only_before), ("Only after", &diff.only_after)] {
        if !names.is_empty() {
            page.sentence(&format!("{what}: {}", shortened(&names.join(", "))));
        }
    }
    changed.iter().chain(&unchanged).take(top).for_each(|endpoint| write_endpoint(page, endpoint));
    let findings = &diff.findings;
    for (title, causes) in [
        ("New findings", &findings.new),
        ("Fixed findings", &findings.fixed),
        ("Remaining findings", &findings.remaining),
    ] {
        if !causes.is_empty() {
            page.heading(title);
        }
        causes.iter().take(top).for_each(|cause| write_cause(page, cause));
    }
}

fn write_endpoint(page: &mut dyn Layout, endpoint: &EndpointDiff) {
    let [before, after] = endpoint.counts;

    page.entry(&format!(
        "{} ({} before, {} after)",
        shortened(&endpoint.name),
        count(before),
        count(after)
    ));
    let figures = [
        ("per second", endpoint.per_second, mean as fn(f64) -> String),
        ("p50", endpoint.p50_ms, duration),
        ("p99", endpoint.p99_ms, duration),
        ("calls", endpoint.calls_per_request, mean),
        ("errors", endpoint.errors, percent),
    ];
    // The rate and the tail of a few requests are only their duration again.
    let is_few = before.min(after) < MIN_REQUESTS;
    let says_something = |(label, change, _): &(&str, Change, _)| {
        change.before + change.after > 0.0 && !(is_few && matches!(*label, "per second" | "p99"))
    };
    for (label, change, show) in figures.into_iter().filter(says_something) {
        page.fact(&Fact::new(
            label,
            Kind::Prose,
            format!("{} → {}, {}", show(change.before), show(change.after), verdict(change)),
        ));
    }
    if is_few {
        page.fact(&Fact::new(
            "noise",
            Kind::Prose,
            "not known from so few; repeat the run to be sure",
        ));
    }
    let rows = endpoint.frames.iter().map(|frame| {
        let extra = format!(
            "{}{}",
            if frame.extra_ms() < 0.0 { '-' } else { '+' },
            duration(frame.extra_ms().abs())
        );
        let [was, is] = frame.count.map(mean);
        let counts = if frame.has_other_count() { format!("{was} → {is}") } else { is };
        let [before, after] = frame.self_ms.map(|time| Cell::of(duration, time));
        (frame.name.to_string(), [Cell::text(extra), before, after, Cell::text(counts)])
    });
    page.table(&Table::new("Own time per request", ["change", "before", "after", "count"], rows));
}

fn verdict(change: Change) -> String {
    let ratio = change.after / change.before;
    match change.direction {
        Direction::Unchanged if change.after == change.before => "unchanged".to_owned(),
        Direction::Unchanged if !(0.5..2.0).contains(&ratio) => {
            "too small or too rare to tell".to_owned()
        }
        Direction::Unchanged => "unchanged (within noise)".to_owned(),
        Direction::Up if change.before == 0.0 => "up".to_owned(),
        Direction::Up => format!("up {}", percent(ratio - 1.0)),
        Direction::Down => format!("down {}", percent(1.0 - ratio)),
    }
}

fn write_cause(page: &mut dyn Layout, cause: &Cause) {
    let share =
        if cause.share > 0.0 { format!(", {} of it", percent(cause.share)) } else { String::new() };
    page.entry(&format!("{} in {}{share}", cause.rule, shortened(&cause.endpoint)));
    super::check::write_subjects(page, &cause.subjects, cause.location.as_deref());
}
