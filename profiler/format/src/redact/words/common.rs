//! The words that the routes, keys and span names of any program are made of. None of them is
//! commonly a person's name, and none can be a secret.

use std::sync::LazyLock;

use foldhash::HashSet;
use smol_str::StrExt;

use crate::redact::shape::{is_version, parts};

static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("common.txt").split_whitespace().collect());

/// Each ending, and what stands in its place in the plain form of a word.
const ENDINGS: [(&str, &str); 8] = [
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ied", "y"),
    ("ed", ""),
    ("ed", "e"),
    ("ing", ""),
    ("ing", "e"),
];

/// Whether a single word is a common one, in any case and with any regular ending.
pub fn is_common_word(word: &str) -> bool {
    // A single letter or digit tells nothing of anyone.
    word.len() == 1
        || WORDS.contains(word)
        || is_version(word)
        || has_form(word, |form| WORDS.contains(form))
}

/// Whether a word is made of common ones alone.
pub(super) fn is_common_compound(word: &str) -> bool {
    WORDS.contains(word) || parts(word).all(is_common_word)
}

/// Whether a word is known in lower case, as it is or without its ending.
pub(super) fn has_form(word: &str, is_known: impl Fn(&str) -> bool) -> bool {
    let word = word.to_lowercase_smolstr();
    is_known(&word)
        || ENDINGS.iter().any(|(ending, plain)| {
            // Without this limit, `ted` would be a form of `t`.
            let stem = word.strip_suffix(ending).filter(|stem| stem.len() > 1);
            stem.is_some_and(|stem| is_known(&smol_str::format_smolstr!("{stem}{plain}")))
        })
}
