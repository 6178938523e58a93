use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Finding, Group, Silenced};
use spanscope_analyzer::text::{duration, percent};

use super::page::{BOLD, CODE, DIM, FINDING, Page, shortened};

const INDENT: &str = "    ";

pub fn write(page: &mut Page, title: &str, report: &Report, group: Option<Group>) {
    page.heading(title);
    let findings: Vec<_> = report.findings.iter().filter(|it| it.group == group).collect();
    if findings.is_empty() && group.is_some() {
        page.line("Nothing stands out. --tree shows where the time goes, --all smaller findings.");
    }
    for (at, finding) in findings.iter().take(page.top).enumerate() {
        page.line("");
        write_one(page, at + 1, finding);
    }
    page.rest(findings.len());
    let silenced = report.silenced.iter().filter(|it| it.finding.group == group);
    for (at, Silenced { reason, finding: Finding { share, rule, endpoint, .. } }) in
        silenced.enumerate()
    {
        if at == 0 {
            page.line("");
        }
        page.paragraph(
            &format!("{DIM}silenced:{DIM:#} "),
            &format!("{} {rule} in {}: {reason}", percent(*share), shortened(endpoint)),
        );
    }
}

fn write_one(page: &mut Page, rank: usize, finding: &Finding) {
    let Finding { rule, endpoint, confidence, confidence_reason, .. } = finding;
    let share = finding
        .group
        .map(|_| format!("{BOLD}{}{BOLD:#} ", percent(finding.share)))
        .unwrap_or_default();
    let title = format!("{share}{FINDING}{rule}{FINDING:#} in {}", shortened(endpoint));
    page.paragraph(&format!("{rank:>2}. "), &title);
    for subject in &finding.subjects {
        page.paragraph(INDENT, &format!("{CODE}{}{CODE:#}", shortened(subject)));
    }
    let label = |name: &str| format!("{INDENT}{DIM}{name:<11}{DIM:#}");
    match &finding.location {
        Some(location) if location.file.is_none() => {
            page.paragraph(&label("where"), &location.span)
        }
        // Unwrapped, so that an editor can follow it.
        Some(location) => page.line(&format!("{}{location} ({})", label("where"), location.span)),
        None if finding.call_path.len() > 1 => {
            page.paragraph(&label("where"), &shortened(&finding.call_path.join(" › ")));
        }
        None => {}
    }
    if finding.group.is_none() && finding.location.is_some() && finding.call_path.len() > 1 {
        page.paragraph(&label("call path"), &shortened(&finding.call_path.join(" › ")));
    }
    page.paragraph(&label("evidence"), &finding.evidence);
    page.paragraph(&label("fix"), &finding.fix);
    for statement in &finding.rewritten_sql {
        page.paragraph(&label(""), &format!("{CODE}{}{CODE:#}", shortened(statement)));
    }
    if let Some(advice) = &finding.advice {
        advice.likely_causes.iter().for_each(|cause| page.paragraph(&label("likely"), cause));
        if !advice.likely_causes.is_empty() || finding.saving_ms.is_none() {
            page.paragraph(
                &label("check"),
                &format!("{CODE}{}{CODE:#}", shortened(&advice.explain)),
            );
        }
    }
    if let Some(saving) = saving(finding) {
        page.paragraph(&label("saves"), &saving);
    }
    page.paragraph(&label("confidence"), &format!("{confidence}: {confidence_reason}"));
    if let Some(example) = &finding.example
        && let Some(note) = &example.note
    {
        page.paragraph(
            &label("example"),
            &format!("{}, {}", shortened(note), duration(example.duration_ms)),
        );
    }
    for other in &finding.alternatives {
        let saving = saving(other).map(|saving| format!(" Saves {saving}.")).unwrap_or_default();
        page.paragraph(&label("or"), &format!("{}: {}{saving}", other.rule, other.fix));
    }
}

fn saving(finding: &Finding) -> Option<String> {
    let bound = if finding.saving_is_upper_bound { "up to" } else { "about" };
    let (saving, whole) = (duration(finding.saving_ms?), duration(finding.endpoint_mean_ms));
    Some(format!("{bound} {saving} of {whole} a {}", finding.group?.noun()))
}
