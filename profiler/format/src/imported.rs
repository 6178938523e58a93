//! Spans that another tracer made, redacted.

use serde::{Deserialize, Serialize};

use crate::{Clues, Details, Label, Nanos};

/// Some spans, in any order, with the sites that they use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    /// What spans of one kind have in common.
    pub sites: Vec<ImportedSite>,
    /// The spans that could be used.
    pub spans: Vec<ImportedSpan>,
    /// How many could not, for lack of an id or a start.
    pub unusable: u64,
    /// What they tell of the words that are veiled in their sites. This is never written.
    #[serde(skip)]
    pub clues: Clues,
}

/// What spans of one kind have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ImportedSite {
    pub name: String,
    pub service: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub label: Label,
}

/// One span. Its times are since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ImportedSpan {
    pub trace: u128,
    pub id: u64,
    /// 0 for none.
    pub parent: u64,
    /// Its parent caused it, and did not wait for it.
    pub is_detached: bool,
    pub start: Nanos,
    pub end: Option<Nanos>,
    /// An index into [`Imported::sites`].
    pub site: u32,
    pub details: Details,
}
