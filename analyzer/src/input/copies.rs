//! Recognises an input that has been read before, whatever its name and however it is compressed.
//!
//! Other tracers' spans need none of this, since they are told apart by their ids.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use spanscope_format::Progress;

pub(super) const SEEN_BEFORE: &str = "it repeats an earlier input, and is counted once.";

/// A hash of all the stacks of a folded file, or of the first chunk of a capture.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(content: &impl Hash) -> Self {
        Self(FixedState::default().hash_one(content))
    }
}

/// The inputs so far, and how far each capture among them went. A copy that was taken while the
/// capture was still being written ends sooner than the capture does.
#[derive(Default)]
pub(super) struct Copies(HashMap<Fingerprint, Progress>);

impl Copies {
    pub fn is_new(&mut self, input: Fingerprint) -> bool {
        self.0.insert(input, Progress::default()).is_none()
    }

    pub fn read_so_far(&self, capture: Fingerprint) -> Option<Progress> {
        self.0.get(&capture).cloned()
    }

    pub fn note(&mut self, capture: Fingerprint, read: Progress) {
        self.0.insert(capture, read);
    }
}
