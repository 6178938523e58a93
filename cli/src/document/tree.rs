//! The call tree that `--tree` adds to a report.

use serde::Serialize;
use spanscope_analyzer::report::{Group, TreeNode};
use spanscope_analyzer::text::{duration, mean, percent};

use super::Block;
use super::report::Context;
use super::text::{Style, Text, shortened};
use crate::services;

/// Nested names with figures. Unlike a table's rows, they cannot be put in another order.
#[derive(Serialize)]
pub struct Tree {
    pub title: &'static str,
    /// Continues the title, with what the figures mean.
    pub remark: String,
    pub headers: [&'static str; 3],
    /// Each comes before its children.
    pub rows: Vec<Row>,
}

/// One call path.
#[derive(Serialize)]
pub struct Row {
    pub depth: usize,
    pub name: Text,
    pub figures: [String; 3],
}

pub(super) fn section(context: &Context<'_>, group: Group) -> Vec<Block> {
    let mut ancestors: Vec<&TreeNode> = Vec::new();
    let (mut rows, mut endpoints) = (Vec::new(), 0);
    for (node, service) in services::in_tree(context.report).filter(|(it, _)| it.group == group) {
        endpoints += usize::from(node.depth == 0);
        if endpoints <= context.max_findings {
            ancestors.truncate(node.depth);
            let name = context.services.qualify(&shortened(&node.name), service);
            rows.push(row(node, name, &ancestors));
            ancestors.push(node);
        }
    }
    let remark = format!("with time on the critical path per {}", group.noun());
    let tree = Tree { title: "Call tree", remark, headers: ["share", "self", "time"], rows };
    [Block::Tree(tree)]
        .into_iter()
        .chain(Block::left_out(endpoints, context.max_findings))
        .collect()
}

fn row(node: &TreeNode, name: String, ancestors: &[&TreeNode]) -> Row {
    let (endpoint, parent) =
        (ancestors.first().unwrap_or(&node), ancestors.last().unwrap_or(&node));
    let mut name = Text::of(Style::Name, name);
    let repeats = mean(node.whole_run_count / parent.whole_run_count);
    if repeats != "1" {
        name = name.then(Style::Plain, " ").then(Style::Strong, format!("×{repeats}"));
    }
    if let Some(rule) = node.finding {
        name = name.then(Style::Plain, " ").then(Style::Rule, format!("[{rule}]"));
    }
    let time = duration(node.critical_ns as f64 / 1e6 / endpoint.whole_run_count);
    Row { depth: node.depth, name, figures: [percent(node.share), percent(node.self_share), time] }
}
