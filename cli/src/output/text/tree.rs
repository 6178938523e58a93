use spanscope_analyzer::Report;
use spanscope_analyzer::report::{Group, TreeNode};
use spanscope_analyzer::text::{duration, mean, percent};

use super::page::{BOLD, DIM, FINDING, Page};
use crate::output::content::with_service;
use crate::output::layout::shortened;

/// Deeper frames are numbered instead of indented further.
const MAX_INDENT: usize = 12;

pub fn write(page: &mut Page, report: &Report, group: Group) {
    page.line(&format!(
        "\n{BOLD}CALL TREE{BOLD:#}{DIM}, with time on the critical path per {}{DIM:#}",
        group.noun()
    ));
    page.line(&format!("{DIM}{:>6} {:>6} {:>8}{DIM:#}", "share", "self", "time"));
    let mut ancestors: Vec<&TreeNode> = Vec::new();
    let mut endpoints = 0;
    for node in report.tree.iter().filter(|node| node.group == group) {
        endpoints += usize::from(node.depth == 0);
        if endpoints <= page.top {
            ancestors.truncate(node.depth);
            write_node(page, node, &ancestors);
            ancestors.push(node);
        }
    }
    page.rest(endpoints);
}

fn write_node(page: &mut Page, node: &TreeNode, ancestors: &[&TreeNode]) {
    let parent = ancestors.last();
    let is_new_service = parent.is_some_and(|parent| parent.service != node.service);
    let mut name =
        with_service(&shortened(&node.name), node.service.as_deref().filter(|_| is_new_service));
    let repeats = mean(node.whole_run_count / parent.unwrap_or(&node).whole_run_count);
    if repeats != "1" {
        name += &format!(" {BOLD}×{repeats}{BOLD:#}");
    }
    if let Some(rule) = node.finding {
        name += &format!(" {FINDING}[{rule}]{FINDING:#}");
    }
    if node.depth > MAX_INDENT {
        name = format!("{DIM}{}:{DIM:#} {name}", node.depth);
    }
    let requests = ancestors.first().unwrap_or(&node).whole_run_count;
    let time = duration(node.critical_ns as f64 / 1e6 / requests);
    let indent = "  ".repeat(node.depth.min(MAX_INDENT));
    page.paragraph(
        &format!("{:>6} {:>6} {time:>8}  {indent}", percent(node.share), percent(node.self_share)),
        &name,
    );
}
