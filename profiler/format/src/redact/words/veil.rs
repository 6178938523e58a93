//! A veil stands in a label for a word that may be a value. It holds a hash: `{~1a2b3c4d}`.

use smol_str::{SmolStr, format_smolstr};

use crate::args::ArgHash;

const OPEN: &str = "{~";
const HEX_DIGITS: usize = 8;

pub(super) fn veil(hash: ArgHash) -> SmolStr {
    format_smolstr!("{OPEN}{:08x}}}", u32::from_be_bytes(hash.0))
}

/// The text with something else in place of each veil, or `None` if it has none.
pub fn replace_veils<T: AsRef<str>>(
    text: &str,
    mut replace: impl FnMut(ArgHash) -> T,
) -> Option<String> {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(OPEN) {
        let digits = at + OPEN.len()..at + OPEN.len() + HEX_DIGITS;
        let hex = text.get(digits.clone()).filter(|_| text[digits.end..].starts_with('}'));
        if let Some(hash) = hex.and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
            replaced.push_str(&text[copied..at]);
            replaced.push_str(replace(ArgHash(hash.to_be_bytes())).as_ref());
            copied = digits.end + 1;
        }
    }
    (copied > 0).then(|| replaced + &text[copied..])
}
