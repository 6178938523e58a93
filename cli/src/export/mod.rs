//! Writes the analyzer's results for other programs: as JSON, as folded stacks, or as an SVG.
//!
//! These formats take the results as they are, and not a document. A new one needs its file here,
//! and a row in `commands/formats.rs`.

pub mod folded;
pub mod json;
pub mod stacks;
pub mod svg;
