//! The labels of a whole capture, each kept once.

use foldhash::HashMap;
use spanscope_format::Label;

use crate::analysis::Analysis;
use crate::model::FrameId;
use crate::timeline::Sink;

/// A label's place in [`Labels`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LabelId(usize);

#[derive(Default)]
pub(super) struct Labels {
    all: Vec<Label>,
    ids: HashMap<Label, LabelId>,
    merged: HashMap<(LabelId, LabelId), LabelId>,
    frames: HashMap<(FrameId, LabelId), FrameId>,
}

impl Labels {
    /// Forgets all but these, if there are very many. Labels that hold values never repeat.
    pub fn trim<'a>(&mut self, in_use: impl ExactSizeIterator<Item = &'a mut LabelId>) {
        if self.all.len() + self.frames.len() > 100_000 + 4 * in_use.len() {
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

    pub fn frame(&mut self, plain: FrameId, label: LabelId, analysis: &mut Analysis) -> FrameId {
        let make = || analysis.frames().labelled(plain, &self.all[label.0]);
        *self.frames.entry((plain, label)).or_insert_with(make)
    }
}
