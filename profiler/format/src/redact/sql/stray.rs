//! Notices quotes and comments that do not end where their author meant them to.
//!
//! A value that is formatted into a statement can hold a quote. From there on, what looks like a
//! string is SQL, and what looks like SQL is a value, until a second stray quote restores the
//! balance: `VALUES ('O'Brien', 'ann', 'D'Arcy')`. So each string must have neighbours that SQL
//! allows beside one. If any has not, only the first opening quote is sure to be one.

use super::Backend;
use super::lex::Lexed;
use super::piece::{Gap, Kind, Piece, expects_operand};

/// The words that people write against a quote, with no blank between.
const MAY_TOUCH: &[&str] = &[
    "AND",
    "AS",
    "DATE",
    "ELSE",
    "END",
    "FROM",
    "ILIKE",
    "INTERVAL",
    "INTO",
    "JOIN",
    "LIKE",
    "N",
    "ON",
    "OR",
    "SELECT",
    "SET",
    "THEN",
    "TIMESTAMP",
    "UPDATE",
    "WHEN",
    "WHERE",
];
/// The single characters that may touch a string on one side and a name on the other.
const SEPARATORS: &[&str] = &[",", ")", "]", "}", ";", ":", "=", "<", ">", "+"];
/// The characters that SQL does not write against an opening quote, though a value may end in one.
const NEVER_BEFORE: &[&str] = &[")", "]", "}", ".", "!", "%", "@", "&", "#", "/"];

/// The first piece that may be part of a value, if the statement is broken.
pub(super) fn end_of_trust(lexed: &Lexed) -> Option<usize> {
    let pieces = lexed.pieces.as_slice();
    let fault = (0..pieces.len()).find_map(|at| fault_at(pieces, at));
    let by_quotes = fault.or(lexed.is_unclosed.then_some(pieces.len())).map(|fault| {
        let is_suspect = |piece: &Piece| {
            piece.kind == Kind::String
                || piece.kind == Kind::DoubleQuoted && lexed.backend != Backend::Postgres
        };
        pieces.iter().position(is_suspect).map_or(fault, |first| fault.min(first + 1))
    });
    by_quotes.into_iter().chain(early_comment_end(pieces)).min()
}

/// The place from which the neighbours of a quoted piece are wrong.
fn fault_at(pieces: &[Piece], at: usize) -> Option<usize> {
    let (before, [piece, after @ ..]) = pieces.split_at(at) else { return None };
    let is_string = piece.kind == Kind::String;
    if !is_string && !matches!(piece.kind, Kind::DoubleQuoted | Kind::Backticked) {
        return None;
    }
    // A word with `_` in front names a character set, as in `_utf8'text'`.
    let is_glued = |word: &Piece| {
        word.kind == Kind::Word && !word.is_any(MAY_TOUCH) && !word.text.starts_with('_')
    };
    if piece.touches() && before.last().is_some_and(is_glued)
        || is_string && !may_precede_string(before, piece)
    {
        return Some(at - 1);
    }
    let is_wrong = after.first().is_some_and(|next| next.touches() && is_glued(next))
        || is_string && !may_follow_string(after);
    // Text in other quotes would be taken for a name, so the cut comes before it.
    is_wrong.then_some(at + usize::from(is_string))
}

fn may_precede_string(before: &[Piece], string: &Piece) -> bool {
    let Some((last, earlier)) = before.split_last() else { return true };
    match last.kind {
        // The word may be a type, as in `= inet '::1'`.
        Kind::Word if !last.is_keyword => {
            expects_operand(earlier.last())
                || earlier.last().is_some_and(|it| it.is_keyword)
                || earlier.iter().all(|piece| piece.kind != Kind::String)
        }
        Kind::Word | Kind::String => true,
        Kind::Symbol => !(string.touches() && last.is_any(NEVER_BEFORE)),
        _ => !string.touches(),
    }
}

fn may_follow_string(after: &[Piece]) -> bool {
    let Some((next, later)) = after.split_first() else { return true };
    match next.kind {
        Kind::Word if next.is_keyword => true,
        Kind::String => true,
        Kind::Placeholder => !next.touches(),
        Kind::Literal => false,
        Kind::Symbol => {
            next.text.len() > 1
                || next.is_any(SEPARATORS)
                || !next.touches()
                || later.first().is_some_and(|it| it.is_value() || it.is("(") || !it.touches())
        }
        // It must be an alias, or the next of a list of options.
        _ => {
            !next.touches()
                && later.first().is_some_and(|it| it.is_any(&[",", ")", ";", "=", "FROM", "UNION"]))
        }
    }
}

/// A `*/` that closes nothing shows that a comment held one, and so ended too early.
fn early_comment_end(pieces: &[Piece]) -> Option<usize> {
    let first = pieces.iter().position(|piece| piece.gap == Gap::Comment)?;
    let closes = |pair: &[Piece]| pair[0].is("*") && pair[1].is("/") && pair[1].touches();
    pieces[first..].windows(2).any(closes).then_some(first)
}
