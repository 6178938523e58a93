//! What is kept of a run to compare another with. Saved reports hold it, so every later release must
//! read it: add fields with a default, and change nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use spanscope_format::Nanos;

use super::noise::{Estimate, Z};
use crate::aggregate::Summary;
use crate::report::{Finding, Group, Rule, TreeNode};
use crate::text::printable;

const VERSION: u32 = 1;

/// A run, per request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Baseline {
    version: u32,
    pub endpoints: Vec<Profile>,
    /// Every candidate of every rule, so that one that was masked or small is not taken for new.
    pub causes: Vec<Cause>,
    /// Requests that had not ended when the recording did. They are in no percentile.
    #[serde(default)]
    pub unanswered: Vec<Unanswered>,
}

/// The requests of one endpoint that had not ended when the recording did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Unanswered {
    #[serde(deserialize_with = "safe")]
    pub endpoint: Arc<str>,
    pub count: u64,
    /// At least half of them had waited for this long.
    pub median_age_ms: f64,
}

/// One endpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Profile {
    #[serde(deserialize_with = "safe")]
    pub name: Arc<str>,
    pub service: Option<Arc<str>>,
    pub group: Group,
    pub count: u64,
    pub per_second: Estimate,
    pub p50_ms: Estimate,
    pub p99_ms: Estimate,
    pub calls_per_request: Estimate,
    /// The fraction of its requests that failed.
    pub errors: Estimate,
    /// Its call tree, each node before its children.
    pub nodes: Vec<Node>,
}

/// One call path, per request of its endpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Node {
    pub depth: usize,
    #[serde(deserialize_with = "safe")]
    pub name: Arc<str>,
    pub count: f64,
    /// Its own time on the critical path.
    pub self_ms: f64,
}

/// What a rule says of some calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Cause {
    pub rule: Rule,
    #[serde(deserialize_with = "safe")]
    pub endpoint: Arc<str>,
    /// Its endpoint's, where that is known.
    #[serde(default)]
    pub service: Option<Arc<str>>,
    #[serde(deserialize_with = "all_safe")]
    pub subjects: Vec<Arc<str>>,
    #[serde(deserialize_with = "safe_if_any")]
    pub location: Option<String>,
    pub standing: Standing,
    /// Of its endpoint's time.
    pub share: f64,
    /// The fraction of its endpoint's requests in which it was seen.
    pub frequency: f64,
    pub calls_per_request: f64,
}

/// Why a cause is in a default report or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Its confidence is low, or it is silenced.
    Doubtful,
    /// Its share is under its rule's threshold.
    Small,
    /// It is a finding, or the alternative to one.
    Shown,
}

/// Why a saved report cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum BaselineError {
    #[error("the saved report is compressed or damaged")]
    Damaged(#[from] serde_json::Error),
    #[error(
        "its baseline has version {0}, and this spanscope reads up to {VERSION}; upgrade spanscope"
    )]
    Newer(u32),
}

/// A saved file may have been edited.
fn safe<'de, D: Deserializer<'de>>(json: D) -> Result<Arc<str>, D::Error> {
    Ok(printable(&String::deserialize(json)?).into())
}

fn safe_if_any<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(json)?.as_deref().map(printable))
}

fn all_safe<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Arc<str>>, D::Error> {
    Ok(Vec::<String>::deserialize(json)?.iter().map(|name| printable(name).into()).collect())
}

impl Baseline {
    /// Takes it from a JSON report.
    pub fn from_report(json: &[u8]) -> Result<Self, BaselineError> {
        #[derive(Deserialize)]
        struct Saved<T> {
            baseline: T,
        }
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        match serde_json::from_slice::<Saved<Versioned>>(json)?.baseline.version {
            ..=VERSION => Ok(serde_json::from_slice::<Saved<Self>>(json)?.baseline),
            newer => Err(BaselineError::Newer(newer)),
        }
    }

    pub(crate) fn new(summary: &Summary<'_>, tree: &[TreeNode], causes: Vec<Cause>) -> Self {
        let trees = tree.chunk_by(|_, next| next.depth > 0);
        let profile = |(id, nodes): (&_, &[TreeNode])| {
            let (path, frame) = (&summary.paths[*id], summary.frame(*id));
            let (count, requests) = (path.count(), path.whole_run.count);
            let node = |node: &TreeNode| Node {
                depth: node.depth,
                name: node.name.clone(),
                count: node.whole_run_count / requests,
                self_ms: node.self_ns as f64 / 1e6 / requests,
            };
            let rate = summary.per_second(requests, &path.presence);
            Profile {
                name: frame.name.clone(),
                service: frame.service.clone(),
                group: path.group,
                count,
                per_second: Estimate::around(rate, Z * rate / (count as f64).sqrt()),
                p50_ms: Estimate::of_percentile(&path.durations, 0.5),
                p99_ms: Estimate::of_percentile(&path.durations, 0.99),
                calls_per_request: Estimate::around(
                    path.calls.mean(requests),
                    Z * path.calls.error(requests, count),
                ),
                errors: Estimate::of_fraction(path.whole_run.errors / requests, count),
                nodes: nodes.iter().map(node).collect(),
            }
        };
        Self {
            version: VERSION,
            endpoints: summary.endpoints.iter().zip(trees).map(profile).collect(),
            causes,
            unanswered: unanswered(summary),
        }
    }
}

fn unanswered(summary: &Summary<'_>) -> Vec<Unanswered> {
    let mut ages = BTreeMap::<&Arc<str>, Vec<Nanos>>::new();
    for (frame, age) in summary.processes.iter().flat_map(|process| &process.unfinished.requests) {
        let name = &summary.frames[*frame].name;
        if summary.is_asked_for(name) {
            ages.entry(name).or_default().push(*age);
        }
    }
    let of_endpoint = |(name, mut ages): (&Arc<str>, Vec<Nanos>)| {
        ages.sort_unstable();
        let median_age_ms = ages[ages.len() / 2].as_millis();
        Unanswered { endpoint: name.clone(), count: ages.len() as u64, median_age_ms }
    };
    ages.into_iter().map(of_endpoint).collect()
}

impl Cause {
    pub(crate) fn of_observation(finding: &Finding) -> Self {
        Self {
            rule: finding.rule,
            endpoint: finding.endpoint.clone(),
            service: None,
            subjects: finding.subjects.clone(),
            location: finding.location.as_ref().map(ToString::to_string),
            standing: Standing::Shown,
            share: 0.0,
            frequency: 0.0,
            calls_per_request: 0.0,
        }
    }
}
