use super::page::{BOLD, DIM, FINDING, Page};
use crate::output::content::findings::{NOTHING, Section, facts, share};
use crate::output::layout::{Layout, shortened};

pub fn write(page: &mut Page, section: &Section<'_>) {
    page.heading(&section.title);
    if section.findings.is_empty() && section.group.is_some() {
        page.line(&format!("{NOTHING} --tree shows where the time goes, --all smaller findings."));
    }
    for (rank, finding) in (1..).zip(&section.findings).take(page.top) {
        let share =
            share(finding).map(|share| format!("{BOLD}{share}{BOLD:#} ")).unwrap_or_default();
        let title = format!(
            "{share}{FINDING}{}{FINDING:#} in {}",
            finding.rule,
            shortened(&finding.endpoint)
        );
        page.line("");
        page.paragraph(&format!("{rank:>2}. "), &title);
        facts(finding).iter().for_each(|fact| page.fact(fact));
    }
    page.rest(section.findings.len());
    if !section.silenced.is_empty() {
        page.line("");
    }
    section
        .silenced
        .iter()
        .for_each(|line| page.paragraph(&format!("{DIM}silenced:{DIM:#} "), line));
}
