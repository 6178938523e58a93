//! Carries records from the host's threads to the writer's thread, without making the host wait.
//!
//! A thread gathers a span's or call's fields in `texts`, and appends them to the `batch` in its
//! `buffer`. The writer swaps the batches for empty ones. `control` wakes and stops the writer.

pub(crate) mod batch;
pub(crate) mod buffer;
pub(crate) mod control;
pub(crate) mod texts;
