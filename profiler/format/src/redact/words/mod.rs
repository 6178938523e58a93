//! Tells the words that a programmer wrote from the values that a program filled in.
//!
//! `/lamps/7` and `/carol/7` are spelt alike, so a word stays only on evidence. Inside a program,
//! that is the program's own [`Literals`]. In another tracer's spans the evidence comes bit by bit,
//! so a word is first veiled by its hash, and a [`Lexicon`] says later which veils may be lifted.

mod common;
mod lexicon;
mod veil;

use std::fmt::Debug;

use smol_str::SmolStr;

pub use self::common::is_common_word;
pub use self::lexicon::Lexicon;
pub use self::veil::replace_veils;
use super::shape::parts;
use crate::args::{ArgHash, ArgHasher};
use crate::clues::Clues;

/// The string literals of the program that is recorded.
pub trait Literals: Debug + Send {
    /// Whether the program's own text holds this word. `separators` are the characters that would
    /// stand beside it there. `is_expected` says that a fixed word is more likely than a value.
    fn hold(&mut self, word: &str, separators: &'static str, is_expected: bool) -> bool;
}

/// What can show that an uncommon word is a fixed one.
#[derive(Debug, Default)]
pub(super) enum Evidence {
    /// There is no evidence, so only common words stay.
    #[default]
    None,
    /// The literals of the program that is being recorded.
    Program(Box<dyn Literals>),
    /// Clues from imported spans, which are weighed later.
    Gathered(Clues),
}

/// The surroundings of a word.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'a> {
    /// The characters that divide the text which the word is in.
    pub separators: &'static str,
    /// The fixed text before it. Words with the same one are alternatives to each other.
    pub prefix: [&'a str; 2],
    /// An id that stands right beside it.
    pub id: Option<&'a str>,
    /// A fixed word is more likely here than a value, as it is at the start of `lamp:7`.
    pub is_expected: bool,
    /// People choose what stands here, and may well build it from common words.
    pub is_suspect: bool,
}

/// What a word is taken for. A veiled one is undecided, and is written as its hash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Fixed,
    Value,
    Veiled(ArgHash),
}

impl Verdict {
    /// What is written for the word. `mask` stands for a value.
    pub fn show(self, word: &str, mask: &'static str) -> SmolStr {
        match self {
            Self::Fixed => word.into(),
            Self::Value => SmolStr::new_static(mask),
            Self::Veiled(hash) => veil::veil(hash),
        }
    }
}

/// Judges words by the evidence at hand.
#[derive(Debug, Default)]
pub(super) struct Words {
    pub hasher: ArgHasher,
    pub evidence: Evidence,
}

impl Words {
    pub fn judge(&mut self, word: &str, place: Place<'_>) -> Verdict {
        if is_common(word, place.is_suspect) {
            return Verdict::Fixed;
        }
        match &mut self.evidence {
            Evidence::None => Verdict::Value,
            Evidence::Program(literals) => {
                let is_held = literals.hold(word, place.separators, place.is_expected);
                if is_held { Verdict::Fixed } else { Verdict::Value }
            }
            Evidence::Gathered(clues) => {
                Verdict::Veiled(lexicon::note(clues, word, place, &self.hasher))
            }
        }
    }

    /// Whether it is known what the program's own text holds.
    pub fn knows_program(&self) -> bool {
        matches!(self.evidence, Evidence::Program(_))
    }
}

/// Whether a word needs no evidence.
pub(super) fn is_common(word: &str, is_suspect: bool) -> bool {
    common::is_common_compound(word) && !(is_suspect && parts(word).nth(1).is_some())
}
