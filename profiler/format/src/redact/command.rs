//! Cache commands keep their verb and the pattern of their first key.

use smol_str::{SmolStr, StrExt};

use super::words::{is_plain_word, join};
use crate::{ArgHasher, Args};

const MAX_VERB_BYTES: usize = 24;
/// Their first argument is no key.
const KEYLESS: &[&str] = &[
    "AUTH",
    "CLIENT",
    "CLUSTER",
    "COMMAND",
    "CONFIG",
    "ECHO",
    "EVAL",
    "EVALSHA",
    "FCALL",
    "HELLO",
    "INFO",
    "PING",
    "SCAN",
    "SCRIPT",
    "SELECT",
    "XREAD",
    "XREADGROUP",
];

/// `HGET user:42:cart total` becomes `HGET user:*:cart`. Anything but a command gives `None`.
pub(super) fn redact(text: &str, hasher: &ArgHasher, args: &mut Args) -> Option<SmolStr> {
    let mut words = text.split_whitespace();
    let verb = words.next()?;
    if verb.len() > MAX_VERB_BYTES || !verb.bytes().all(|b| b.is_ascii_alphabetic() || b == b'.') {
        return None;
    }
    let (verb, key) = (verb.to_ascii_uppercase_smolstr(), words.next());
    key.into_iter().chain(words).for_each(|word| args.push(hasher.text(word)));
    // Another tracer may have removed the values already, or the key may be a template.
    args.unseen |= text.contains('?') || key.is_some_and(|key| key.ends_with(['*', '}']));

    let Some(key) = key.filter(|key| *key != "?" && !KEYLESS.contains(&verb.as_str())) else {
        return Some(verb);
    };
    // A key without a namespace cannot be told from a value.
    let mut expects_id = !key.contains(':');
    // Any word may be a namespace, so the segment after it is an id whatever it looks like.
    let segments = key.split([':']).take(8).map(|segment| {
        let is_word = is_plain_word(segment);
        let is_id = std::mem::replace(&mut expects_id, is_word);
        if is_word && !is_id { segment } else { "*" }
    });
    Some(join(&[&verb, " "], segments, ":"))
}
