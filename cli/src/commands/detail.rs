//! The options that say how much of a report is shown.

use std::num::NonZeroUsize;

use spanscope_analyzer::Report;

use crate::document::Medium;
use crate::document::report::Extent;

#[derive(clap::Args)]
pub struct Detail {
    /// Show at most this many findings and rows [default: 10; in HTML, more; in JSON, all]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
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
    pub fn top(&self) -> Option<usize> {
        self.top.map(NonZeroUsize::get)
    }

    pub fn extent(&self, medium: Medium) -> Extent {
        Extent { medium, top: self.top(), with_tree: self.tree }
    }

    pub fn sorted(&self, mut report: Report) -> Report {
        if self.sort == Sort::Saving {
            report.findings.sort_by(|a, b| {
                b.saving_ms.unwrap_or(-1.0).total_cmp(&a.saving_ms.unwrap_or(-1.0))
            });
        }
        report
    }
}
