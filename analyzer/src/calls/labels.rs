//! The labels of captures, each kept once. Millions of spans share a few labels, so merging two and
//! finding their frame is done once, and then looked up by number.

use foldhash::HashMap;
use spanscope_format::Label;

use crate::model::FrameId;

const MAX_UNUSED: usize = 100_000;

/// A label's place in [`Labels`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LabelId(usize);

#[derive(Default)]
pub(crate) struct Labels {
    all: Vec<Label>,
    ids: HashMap<Label, LabelId>,
    merged: HashMap<(LabelId, LabelId), LabelId>,
    frames: HashMap<(FrameId, LabelId), FrameId>,
}

impl Labels {
    /// Once there are very many labels, forgets all but those in use, and gives these new ids. This
    /// bounds the memory for a program whose labels never repeat.
    pub fn trim<'a>(&mut self, in_use: impl ExactSizeIterator<Item = &'a mut LabelId>) {
        if self.all.len() + self.frames.len() > MAX_UNUSED + 4 * in_use.len() {
            let old = std::mem::take(self);
            in_use.for_each(|id| *id = self.intern(old.all[id.0].clone()));
        }
    }

    pub fn intern(&mut self, label: Label) -> LabelId {
        *self.ids.entry(label).or_insert_with_key(|label| {
            self.all.push(label.clone());
            LabelId(self.all.len() - 1)
        })
    }

    pub fn merge(&mut self, earlier: LabelId, later: LabelId) -> LabelId {
        if let Some(merged) = self.merged.get(&(earlier, later)) {
            return *merged;
        }
        let mut label = self.all[earlier.0].clone();
        label.merge(&self.all[later.0]);
        let merged = self.intern(label);
        self.merged.insert((earlier, later), merged);
        merged
    }

    pub fn has_failed(&self, label: LabelId, is_marked: bool) -> bool {
        self.all[label.0].has_failed(is_marked)
    }

    /// The frame of a span with this label. `make` is asked the first time.
    pub fn frame(
        &mut self,
        plain: FrameId,
        label: LabelId,
        make: impl FnOnce(&Label) -> FrameId,
    ) -> FrameId {
        *self.frames.entry((plain, label)).or_insert_with(|| make(&self.all[label.0]))
    }
}
