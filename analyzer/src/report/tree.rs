//! The merged call tree as the report gives it.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::Rule;
use crate::aggregate::{PathId, Summary};
use crate::model::{Group, NodeKind};

/// All spans on one call path. Times are summed over all requests.
#[derive(Clone, Debug, Serialize)]
pub struct TreeNode {
    /// 0 for an endpoint.
    pub depth: usize,
    /// The span's name, statement or route.
    pub name: Arc<str>,
    /// The service, if its input names one.
    pub service: Option<Arc<str>>,
    /// Whether it is a span, a call or a wait.
    pub kind: NodeKind,
    /// Whether it belongs to requests or to jobs.
    pub group: Group,
    /// How many were recorded.
    pub count: u64,
    /// What `count` would be without sampling. The times below are for this many.
    pub whole_run_count: f64,
    /// Its share of the critical path of its group, with its children.
    pub share: f64,
    /// The same without its children.
    pub self_share: f64,
    /// Its time on the critical path, with its children.
    pub critical_ns: u64,
    /// The same without its children.
    pub self_ns: u64,
    /// The time in which it was entered and none of its children was.
    pub self_busy_ns: u64,
    /// The rule that names it.
    pub finding: Option<Rule>,
}

/// Each node before its children, and the largest sibling first. `marks` has the rule for a path.
pub(super) fn of(summary: &Summary<'_>, marks: &HashMap<PathId, Rule>) -> Vec<TreeNode> {
    let mut nodes = Vec::new();
    let mut stack: Vec<PathId> = summary.endpoints.iter().rev().copied().collect();
    while let Some(id) = stack.pop() {
        let (path, frame) = (&summary.paths[id], summary.frame(id));
        nodes.push(TreeNode {
            depth: path.depth as usize,
            name: frame.name.clone(),
            service: frame.service.clone(),
            kind: frame.kind(),
            group: path.group,
            count: path.count(),
            whole_run_count: path.whole_run.count,
            share: summary.whole_run_share(path.whole_run.critical, path.group),
            self_share: summary.whole_run_share(path.whole_run.own, path.group),
            critical_ns: path.whole_run.critical.0,
            self_ns: path.whole_run.own.0,
            self_busy_ns: path.whole_run.own_busy.0,
            finding: marks.get(&id).copied(),
        });
        let first = stack.len();
        stack.extend(&path.children);
        stack[first..].sort_by_key(|id| {
            (summary.paths[*id].whole_run.critical, Reverse(&summary.frame(*id).name))
        });
    }
    nodes
}
