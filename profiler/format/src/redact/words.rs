//! Tells the words that a programmer wrote from the values that a program filled in.

use smol_str::{SmolStr, SmolStrBuilder};

use super::url;

const MAX_WORD_BYTES: usize = 32;
const MAX_LETTERS: usize = 15;
const MAX_CONSONANTS: usize = 5;
const MAX_NAME_BYTES: usize = 256;

/// Whether text reads as part of a route or key: `orders`, `line-items`, `getUser`, `v2`.
pub(super) fn is_plain_word(text: &str) -> bool {
    let bytes = text.as_bytes();
    if let [b'v' | b'V', digits @ ..] = bytes
        && (1..=2).contains(&digits.len())
        && digits.iter().all(u8::is_ascii_digit)
    {
        return true;
    }
    // A token has longer runs of small letters, or of consonants, than any word.
    let (mut letters, mut consonants) = (0, 0);
    let fits = |(at, byte): (usize, &u8)| {
        (letters, consonants) = match byte {
            b'a' | b'e' | b'i' | b'o' | b'u' | b'y' => (letters + 1, 0),
            b'a'..=b'z' => (letters + 1, consonants + 1),
            b'-' | b'_' => (0, 0),
            // In a word, a capital is followed by small letters. In a token it often is not.
            b'A'..=b'Z' if matches!(bytes[at + 1..], [b'a'..=b'z', b'a'..=b'z', ..]) => (0, 0),
            _ => return false,
        };
        letters <= MAX_LETTERS && consonants <= MAX_CONSONANTS
    };
    bytes.len() <= MAX_WORD_BYTES && bytes.iter().enumerate().all(fits)
}

/// Whether text is a value even where a name is expected: a number, an id, an address.
pub(super) fn is_evident_value(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    digits > 2 || digits > 0 && digits == text.len() || text.contains(['@', '=', '%'])
}

/// Redacts a name that was built at run time, such as `otel.name` or an imported span's. It is
/// meant to be a name, so it loses only what is evidently a value.
pub fn redact_name(name: &str) -> SmolStr {
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    if name.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'_')) {
        return name.into();
    }
    // What follows a quote is a literal, and its end cannot be trusted.
    let (name, quoted) =
        name.split_once(['\'', '"']).map_or((name, false), |(head, _)| (head, true));
    let words = name.split_whitespace().map(|word| {
        if word.contains('/') {
            url::redact_route(word)
        } else if is_evident_value(word) {
            "?".into()
        } else {
            word.into()
        }
    });
    join(&[], words.chain(quoted.then(|| "?".into())), " ")
}

/// Most results are short enough to need no allocation.
pub(super) fn join(
    start: &[&str],
    pieces: impl Iterator<Item = impl AsRef<str>>,
    separator: &str,
) -> SmolStr {
    let mut text = SmolStrBuilder::new();
    start.iter().for_each(|piece| text.push_str(piece));
    for (at, piece) in pieces.enumerate() {
        if at > 0 {
            text.push_str(separator);
        }
        text.push_str(piece.as_ref());
    }
    text.finish()
}
