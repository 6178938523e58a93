//! Splits a redacted statement into tokens, and reads from those what needs no syntax tree.

use crate::model::Effect;

/// The text in pieces, each a word or one other character.
pub(super) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?.len_utf8();
        let piece;
        (piece, rest) =
            rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()).max(first));
        Some(piece)
    })
}

/// The tokens of a redacted statement in lower case, with one blank between them. Quoted names
/// keep their case.
pub(crate) fn fingerprint(statement: &str) -> String {
    let mut folded = String::with_capacity(statement.len() + 16);
    let mut quote = None;
    for piece in pieces(statement) {
        if let Some(open) = quote {
            folded.push_str(if piece == " " { "\u{a0}" } else { piece });
            quote = (piece != open).then_some(open);
        } else if piece != " " {
            if !folded.is_empty() {
                folded.push(' ');
            }
            folded.extend(piece.chars().flat_map(char::to_lowercase));
            quote = matches!(piece, "\"" | "`").then_some(piece);
        }
    }
    folded
}

/// The tokens of a fingerprint, without the quotes around names.
pub(crate) fn unquoted(fingerprint: &str) -> Vec<&str> {
    fingerprint.split(' ').map(|token| token.trim_matches(['"', '`'])).collect()
}

/// What a statement does. A read that takes locks counts as a write, as does anything unknown.
pub(crate) fn effect(tokens: &[&str]) -> Effect {
    let has = |words: &[&str]| tokens.iter().any(|token| words.contains(token));
    let locks =
        tokens.windows(2).any(|pair| matches!(pair, ["for" | "in", "share"] | ["for", "key"]));
    match tokens.iter().copied().find(|token| *token != "(").unwrap_or_default() {
        "begin" | "start" => Effect::Begin,
        "commit" | "rollback" | "end" => Effect::Commit,
        "select" | "with" | "show" | "values" | "fetch"
            if !locks && !has(&["insert", "update", "delete", "merge", "into", "nextval"]) =>
        {
            Effect::Read
        }
        _ => Effect::Write,
    }
}

/// Whether it is a cursor fetch, or a limited query that walks a range or an offset. A range beside
/// an equality does not count: `WHERE owner = ? AND day > ? LIMIT ?` may be run once per owner.
pub(crate) fn is_page(tokens: &[&str]) -> bool {
    let has = |word| tokens.contains(&word);
    let is_equality = |at: &[&str]| !matches!(at[0], "<" | ">" | "!") && at[1..] == ["=", "?"];

    let walks_range = (has(">") || has("<")) && !tokens.windows(3).any(is_equality);
    tokens.first() == Some(&"fetch") || has("limit") && (has_offset(tokens) || walks_range)
}

pub(crate) fn has_offset(tokens: &[&str]) -> bool {
    tokens.windows(2).any(|at| at == ["offset", "?"])
        || tokens.windows(3).any(|at| at == ["limit", "?", ","])
}
