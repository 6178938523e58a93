//! Cache commands keep their verb and the pattern of their first key.

use super::words::is_plain_word;

const MAX_VERB_BYTES: usize = 24;

/// `HGET user:42:cart total` becomes `HGET user:*:cart`. Anything but a command gives `None`.
pub(super) fn redact(text: &str) -> Option<String> {
    let mut words = text.split_whitespace();
    let verb = words.next()?.to_ascii_uppercase();
    if verb.len() > MAX_VERB_BYTES || !verb.bytes().all(|b| b.is_ascii_alphabetic() || b == b'.') {
        return None;
    }
    // A key without a namespace cannot be told from a value, and these verbs take no key.
    let takes_key = !["AUTH", "ECHO", "EVAL", "HELLO", "PING"].contains(&verb.as_str());
    let Some(key) = words.next().filter(|key| takes_key && key.contains(':')) else {
        return Some(verb);
    };
    // Namespaces and ids alternate, so the segment after a word is an id whatever it looks like.
    let mut expects_id = false;
    let segments = key.split(':').take(8).map(|segment| {
        expects_id = !expects_id && is_plain_word(segment);
        if expects_id { segment } else { "*" }
    });
    Some(format!("{verb} {}", segments.collect::<Vec<_>>().join(":")))
}
