//! Asks the rules for their verdict, and makes the parts of a report that depend on it.

use super::baseline::{Baseline, Cause};
use super::{Finding, Silenced, TreeNode, tree};
use crate::aggregate::Summary;
use crate::config::Config;
use crate::rules::{Rules, Verdict};

/// These are the fields of the same names in a [`Report`](super::Report).
pub(super) struct Judgement {
    pub findings: Vec<Finding>,
    pub silenced: Vec<Silenced>,
    pub tree: Vec<TreeNode>,
    pub baseline: Baseline,
}

impl Judgement {
    pub fn new(rules: &Rules, summary: &Summary<'_>, config: &Config, all_findings: bool) -> Self {
        let Verdict { candidates, chosen, observations, marks } =
            rules.verdict(summary, all_findings);

        let mut all = Vec::from_iter(chosen.iter().map(|it| Finding::of_chosen(it, summary)));
        all.sort_by(|a, b| b.share.total_cmp(&a.share).then_with(|| a.subject.cmp(&b.subject)));
        all.extend(observations.iter().map(Finding::of_observation));
        let (mut findings, mut silenced) = (Vec::new(), Vec::new());
        for finding in all {
            match config.reason_to_silence(finding.rule, &finding.endpoint, &finding.subject) {
                Some(reason) => silenced.push(Silenced { reason: reason.to_owned(), finding }),
                None => findings.push(finding),
            }
        }

        let causes = candidates.iter().map(|candidate| Cause::of_candidate(candidate, summary));
        let causes = causes.chain(observations.iter().map(Cause::of_observation)).collect();
        // Samples come and go with chance, so runs are compared by their spans alone.
        let spans = tree::of(summary, &marks);
        let baseline =
            Baseline::new(summary, &Vec::from_iter(spans.iter().map(|it| it.1.clone())), causes);
        Self { findings, silenced, baseline, tree: tree::with_functions(spans, summary) }
    }
}
