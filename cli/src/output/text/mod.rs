//! The report for a terminal.

mod findings;
mod page;
mod queues;
mod tables;
mod tail;
mod tree;

use std::num::NonZeroUsize;
use std::path::Path;

use spanscope_analyzer::Report;
use spanscope_analyzer::report::Group;
use spanscope_analyzer::text::{counted, duration, printable};

use self::page::{BOLD, Page, WARNING};

const DEFAULT_TOP: usize = 10;

/// How much to show.
#[derive(clap::Args)]
pub struct Detail {
    /// Show at most this many of each list [default: 10 in text, all in JSON]
    #[arg(long, value_name = "N")]
    pub top: Option<NonZeroUsize>,
    /// Add the call tree, with each frame's time and share
    #[arg(long)]
    pub tree: bool,
    /// What to rank the findings by
    #[arg(long, value_enum, default_value_t)]
    sort: Sort,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Sort {
    /// Their share of all time
    #[default]
    Share,
    /// Their predicted saving per request
    Saving,
}

impl Detail {
    pub fn sorted(&self, mut report: Report) -> Report {
        if self.sort == Sort::Saving {
            report.findings.sort_by(|a, b| {
                b.saving_ms.unwrap_or(-1.0).total_cmp(&a.saving_ms.unwrap_or(-1.0))
            });
        }
        report
    }
}

pub fn render(report: &Report, detail: &Detail, width: usize) -> String {
    let mut page = Page::new(width, detail.top.map_or(DEFAULT_TOP, NonZeroUsize::get));
    let in_group = |group| {
        report.endpoints.iter().filter(move |it| it.group == group).map(|it| it.count).sum()
    };
    let groups = [Group::Requests, Group::Jobs].map(|group| (group, in_group(group)));
    let groups: Vec<(Group, u64)> = groups.into_iter().filter(|(_, count)| *count > 0).collect();
    if !groups.is_empty() {
        let counts: Vec<_> =
            groups.iter().map(|(group, count)| counted(*count, group.noun())).collect();
        let (time, spans) =
            (duration(report.input.duration_ms), counted(report.input.spans, "span"));
        page.line(&format!("{} in {time}, from {spans}", counts.join(" and ")));
    }
    for warning in &report.input.warnings {
        page.paragraph(&format!("{WARNING}warning:{WARNING:#} "), warning);
    }
    for note in &report.input.notes {
        page.paragraph(&format!("{BOLD}note:{BOLD:#} "), note);
    }
    // Shares are within a group, so each has a report of its own.
    for &(group, _) in &groups {
        let title = if groups.len() == 1 {
            "FINDINGS".to_owned()
        } else {
            format!("FINDINGS IN {}S", group.noun().to_uppercase())
        };
        findings::write(&mut page, &title, report, Some(group));
    }
    if report
        .findings
        .iter()
        .chain(report.silenced.iter().map(|it| &it.finding))
        .any(|it| it.group.is_none())
    {
        findings::write(&mut page, "ALSO SEEN", report, None);
    }
    for &(group, _) in &groups {
        tables::endpoints(&mut page, report, group);
        tail::write(&mut page, report, group);
        tables::statements(&mut page, report, group);
    }
    queues::write(&mut page, report);
    if detail.tree {
        groups.iter().for_each(|&(group, _)| tree::write(&mut page, report, group));
    }
    page.into_text()
}

/// Says where files were written.
pub fn render_files(files: &[(&str, &Path)]) -> String {
    let line = |(what, path): &(&str, &Path)| {
        format!("{BOLD}{what:<11}{BOLD:#} {}\n", printable(&path.display().to_string()))
    };
    files.iter().map(line).collect()
}
