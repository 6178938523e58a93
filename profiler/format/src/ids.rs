//! The numbers by which the records of a capture refer to each other.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

/// Names a span throughout one capture. Unlike `tracing`'s ids, it is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpanId(pub NonZeroU64);

/// Names a call site throughout one capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

/// Names an address in the program's code throughout one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PlaceId(pub u32);

/// Names a stack throughout one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

/// Names a label within one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelIndex(pub u32);

/// What runs a span: a tokio task, or else a thread.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Runner(pub(crate) u64);

impl Runner {
    /// The task with this id.
    #[inline]
    pub const fn task(id: u64) -> Self {
        Self(id << 1 | 1)
    }

    /// The thread with this number, counting from 1. Number 0, the default, is "some thread".
    #[inline]
    pub const fn thread(number: u32) -> Self {
        Self((number as u64) << 1)
    }

    /// Whether it is a task.
    #[inline]
    pub const fn is_task(self) -> bool {
        self.0 & 1 == 1
    }
}
