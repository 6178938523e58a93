//! The raw fields of one span or call. They are gathered on the stack and only then copied to a
//! buffer, so that no lock is held while a user's `Debug` runs.

use std::fmt::{self, Display, Write};

use smallvec::SmallVec;
use spanscope_format::{Field, MAX_TEXT_BYTES};

#[derive(Default)]
pub(crate) struct FieldTexts {
    /// Each field, with the length of its piece of `text`.
    pub fields: SmallVec<[(Field, u32); 12]>,
    pub text: SmallVec<[u8; 1024]>,
}

impl FieldTexts {
    /// Adds a field, cut to the length that is ever looked at.
    pub fn push(&mut self, field: Field, text: &str) {
        let fits = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        self.text.extend_from_slice(fits.as_bytes());
        self.fields.push((field, fits.len() as u32));
    }

    /// Adds a field whose value has to be formatted, and cuts it likewise.
    pub fn print(&mut self, field: Field, value: impl Display) {
        struct Bounded<'a>(&'a mut FieldTexts, usize);

        impl Write for Bounded<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let fits = &text[..text.floor_char_boundary(self.1)];
                self.0.text.extend_from_slice(fits.as_bytes());
                self.1 = if fits.len() < text.len() { 0 } else { self.1 - fits.len() };
                Ok(())
            }
        }

        let start = self.text.len();
        // If a `Debug` fails, the text that it has written so far is kept.
        let _ = write!(Bounded(self, MAX_TEXT_BYTES), "{value}");
        self.fields.push((field, (self.text.len() - start) as u32));
    }

    /// The text of the first of the `wanted` fields.
    pub fn find(&self, wanted: &[Field]) -> Option<&[u8]> {
        let mut rest = self.text.as_slice();
        self.fields.iter().find_map(|(field, length)| {
            rest.split_off(..*length as usize).filter(|_| wanted.contains(field))
        })
    }
}
