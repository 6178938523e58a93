use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Finding, Group, Silenced};
use spanscope_analyzer::text::{duration, percent};

use crate::output::layout::{Fact, Kind, shortened};

pub const NOTHING: &str = "Nothing stands out.";

/// The findings of one group, or those without a share.
pub struct Section<'a> {
    pub title: String,
    pub group: Option<Group>,
    pub findings: Vec<&'a Finding>,
    pub silenced: Vec<String>,
}

pub fn sections(report: &Report) -> Vec<Section<'_>> {
    let groups = super::groups(report);
    let section = |group: Option<Group>| {
        let silenced = report.silenced.iter().filter(|it| it.finding.group == group);
        let line =
            |Silenced { reason, finding }: &Silenced| format!("{}: {reason}", title(finding));
        Section {
            title: match group {
                None => "Also seen".to_owned(),
                Some(group) if groups.len() > 1 => format!("Findings in {}s", group.noun()),
                Some(_) => "Findings".to_owned(),
            },
            group,
            findings: report.findings.iter().filter(|it| it.group == group).collect(),
            silenced: silenced.map(line).collect(),
        }
    };
    let rest = Some(section(None)).filter(|it| !it.findings.is_empty() || !it.silenced.is_empty());
    groups.iter().copied().map(Some).map(section).chain(rest).collect()
}

pub fn share(finding: &Finding) -> Option<String> {
    finding.group.map(|_| percent(finding.share))
}

pub fn title(finding: &Finding) -> String {
    let share = share(finding).map(|share| share + " ").unwrap_or_default();
    format!("{share}{} in {}", finding.rule, shortened(&finding.endpoint))
}

pub fn facts(finding: &Finding) -> Vec<Fact> {
    let mut facts = Vec::from_iter(finding.subjects.iter().map(|subject| Fact::subject(subject)));
    let mut add = |label, kind, text: &str| facts.push(Fact::new(label, kind, text));
    let call_path = (finding.call_path.len() > 1)
        .then(|| shortened(&finding.call_path.join(" › ")).into_owned());
    match &finding.location {
        Some(location) if location.file.is_none() => add("where", Kind::Prose, &location.span),
        Some(location) => add("where", Kind::Place, &format!("{location} ({})", location.span)),
        None => call_path.iter().for_each(|path| add("where", Kind::Prose, path)),
    }
    if finding.group.is_none() && finding.location.is_some() {
        call_path.iter().for_each(|path| add("call path", Kind::Prose, path));
    }
    add("evidence", Kind::Prose, &finding.evidence);
    add("fix", Kind::Advice, &finding.fix);
    finding.rewritten_sql.iter().for_each(|statement| add("", Kind::Code, &shortened(statement)));
    if let Some(advice) = &finding.advice {
        advice.likely_causes.iter().for_each(|cause| add("likely", Kind::Prose, cause));
        if !advice.likely_causes.is_empty() || finding.saving_ms.is_none() {
            add("check", Kind::Code, &shortened(&advice.explain));
        }
    }
    saving(finding).iter().for_each(|saving| add("saves", Kind::Prose, saving));
    add(
        "confidence",
        Kind::Prose,
        &format!("{}: {}", finding.confidence, finding.confidence_reason),
    );
    if let Some(example) = &finding.example
        && let Some(note) = &example.note
    {
        add(
            "example",
            Kind::Prose,
            &format!(
                "{}, {}{}",
                shortened(note),
                if example.is_slice { "a slice of " } else { "" },
                duration(example.duration_ms)
            ),
        );
    }
    for other in &finding.alternatives {
        let saving = saving(other).map(|saving| format!(" Saves {saving}.")).unwrap_or_default();
        add("or", Kind::Advice, &format!("{}: {}{saving}", other.rule, other.fix));
    }
    facts
}

pub fn saving(finding: &Finding) -> Option<String> {
    let bound = if finding.saving_is_upper_bound { "up to" } else { "about" };
    let (saving, whole) = (duration(finding.saving_ms?), duration(finding.endpoint_mean_ms));
    Some(format!("{bound} {saving} of {whole} a {}", finding.group?.noun()))
}
