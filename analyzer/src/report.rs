//! The result of an analysis. Serialized, it is the JSON report that `docs/report.md` describes.
//!
//! Shares run from 0 to 1, within a [`Group`]. Every name is safe to print.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::compare::{Baseline, Standing};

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

/// A kind of cause, the most specific first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// One statement on each of many numbered tables.
    ShardScatter,
    /// One call shape repeated in series.
    NPlusOne,
    /// Concurrent requests all load what the cache lacks.
    CacheStampede,
    /// Pages get slower as their offset grows.
    OffsetPaging,
    /// A span holds an async worker.
    BlockingPoll,
    /// Requests wait for a connection.
    PoolWait,
    /// Work is ready, and waits for a thread.
    ExecutorQueue,
    /// Calls overlap, but finish one at a time.
    Contention,
    /// One call shape repeated a few at a time.
    CappedConcurrency,
    /// The same, all at once.
    FanOut,
    /// One call made again with the same arguments.
    RepeatedCall,
    /// A call whose time goes with its rows or bytes.
    LargeResult,
    /// Different calls in series that might run together.
    SerialCalls,
    /// One parallel worker finishes long after the others.
    ShardSkew,
    /// An expensive read recurs with few distinct arguments.
    CacheableCall,
    /// Much time in one place, for no more specific reason.
    Hotspot,
    /// Spans that never ended.
    Stalled,
    /// Something grows through the run.
    Backlog,
    /// One cache key takes much of the traffic.
    HotKey,
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How sure a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Confidence {
    Low,
    Medium,
    High,
}

impl fmt::Display for Confidence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// One cause, merged over all requests of an endpoint.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Finding {
    pub rule: Rule,
    /// None for an observation, which has no share and follows the ranked findings.
    pub group: Option<Group>,
    pub endpoint: Arc<str>,
    /// The call, the calls or the span.
    pub subject: String,
    /// The same, one by one.
    pub subjects: Vec<Arc<str>>,
    pub share: f64,
    /// The share of its endpoint's time alone.
    pub endpoint_share: f64,
    /// How long a request of its endpoint takes.
    pub endpoint_mean_ms: f64,
    /// The requests in which it was seen.
    pub requests: u64,
    /// The mean over those requests.
    pub calls_per_request: f64,
    /// Per request of the endpoint.
    pub saving_ms: Option<f64>,
    pub saving_is_upper_bound: bool,
    pub confidence: Confidence,
    pub confidence_reason: String,
    /// From the endpoint down to the subject.
    pub call_path: Vec<Arc<str>>,
    /// The innermost span on the call path that is in the user's own code.
    pub location: Option<Location>,
    pub evidence: String,
    pub fix: String,
    /// Its statements with the fix: for two items at once, or paged by key.
    pub rewritten_sql: Vec<String>,
    /// For a statement that takes a millisecond or more.
    pub advice: Option<StatementAdvice>,
    /// The fraction of its calls that a cache would answer.
    pub hit_rate: Option<f64>,
    /// How many of its calls run at a time, where that is capped.
    pub concurrency: Option<u32>,
    /// The pace of a worker that handles one item per job, the growth of a backlog, or the calls on a hot key.
    pub items_per_second: Option<f64>,
    /// The slowest request in which it was seen.
    pub example: Option<Example>,
    /// Other findings about the same time.
    pub alternatives: Vec<Finding>,
}

/// What to look at in a costly statement.
#[derive(Clone, Debug, Serialize)]
pub struct StatementAdvice {
    /// Guesses from its text, each with what to do.
    pub likely_causes: Vec<String>,
    /// The statement that shows its plan, once its values are filled in.
    pub explain: String,
}

/// A finding that is known, and why it stays.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Silenced {
    pub reason: String,
    #[serde(flatten)]
    pub finding: Finding,
}

/// The place of a span or a function in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[allow(missing_docs)]
pub struct Location {
    /// The span's or the function's name.
    pub span: Arc<str>,
    /// A build without debug information tells only the function.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.file.as_ref().unwrap_or(&self.span))?;
        self.line.map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

/// One request to look at.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// When it started, after the first request in the report.
    pub at_ms: f64,
    /// How long it took.
    pub duration_ms: f64,
    /// It is one slice of a long job.
    pub is_slice: bool,
    /// Its trace id, or the fields that were kept in clear.
    pub note: Option<String>,
    /// Empty without [`Options::charts`](crate::Options::charts).
    #[serde(skip)]
    pub waterfall: Vec<Lane>,
}

/// One span of an example or, in a large one, all spans of a call path. Periods are in
/// thousandths of the example.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Lane {
    pub depth: u32,
    pub name: Arc<str>,
    pub kind: NodeKind,
    pub count: u64,
    pub total_ms: f64,
    pub running: Vec<[u16; 2]>,
    /// Its own time on the critical path.
    pub critical: Vec<[u16; 2]>,
    /// The finding is about it.
    pub is_subject: bool,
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

/// How long something took. Percentiles are exact up to 512 samples, and within 1% beyond.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Latency {
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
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

/// What a node of the tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// Work in the process.
    Span,
    /// Work outside it.
    Call,
    /// Time in a queue.
    Wait,
    /// Time about which the capture says nothing.
    Unrecorded,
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
