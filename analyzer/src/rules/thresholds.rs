//! The settings that a project can change, and the fixed limits that several rules share. A limit
//! that only one rule uses stands in that rule's file.

use std::num::NonZeroU64;

use serde::Deserialize;
use spanscope_format::Nanos;

use crate::aggregate::Path;

/// Rules that compare calls across requests keep this many, and then reduce them to sums. That
/// bounds their memory, and few overlapping calls fall into different blocks.
pub(super) const BLOCK: usize = 16_384;

/// A pause this many times as long as the call beside it is deliberate, as in a poll.
pub(super) const DELIBERATE_PAUSE_RATIO: u64 = 4;

/// A quicker call is mostly its round trip, which neither an index nor a cache would spare.
const MIN_COSTLY_CALL: Nanos = Nanos::millis(1);

/// Whether the calls of a path take long enough for the callee's work to matter.
pub(crate) fn is_costly(call: &Path) -> bool {
    call.durations.total() >= MIN_COSTLY_CALL * call.count()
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
    /// A call that lists this many items is a batch.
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
    /// A result of this many bytes is large.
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

/// A number of calls, rows or bytes, which is two or more.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub struct Count(pub(crate) usize);

impl TryFrom<u32> for Count {
    type Error = &'static str;

    fn try_from(count: u32) -> Result<Self, Self::Error> {
        if count >= 2 { Ok(Self(count as usize)) } else { Err("the count must be 2 or more") }
    }
}

/// A fraction from 0 to 1.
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
