//! Decides which veiled words of another tracer's spans are fixed words of its program.
//!
//! A word is fixed if the spans give it as structure anyway, in a route's template or as the name
//! of a table, host or function. It is also fixed if it stands beside many different ids, in a
//! place where few other words do.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use smol_str::{SmolStr, StrExt};

use super::common::{has_form, is_common_word};
use super::{Place, replace_veils};
use crate::args::{ArgHash, ArgHasher};
use crate::clues::{Clues, MIN_IDS, Sighting};
use crate::imported::{FixedWord, Imported};
use crate::label::Part;
use crate::redact::shape::parts;

/// A place with more unknown words than this holds values, such as first names, which recur too.
const MAX_ALTERNATIVES: usize = 8;
/// The most words that are tracked. Further ones stay veiled.
const MAX_WORDS: usize = 50_000;

/// Notes that a word stood in a place, and gives the hash that veils it.
pub(super) fn note(clues: &mut Clues, word: &str, place: Place<'_>, hasher: &ArgHasher) -> ArgHash {
    let hash = hasher.text(word);
    let prefix = hasher.list(&[place.separators, place.prefix[0], place.prefix[1]]);
    let sighting = clues.sightings.entry((hash, prefix)).or_insert_with(|| Sighting {
        word: word.into(),
        is_suspect: place.is_suspect,
        ids: SmallVec::new(),
    });
    if let Some(id) = place.id.filter(|_| !place.is_suspect) {
        sighting.add_id(hasher.text(id));
    }
    hash
}

/// Gathers the clues of many spans.
#[derive(Debug, Default)]
pub struct Lexicon {
    sightings: HashMap<(ArgHash, ArgHash), Sighting>,
    /// How many different words were seen in each place.
    alternatives: HashMap<ArgHash, usize>,
    /// In lower case: the words that are known as structure, and their parts.
    structure: HashSet<SmolStr>,
    proved: HashSet<ArgHash>,
    /// Something was learnt since the last proofs.
    has_news: bool,
}

impl Lexicon {
    /// Takes the clues out of some spans.
    pub fn learn(&mut self, imported: &mut Imported) {
        let clues = std::mem::take(&mut imported.clues);
        for (key, new) in clues.sightings {
            let is_full = self.sightings.len() >= MAX_WORDS;
            if let Some(known) = self.sightings.get_mut(&key) {
                let before = known.ids.len();
                new.ids.iter().for_each(|id| known.add_id(*id));
                self.has_news |= known.ids.len() > before;
            } else if !is_full {
                *self.alternatives.entry(key.1).or_default() += 1;
                self.sightings.insert(key, new);
                self.has_news = true;
            }
        }
        clues.declared.iter().for_each(|name| self.add_structure(name));
        for site in &imported.sites {
            // A path or a key may hold a common word by chance, and tells nothing new.
            let parts =
                site.label.parts().filter(|(part, _)| ![Part::Path, Part::Command].contains(part));
            for text in
                parts.map(|(_, text)| text).chain([&*site.name]).chain(site.service.as_deref())
            {
                self.add_structure(replace_veils(text, |_| " ").as_deref().unwrap_or(text));
            }
        }
    }

    fn add_structure(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
        for word in words.flat_map(|word| parts(word).chain([word])) {
            if self.structure.len() < MAX_WORDS {
                self.has_news |= self.structure.insert(word.to_lowercase_smolstr());
            }
        }
    }

    /// The words that are now known to be fixed, and were not at the last call.
    pub fn prove(&mut self) -> Vec<FixedWord> {
        if !std::mem::take(&mut self.has_news) {
            return Vec::new();
        }
        let mut words = Vec::new();
        for ((hash, place), sighting) in &self.sightings {
            let recurs =
                sighting.ids.len() >= MIN_IDS && self.alternatives[place] <= MAX_ALTERNATIVES;
            if !self.proved.contains(hash) && (recurs || self.is_structure(sighting)) {
                self.proved.insert(*hash);
                words.push(FixedWord { hash: *hash, text: sighting.word.clone() });
            }
        }
        words
    }

    fn is_structure(&self, Sighting { word, is_suspect, .. }: &Sighting) -> bool {
        let is_known = |word: &str| has_form(word, |form| self.structure.contains(form));
        let is_word = |part: &str| {
            !part.contains(|c: char| c.is_ascii_digit()) && is_known(part) || is_common_word(part)
        };
        is_known(word) || !is_suspect && parts(word).all(is_word)
    }
}
