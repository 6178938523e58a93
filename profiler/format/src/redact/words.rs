//! Tells the words that a programmer wrote from the values that a program filled in.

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
    // In a word, a capital is followed by small letters. In a token it often is not.
    let capitals_start_words = bytes.iter().enumerate().all(|(at, byte)| {
        !byte.is_ascii_uppercase()
            || bytes.get(at + 1..at + 3).is_some_and(|next| next.iter().all(u8::is_ascii_lowercase))
    });
    bytes.len() <= MAX_WORD_BYTES
        && bytes.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
        && capitals_start_words
        && can_be_said(text)
}

/// A token of small letters alone has longer runs of them, or of consonants, than any word.
fn can_be_said(text: &str) -> bool {
    let longest_run = |is_in: fn(char) -> bool| text.split(|c| !is_in(c)).map(str::len).max();
    longest_run(|c| c.is_ascii_lowercase()) <= Some(MAX_LETTERS)
        && longest_run(|c| c.is_ascii_lowercase() && !"aeiouy".contains(c)) <= Some(MAX_CONSONANTS)
}

/// Whether text is a value even where a name is expected: a number, an id, an address.
pub(super) fn is_evident_value(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    digits > 2 || digits > 0 && digits == text.len() || text.contains(['@', '=', '%'])
}

/// Redacts a name that was built at run time, such as `otel.name` or an imported span's. It is
/// meant to be a name, so it loses only what is evidently a value.
pub fn redact_name(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    // What follows a quote is a literal, and its end cannot be trusted.
    let (name, quoted) =
        name.split_once(['\'', '"']).map_or((name, false), |(head, _)| (head, true));
    let words = name.split_whitespace().map(|word| {
        if word.contains('/') {
            url::redact_route(word)
        } else if is_evident_value(word) {
            "?".to_owned()
        } else {
            word.to_owned()
        }
    });
    words.chain(quoted.then(|| "?".to_owned())).collect::<Vec<_>>().join(" ")
}
