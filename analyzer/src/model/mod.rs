//! The common model. Nothing past the importers knows which format a span came from.

mod call;
mod clock;
mod frame;
mod process;
mod request;
mod span;
mod weight;
mod words;

pub(crate) use call::{CallShape, Effect};
pub(crate) use clock::Resolution;
pub(crate) use frame::{Frame, FrameId, Frames, MAX_FRAMES, OUTSIDE_SPANS, Role, Wait};
pub(crate) use process::ProcessId;
pub(crate) use request::{NodeId, Request, Stage};
pub(crate) use span::{Clocked, Span, Stack, are_serial, covered};
pub(crate) use weight::Weight;
pub(crate) use words::has_word;
