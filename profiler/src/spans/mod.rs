//! Times spans and calls on the host's threads, and hands the finished ones to `transport`.
//!
//! The `Recorder` holds the state, and these modules act on it:
//!
//! | Module | When |
//! |---|---|
//! | `lifecycle` | a span is created, gets fields, or closes |
//! | `visits` | a span is entered or left |
//! | `calls` | an adapter has timed a call or a wait |
//! | `placement` | either needs its parent, and a decision on whether it is recorded |
//! | `loans` | a driver passes the current span to a thread of its own |

mod admission;
pub(crate) mod calls;
pub(crate) mod entered;
pub(crate) mod fields;
pub(crate) mod lifecycle;
pub(crate) mod loans;
pub(crate) mod open_span;
pub(crate) mod placement;
pub(crate) mod recorder;
mod role;
pub(crate) mod selection;
pub(crate) mod sites;
mod stays;
mod table;
pub(crate) mod visits;
