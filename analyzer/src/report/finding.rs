//! The findings of a report.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::aggregate::Lane;
use crate::calls::sql::StatementAdvice;
use crate::model::{Group, Location};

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
    /// The service of its endpoint, where that is known.
    pub service: Option<Arc<str>>,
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

/// A finding that is known, and why it stays.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Silenced {
    pub reason: String,
    #[serde(flatten)]
    pub finding: Finding,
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
