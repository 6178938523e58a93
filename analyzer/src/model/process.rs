//! What identifies a recorded process, and what it left unfinished.

use std::sync::Arc;

use spanscope_format::Nanos;

use super::FrameId;

/// Who a recorded process is.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub service: Arc<str>,
    /// Tells the processes of one service apart.
    pub instance: Arc<str>,
}

/// The recording that a span comes from.
///
/// Task ids, runtimes and the key that arguments are hashed under all belong to one process, so
/// rules compare spans by those, or by their place in time, only where this is the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProcessId(pub u16);

impl ProcessId {
    /// Other tracers' files. One trace can be spread over many, and all are hashed under one key.
    pub const TRACES: Self = Self(0);
    /// Folded stacks, which have durations but no place in time.
    pub const FOLDED: Self = Self(1);

    /// The capture that is read after this many others.
    pub fn of_capture(earlier: usize) -> Self {
        Self((earlier + 2).try_into().unwrap_or(u16::MAX))
    }
}

/// What a process had not finished when its recording ended.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unfinished {
    /// The frame and age of each request.
    pub requests: Vec<(FrameId, Nanos)>,
    pub waiting: Vec<Waiting>,
}

/// A span that had been waiting or running for long, with no such span in it.
#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    /// From the outermost span down to it.
    pub frames: Vec<FrameId>,
    pub start: Nanos,
    pub age: Nanos,
}
