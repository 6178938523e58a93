//! The report for a terminal.

mod findings;
mod page;
mod queues;
mod tail;
mod tree;

use std::path::Path;

use spanscope_analyzer::Report;
use spanscope_analyzer::text::printable;

pub use self::page::Page;
use self::page::{BOLD, WARNING};
use super::content::{self, tables};
use super::detail::Detail;
use super::layout::Layout;

pub fn render(report: &Report, detail: &Detail, width: usize) -> String {
    let mut page = Page::new(width, detail.top());
    content::overview(report).iter().for_each(|overview| page.line(overview));
    for warning in &report.input.warnings {
        page.paragraph(&format!("{WARNING}warning:{WARNING:#} "), warning);
    }
    for note in &report.input.notes {
        page.paragraph(&format!("{BOLD}note:{BOLD:#} "), note);
    }
    content::findings::sections(report)
        .iter()
        .for_each(|section| findings::write(&mut page, section));
    let groups = content::groups(report);
    for &group in &groups {
        page.table(&tables::endpoints(report, group));
        tail::write(&mut page, report, group);
        page.table(&tables::statements(report, group));
    }
    queues::write(&mut page, report);
    if detail.tree {
        groups.iter().for_each(|&group| tree::write(&mut page, report, group));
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
