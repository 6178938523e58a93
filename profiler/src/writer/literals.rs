//! The string literals of the running program. The fixed words of its routes, keys and names are
//! among them, and the values of its users are not.
//!
//! They are read from the executable's file, on the writer's thread, when the first word comes that
//! is no common one. The compiler packs literals without anything between them, so a word's ends
//! are often unmarked, and a short word must be found beside a separator to count.

use std::hash::BuildHasher;
use std::io::{self, Read, Seek, SeekFrom};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use spanscope_format::{Literals, is_common_word};

use crate::base::identity::literal_ranges;

const BLOCK_BYTES: u64 = 64 << 10;
/// A program that embeds more text than this has words that are taken for values.
const MAX_TEXT_BYTES: usize = 2 << 20;
/// A longer run of letters is embedded data, such as base64.
const MAX_RUN_BYTES: usize = 1_024;
const MAX_REMEMBERED: usize = 4_096;
/// A gram is this many consecutive bytes. See `Text::grams`.
const GRAM_BYTES: usize = 4;
const GRAM_BITS: u32 = 20;

/// A single letter is a common word, and is never looked for.
const MIN_WORD: usize = 2;
/// From this length, a word counts even if only one of its ends has a separator. Shorter ones need
/// both, or `/ann` would be found in `/announce`.
const MIN_OPEN_ENDED: usize = 4;
/// From this length, a word counts wherever it is found.
const MIN_UNMARKED: usize = 7;
const MAX_REST_OF_WORD: usize = 8;

/// Answers the redactor's questions about words, and remembers recent answers.
#[derive(Debug, Default)]
pub(crate) struct OwnLiterals {
    text: Option<Text>,
    remembered: HashMap<u64, bool>,
}

impl Literals for OwnLiterals {
    fn hold(&mut self, word: &str, separators: &'static str, is_expected: bool) -> bool {
        // If the file cannot be read, every word is taken for a value.
        let text = self.text.get_or_insert_with(|| Text::of_executable().unwrap_or_default());
        if self.remembered.len() >= MAX_REMEMBERED {
            self.remembered.clear();
        }
        let key = self.remembered.hasher().hash_one((word, separators, is_expected));
        *self.remembered.entry(key).or_insert_with(|| text.holds(word, separators, is_expected))
    }
}

/// Each different run of letters in the program's read-only data.
#[derive(Debug, Default)]
struct Text {
    /// One run to a line, with the character that stood before it and the one that stood after it.
    runs: Vec<u8>,
    /// A Bloom filter of the grams in all runs. It rules out most values without a search.
    grams: Vec<u64>,
}

impl Text {
    fn of_executable() -> io::Result<Self> {
        let ((mut file, ranges), mut text) = (literal_ranges()?, Self::default());
        for (start, length) in ranges {
            file.seek(SeekFrom::Start(start))?;
            text.read((&mut file).take(length))?;
        }
        text.runs.shrink_to_fit();
        Ok(text)
    }

