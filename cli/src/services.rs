//! Decides where an output names a service: wherever there are several, and nowhere if there is
//! only one. Documents and flamegraphs both take their names from here.

use std::sync::Arc;

use spanscope_analyzer::Report;
use spanscope_analyzer::compare::Baseline;
use spanscope_analyzer::report::TreeNode;
use spanscope_analyzer::text::printable;

/// Whether the names in an output need their service beside them.
#[derive(Clone, Copy)]
pub struct Services {
    are_several: bool,
}

impl Services {
    /// Counts the services that have endpoints, and those that they call.
    pub fn of_report(report: &Report) -> Self {
        let endpoints = report.endpoints.iter().map(|it| &it.service);
        let called = report.tree.iter().map(|it| &it.service).filter(|it| it.is_some());
        Self { are_several: differ(endpoints.chain(called)) }
    }

    /// Counts each run apart, since a program may have another name in the later one.
    pub fn of_runs(runs: [&Baseline; 2]) -> Self {
        let has_several = |run: &Baseline| differ(run.endpoints.iter().map(|it| &it.service));
        Self { are_several: runs.into_iter().any(has_several) }
    }

    /// Gives `name (service)`, or only `name` if the service goes without saying.
    pub fn qualify(self, name: &str, service: Option<&str>) -> String {
        match service.filter(|_| self.are_several) {
            // A saved report may have been edited, so its services are not known to be printable.
            Some(service) => format!("{name} ({})", printable(service)),
            None => name.to_owned(),
        }
    }
}

fn differ<'a>(mut services: impl Iterator<Item = &'a Option<Arc<str>>>) -> bool {
    services.next().is_some_and(|first| services.any(|other| other != first))
}

/// Each node of the call tree, with its service if that begins there: at an endpoint, and where a
/// call crosses into another service.
pub fn in_tree(report: &Report) -> impl Iterator<Item = (&TreeNode, Option<&str>)> {
    let mut ancestors: Vec<Option<&str>> = Vec::new();
    report.tree.iter().map(move |node| {
        ancestors.truncate(node.depth);
        let (outer, own) = (ancestors.last().copied().flatten(), node.service.as_deref());
        ancestors.push(own.or(outer));
        (node, own.filter(|_| own != outer))
    })
}
