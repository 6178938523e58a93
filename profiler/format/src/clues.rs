//! What imported spans tell of their veiled words. Redaction gathers these clues, they travel with
//! the spans, and a `Lexicon` weighs them.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::args::ArgHash;

/// A word that stands beside this many different ids may be a fixed one. No more are counted.
pub(crate) const MIN_IDS: usize = 5;

/// What some spans tell of their veiled words. It holds values, so it must stay in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clues {
    /// By the word's hash and that of its place.
    pub(crate) sightings: HashMap<(ArgHash, ArgHash), Sighting>,
    /// The values of attributes that name a part of the program.
    pub(crate) declared: HashSet<SmolStr>,
}

impl Clues {
    pub(crate) fn declare(&mut self, name: &str) {
        if !self.declared.contains(name) {
            self.declared.insert(name.into());
        }
    }
}

/// One word in one place of a path, key or name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sighting {
    pub word: SmolStr,
    /// Users choose what stands in this place.
    pub is_suspect: bool,
    /// The hashes of the different ids that stood beside the word.
    pub ids: SmallVec<[ArgHash; MIN_IDS]>,
}

impl Sighting {
    pub fn add_id(&mut self, id: ArgHash) {
        if self.ids.len() < MIN_IDS && !self.ids.contains(&id) {
            self.ids.push(id);
        }
    }
}
