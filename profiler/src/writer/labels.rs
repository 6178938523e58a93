//! Redacts raw fields into labels, and numbers the labels of one chunk, so that each is written
//! once.

use std::borrow::Cow;

use foldhash::HashMap;
use spanscope_format::{Backend, ChunkWriter, Details, Label, LabelIndex, Record, Redactor};

use crate::transport::batch::RawFields;

const MAX_REMEMBERED: usize = 1_024;

#[derive(Default)]
pub(crate) struct Labels<'a> {
    defined: HashMap<Label, LabelIndex>,
    /// The results for raw fields that held no values. Those recur letter for letter, as prepared
    /// statements do, and need not be redacted again.
    remembered: HashMap<(RawFields<'a>, Backend), (LabelIndex, Details)>,
}

impl<'a> Labels<'a> {
    /// Redacts fields, and adds their label to the chunk if it is new.
    pub fn define(
        &mut self,
        fields: RawFields<'a>,
        backend: Backend,
        redactor: &mut Redactor,
        chunk: &mut ChunkWriter,
    ) -> (LabelIndex, Details) {
        if let Some(known) = self.remembered.get(&(fields, backend)) {
            return known.clone();
        }
        let (label, details) = redactor.redact(fields.iter(), backend);
        let next = LabelIndex(self.defined.len() as u32);
        let index = *self.defined.entry(label).or_insert_with_key(|label| {
            chunk.push(&Record::Label(Cow::Borrowed(label)));
            next
        });
        if details.args.hashes().is_empty() && self.remembered.len() < MAX_REMEMBERED {
            self.remembered.insert((fields, backend), (index, details.clone()));
        }
        (index, details)
    }
}
