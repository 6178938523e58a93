//! Cache commands keep their verb and the pattern of their first key.

use super::words::is_plain_word;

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
pub(super) fn redact(text: &str) -> Option<String> {
    let mut words = text.split_whitespace();
    let verb = words.next()?.to_ascii_uppercase();
    if verb.len() > MAX_VERB_BYTES || !verb.bytes().all(|b| b.is_ascii_alphabetic() || b == b'.') {
        return None;
    }
    let Some(key) = words.next().filter(|key| *key != "?" && !KEYLESS.contains(&verb.as_str()))
    else {
        return Some(verb);
    };
    // A key without a namespace cannot be told from a value.
    if !key.contains(':') {
        return Some(verb + " *");
    }
    // Namespaces and ids alternate, so the segment after a word is an id whatever it looks like.
    let mut expects_id = false;
    let segments = key.split(':').take(8).map(|segment| {
        expects_id = !expects_id && is_plain_word(segment);
        if expects_id { segment } else { "*" }
    });
    Some(format!("{verb} {}", segments.collect::<Vec<_>>().join(":")))
}
