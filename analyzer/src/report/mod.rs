//! The result of an analysis. Serialized, it is the JSON report that `docs/report.md` describes.
//!
//! Shares run from 0 to 1, within a [`Group`]. Every name is safe to print.

mod finding;
pub(crate) mod hints;

use std::sync::Arc;

use serde::Serialize;

pub use self::finding::{Confidence, Example, Finding, Rule, Silenced};
pub use crate::aggregate::{Lane, Latency};
pub use crate::calls::sql::StatementAdvice;
use crate::compare::{Baseline, Standing};
pub use crate::model::{Group, Location, NodeKind};

/// Everything that was found.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Report {
    /// The version of this layout.
    pub schema: u32,
    pub input: Input,
    pub findings: Vec<Finding>,
    /// Findings that the configuration takes out of the ranking.
    pub silenced: Vec<Silenced>,
    pub endpoints: Vec<Endpoint>,
    pub statements: Vec<Statement>,
    pub frames: Vec<Frame>,
    pub queues: Vec<Queue>,
    pub processes: Vec<Resources>,
    /// The merged call tree, each node before its children.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tree: Vec<TreeNode>,
    /// What a later run is compared with.
    pub baseline: Baseline,
    /// Empty without [`Options::charts`](crate::Options::charts).
    #[serde(skip)]
    pub timelines: Vec<Timeline>,
}

impl Report {
    /// Whether a rule applies with medium confidence or more, however small its share.
    pub fn has(&self, rule: Rule) -> bool {
        self.baseline
            .causes
            .iter()
            .any(|cause| cause.rule == rule && cause.standing > Standing::Doubtful)
    }

    /// How many SQL statements were run.
    pub fn statement_count(&self) -> u64 {
        self.statements.iter().map(|statement| statement.count).sum()
    }
}

/// What was read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Input {
    /// Spans and calls in the input.
    pub spans: u64,
    /// Requests and jobs in the report.
    pub requests: u64,
    /// Spans and calls that the recorder had no room for.
    pub dropped_spans: u64,
    /// Spans and calls that sampling left out.
    pub sampled_out_spans: u64,
    /// False if a capture was cut short or damaged.
    pub complete: bool,
    /// From the first request's start to the last one's end.
    pub duration_ms: f64,
    /// What is missing, and what to do about it.
    pub warnings: Vec<String>,
    /// What would make the findings better.
    pub notes: Vec<String>,
}

/// Figures over time that share a unit.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Timeline {
    pub title: String,
    pub is_duration: bool,
    /// Each with its name, and its points: milliseconds after the first request, and the value.
    pub series: Vec<(String, Vec<[f64; 2]>)>,
}

/// All requests of one name or route.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Endpoint {
    pub name: Arc<str>,
    pub service: Option<Arc<str>>,
    pub group: Group,
    pub count: u64,
    pub per_second: f64,
    pub errors: u64,
    pub calls_per_request: f64,
    pub share: f64,
    #[serde(flatten)]
    pub latency: Latency,
    /// Absent with fewer than 20 requests.
    pub tail: Option<Tail>,
}

/// How the slowest 1% of an endpoint's requests differ from those around its median.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Tail {
    pub slowest_ms: f64,
    pub median_ms: f64,
    /// The largest first.
    pub causes: Vec<TailCause>,
}

/// A span or call that takes more of the slowest requests. Figures are per request.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct TailCause {
    pub name: Arc<str>,
    pub extra_ms: f64,
    pub slowest_count: f64,
    pub median_count: f64,
}

/// All executions of one SQL statement.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Statement {
    pub text: Arc<str>,
    pub group: Group,
    pub count: u64,
    pub per_second: f64,
    /// Over the requests of the endpoints that run it.
    pub calls_per_request: f64,
    /// Rows returned or changed per call, where the driver tells.
    pub mean_rows: Option<f64>,
    pub share: f64,
    #[serde(flatten)]
    pub latency: Latency,
}

/// All spans or calls of one name, wherever they were called from.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Frame {
    pub name: Arc<str>,
    pub service: Option<Arc<str>>,
    pub group: Group,
    pub count: u64,
    pub share: f64,
    pub self_share: f64,
    pub errors: u64,
    /// Per call, where that is known.
    pub mean_rows: Option<f64>,
    pub mean_bytes: Option<f64>,
    /// Its own time on the critical path, summed over all requests.
    pub self_ms: f64,
    #[serde(flatten)]
    pub latency: Latency,
}

/// A gauge, or the global queue of a tokio runtime.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Queue {
    pub name: String,
    pub process: String,
    pub samples: u64,
    pub depth_p50: u64,
    pub depth_p99: u64,
    pub depth_max: u64,
    pub capacity: Option<u64>,
    /// The mean depth in equal periods of the run.
    pub history: Vec<f64>,
    pub executor: Option<Executor>,
}

/// The workers of a tokio runtime.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Executor {
    pub workers: u32,
    /// The fraction of their time that they were busy.
    pub load: f64,
    pub tasks_max: u64,
    /// How long a task that became ready had to wait.
    pub delay: Latency,
}

/// What a process used, in equal periods of the run.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Resources {
    pub name: String,
    pub cpu_cores: Vec<f64>,
    pub resident_bytes: Vec<f64>,
    pub threads: Vec<f64>,
}

/// All spans on one call path. Times are summed over all requests.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct TreeNode {
    /// 0 for an endpoint.
    pub depth: usize,
    pub name: Arc<str>,
    pub service: Option<Arc<str>>,
    pub kind: NodeKind,
    pub group: Group,
    pub count: u64,
    /// What `count` would be without sampling. The times below are for this many.
    pub whole_run_count: f64,
    pub share: f64,
    pub self_share: f64,
    /// On the critical path, with its children.
    pub critical_ns: u64,
    /// On the critical path, without them.
    pub self_ns: u64,
    /// Entered, without its children.
    pub self_busy_ns: u64,
    /// The rule that names it.
    pub finding: Option<Rule>,
}
