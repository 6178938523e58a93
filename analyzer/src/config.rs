//! What a project can set in `spanscope.toml`.

use std::num::NonZeroU64;

use serde::Deserialize;

use crate::report::Rule;

/// Thresholds, findings that are known, and budgets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Config {
    pub thresholds: Thresholds,
    pub silence: Vec<Silence>,
    pub budget: Vec<Budget>,
}

/// What an endpoint must keep to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Budget {
    /// The whole name. Without it, every endpoint.
    pub endpoint: Option<String>,
    pub p50_ms: Option<Limit>,
    pub p99_ms: Option<Limit>,
    pub calls_per_request: Option<Limit>,
    #[serde(default)]
    pub forbid: Vec<Rule>,
}

/// Zero or more.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Limit(pub(crate) f64);

impl TryFrom<f64> for Limit {
    type Error = &'static str;

    fn try_from(limit: f64) -> Result<Self, Self::Error> {
        (limit >= 0.0).then_some(Self(limit)).ok_or("a limit must be 0 or more")
    }
}

/// When something is worth a finding. Shares are of the endpoint's time.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The fewest calls that are a loop.
    pub loop_calls: Count,
    /// The least share of a loop or of a repeated call.
    pub loop_share: Share,
    /// A call that moves this many rows is a batch.
    pub batch_rows: Count,
    /// So is one that lists this many items.
    pub batch_items: Count,
    /// The least that joining serial calls must save.
    pub serial_saving: Share,
    /// The least share of a hotspot.
    pub hotspot_share: Share,
    /// The least share of a wait for a thread, a connection, a lock or a straggler.
    pub wait_share: Share,
    /// A poll this long blocks its worker.
    pub long_poll_ms: NonZeroU64,
    /// The least share of deep pages, of a large result, or of a call that could be cached.
    pub data_share: Share,
    /// A result of this many rows or members is large.
    pub large_rows: Count,
    /// So is one of this many bytes.
    pub large_bytes: Count,
    /// The least part of all cache commands that makes a key hot.
    pub hot_key_share: Share,
    /// The least change of a median or a rate between two runs that counts.
    pub change: Share,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            loop_calls: Count(5),
            loop_share: Share(0.01),
            batch_rows: Count(100),
            batch_items: Count(10),
            serial_saving: Share(0.05),
            hotspot_share: Share(0.2),
            wait_share: Share(0.1),
            data_share: Share(0.1),
            large_rows: Count(5_000),
            large_bytes: Count(1_000_000),
            hot_key_share: Share(0.3),
            change: Share(0.1),
            long_poll_ms: const { NonZeroU64::new(10).unwrap() },
        }
    }
}

/// Two or more.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub struct Count(pub(crate) usize);

impl TryFrom<u32> for Count {
    type Error = &'static str;

    fn try_from(count: u32) -> Result<Self, Self::Error> {
        if count >= 2 { Ok(Self(count as usize)) } else { Err("the count must be 2 or more") }
    }
}

/// From 0 to 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Share(pub(crate) f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        let is_fraction = (0.0..=1.0).contains(&share);
        is_fraction.then_some(Self(share)).ok_or("a share runs from 0 to 1: write 0.05 for 5%")
    }
}

/// Takes the findings that match out of the ranking.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Silence {
    rule: Rule,
    /// The whole name.
    endpoint: Option<String>,
    /// Any part of it.
    subject: Option<String>,
    reason: Reason,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Reason(String);

impl TryFrom<String> for Reason {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = crate::text::printable(text.trim());
        if text.is_empty() { Err("the reason must not be empty") } else { Ok(Self(text)) }
    }
}

impl Config {
    /// Why a finding is not to be shown.
    pub(crate) fn reason_to_silence(
        &self,
        rule: Rule,
        endpoint: &str,
        subject: &str,
    ) -> Option<&str> {
        let matches = |silence: &&Silence| {
            silence.rule == rule
                && silence.endpoint.as_ref().is_none_or(|name| name == endpoint)
                && silence.subject.as_ref().is_none_or(|part| subject.contains(part))
        };
        self.silence.iter().find(matches).map(|silence| silence.reason.0.as_str())
    }
}
