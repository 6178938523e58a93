//! The two rankings of a report.

use serde::{Deserialize, Serialize};

/// Served requests and jobs are ranked apart, since one long job would drown any request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    /// Server spans.
    Requests,
    /// Other root spans, and work that outlived its request.
    Jobs,
}

impl Group {
    /// What one of its members is called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Requests => "request",
            Self::Jobs => "job",
        }
    }
}