    fn read(&mut self, mut data: impl Read) -> io::Result<()> {
        self.grams.resize((1 << GRAM_BITS) / 64, 0);
        let (mut block, mut seen) = (Vec::new(), HashSet::default());
        while self.runs.len() < MAX_TEXT_BYTES {
            let is_last = (&mut data).take(BLOCK_BYTES).read_to_end(&mut block)? == 0;
            // The last run may go on in the next block.
            let last_gap = block.iter().rposition(|byte| *byte <= b' ').filter(|_| !is_last);
            let end = last_gap.filter(|at| *at > 0).unwrap_or(block.len());
            for chunk in block[..end].utf8_chunks().filter(|it| it.valid().len() >= MIN_WORD) {
                self.add_runs(chunk.valid().as_bytes(), &mut seen);
            }
            block.drain(..end);
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn add_runs(&mut self, text: &[u8], seen: &mut HashSet<u64>) {
        let mut start = 0;
        let is_in_run =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | 0x80..);
        for run in text.split(|byte| !is_in_run(byte)) {
            let end = start + run.len();
            if (MIN_WORD..=MAX_RUN_BYTES).contains(&run.len()) {
                let framed = &text[start.saturating_sub(1)..text.len().min(end + 1)];
                if seen.insert(FixedState::default().hash_one(framed)) {
                    self.runs.extend_from_slice(framed);
                    self.runs.push(b'\n');
                    grams(run).for_each(|(word, bit)| self.grams[word] |= bit);
                }
            }
            start = end + 1;
        }
    }

    fn holds(&self, word: &str, separators: &str, is_expected: bool) -> bool {
        let has_gram = |(word, bit)| self.grams.get(word).is_some_and(|bits: &u64| bits & bit != 0);
        if word.len() < MIN_WORD || !grams(word.as_bytes()).all(has_gram) {
            return false;
        }
        memchr::memmem::find_iter(&self.runs, word).any(|at| {
            let neighbours = [at.wrapping_sub(1), at + word.len()]
                .map(|at| self.runs.get(at).copied().unwrap_or(b'\n'));
            let is_separated = neighbours.iter().any(|byte| separators.as_bytes().contains(byte));
            let is_whole = !neighbours.iter().any(u8::is_ascii_alphanumeric);
            let is_marked = match word.len() {
                MIN_UNMARKED.. => return true,
                MIN_OPEN_ENDED.. => is_separated || is_expected,
                _ => is_separated && (is_whole || is_expected),
            };
            is_marked && (is_whole || !self.is_inside_a_word(at, at + word.len()))
        })
    }

    /// Whether these letters are the start or the end of a longer word, as `mary` is of `summary`.
    fn is_inside_a_word(&self, start: usize, end: usize) -> bool {
        let is_word = |letters: Option<&[u8]>| {
            letters.and_then(|it| str::from_utf8(it).ok()).is_some_and(is_common_word)
        };
        (1..=MAX_REST_OF_WORD).any(|more| {
            is_word(self.runs.get(start..end + more))
                || is_word(self.runs.get(start.wrapping_sub(more)..end))
        })
    }
}

/// The word and the bit in [`Text::grams`] of each four bytes.
fn grams(text: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    text.array_windows::<GRAM_BYTES>().map(|gram| {
        let hash = u32::from_le_bytes(*gram).wrapping_mul(0x9e37_79b1) >> (32 - GRAM_BITS);
        (hash as usize / 64, 1 << (hash % 64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(data: &[u8]) -> Text {
        let mut text = Text::default();
        text.read(data).unwrap();
        text
    }

    #[test]
    fn a_short_word_counts_only_beside_a_separator() {
        let text = text(
            b"channel closed/announce/lampsbad input\x05/oak/\xc0\x05wick:\xc0carolina summary:",
        );
        for (word, separators) in [("lamps", "/"), ("oak", "/"), ("wick", ":"), ("announce", "/")] {
            assert!(text.holds(word, separators, false), "{word}");
        }
        for (word, separators) in [("ann", "/"), ("carol", "/"), ("wick", "/"), ("mary", ":")] {
            assert!(!text.holds(word, separators, false), "{word}");
        }
    }

    #[test]
    fn a_word_that_lies_across_two_blocks_is_found() {
        let mut data = vec![0; BLOCK_BYTES as usize - 3];
        data.extend(b"/lamps/");
        assert!(text(&data).holds("lamps", "/", false));
    }

    #[test]
    fn the_running_program_holds_its_own_words_and_no_others() {
        let route = std::hint::black_box("/zithers/");
        let (word, mut literals) = (route.trim_matches('/'), OwnLiterals::default());
        assert!(literals.hold(word, "/", false));
        assert!(!literals.hold(&word.chars().rev().collect::<String>(), "/", false));
    }
}
