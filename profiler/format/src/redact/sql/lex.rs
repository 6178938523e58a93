//! Splits SQL into pieces with sqlparser's tokenizer.
//!
//! Dialects disagree on where a literal ends: `'a\'` is whole in PostgreSQL and open in MySQL. Where
//! the database is unknown and the text could be read both ways, it is read both ways, and only
//! the part on which the readings agree is kept.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Backend;
use crate::redact::was_cut;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// An identifier in backticks.
    Backticked,
    /// An identifier or a string, by dialect and position.
    DoubleQuoted,
    Literal,
    Placeholder,
    Symbol,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub kind: Kind,
    /// Without quotes.
    pub text: String,
    pub after_space: bool,
}

impl Piece {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_value(&self) -> bool {
        matches!(self.kind, Kind::Literal | Kind::Placeholder)
    }
}

pub(super) struct Lexed {
    pub pieces: Vec<Piece>,
    /// False if the pieces stop before the statement does.
    pub is_whole: bool,
    pub backend: Backend,
}

/// The two ways to read a statement. sqlparser's own dialects do not serve: PostgreSQL's takes `?`
/// for an operator, MySQL's expands `/*! comments */`, and SQLite's takes `['text']` for a name.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reading {
    Standard,
    MySql,
}

impl Dialect for Reading {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || c == '"' && *self == Self::Standard
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        *self == Self::MySql
    }

    fn supports_hash_comment(&self) -> bool {
        *self == Self::MySql
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_quote_delimited_string(&self) -> bool {
        true
    }
}

pub(super) fn lex(text: &str, backend: Backend) -> Lexed {
    let read = |reading| read(text, reading, backend);
    match backend {
        Backend::MySql => return read(Reading::MySql),
        Backend::Postgres | Backend::Sqlite => return read(Reading::Standard),
        Backend::Server | Backend::Unknown => {}
    }
    let mut standard = read(Reading::Standard);
    let mysql = text.contains(['\\', '#']).then(|| read(Reading::MySql));
    let agreed = mysql.as_ref().map_or(standard.pieces.len(), |mysql| {
        let same = |(a, b): &(&Piece, &Piece)| a == b;
        standard.pieces.iter().zip(&mysql.pieces).take_while(same).count()
    });
    let until_disputed = standard.pieces.iter().take(agreed + 1);
    if let Some(evidence) = until_disputed.clone().find(|piece| rules_out_mysql(piece)) {
        // SQLite takes `$1` too.
        if backend == Backend::Server || evidence.kind == Kind::Symbol {
            standard.backend = Backend::Postgres;
        }
        return standard;
    }
    let Some(mysql) = mysql else { return standard };
    if mysql.is_whole && !standard.is_whole {
        return mysql;
    }
    // Escapes change the text of a literal without changing where it ends.
    let same_shape = |(a, b): &(&Piece, &Piece)| a == b || a.is_value() && b.is_value();
    let agreed = standard.pieces.iter().zip(&mysql.pieces).take_while(same_shape).count();
    standard.is_whole &= mysql.is_whole && agreed == standard.pieces.len();
    standard.pieces.truncate(agreed);
    standard
}

fn rules_out_mysql(piece: &Piece) -> bool {
    piece.is_any(&["::", "#>", "#>>"])
        || piece.kind == Kind::Placeholder && piece.text.starts_with('$')
}

fn read(text: &str, reading: Reading, backend: Backend) -> Lexed {
    let mut tokens = Vec::new();
    // On an error, the tokens before it are still good.
    let result = Tokenizer::new(&reading, text).tokenize_with_location_into_buf(&mut tokens);

    let mut pieces: Vec<Piece> = Vec::with_capacity(tokens.len() / 2);
    let mut after_space = false;
    for token in tokens {
        match classify(token.token) {
            None => after_space = true,
            Some((kind, text)) => {
                let piece = Piece { kind, text, after_space: std::mem::take(&mut after_space) };
                append(&mut pieces, piece);
            }
        }
    }
    Lexed { pieces, is_whole: result.is_ok() && !was_cut(text), backend }
}

fn classify(token: Token) -> Option<(Kind, String)> {
    Some(match token {
        Token::Whitespace(_) | Token::EOF | Token::Char('\u{feff}') => return None,
        Token::Word(word) => match word.quote_style {
            None => (Kind::Word, word.value),
            Some('`') => (Kind::Backticked, word.value),
            Some(_) => (Kind::DoubleQuoted, word.value),
        },
        Token::DoubleQuotedString(text) => (Kind::DoubleQuoted, text),
        Token::Placeholder(text) => (Kind::Placeholder, text),
        Token::Number(text, _) | Token::SingleQuotedString(text) => (Kind::Literal, text),
        // A kind of token that is not known here counts as a literal unless it is all punctuation.
        other => {
            let text = other.to_string();
            let is_symbol = text.len() <= 3
                && text.chars().all(|c| c.is_ascii_punctuation() && !"'\"$".contains(c));
            (if is_symbol { Kind::Symbol } else { Kind::Literal }, text)
        }
    })
}

/// Appends a piece, joining it to those before where the tokenizer splits one value in several.
fn append(pieces: &mut Vec<Piece>, mut piece: Piece) {
    let before = |back: usize| pieces.len().checked_sub(back).map(|at| &pieces[at]);
    let expects_operand = |piece: Option<&Piece>| {
        piece.is_none_or(|piece| {
            piece.kind == Kind::Symbol && !piece.is_any(&[")", "]", "@"])
                || piece.is_any(&["SELECT", "AND", "OR", "WHEN", "THEN", "ELSE", "BETWEEN", "LIKE"])
                || piece.is_any(&["LIMIT", "OFFSET"])
        })
    };
    if piece.is_any(&["TRUE", "FALSE"])
        && !before(1).is_some_and(|last| last.is_any(&["IS", "NOT"]))
    {
        piece.kind = Kind::Literal;
    }
    // A setting, such as SQLCipher's key, can be a bare word.
    let is_setting = pieces.first().is_some_and(|verb| verb.is_any(&["PRAGMA", "SET"]));
    if is_setting
        && piece.kind == Kind::Word
        && before(1).is_some_and(|last| last.is_any(&["=", "TO", "("]))
    {
        piece.kind = Kind::Literal;
    }
    // Oracle takes a password as a bare word.
    if before(2).is_some_and(|word| word.is("IDENTIFIED"))
        && before(1).is_some_and(|by| by.is("BY"))
    {
        piece.kind = Kind::Literal;
    }
    // `%(name)s`, from Python's drivers
    if let [.., percent, open, _, close] = pieces.as_slice()
        && piece.is("s")
        && !piece.after_space
        && percent.is("%")
        && open.is("(")
        && close.is(")")
    {
        pieces.truncate(pieces.len() - 3);
        pieces.last_mut().into_iter().for_each(|percent| percent.kind = Kind::Placeholder);
        return;
    }
    let joined = before(1).filter(|_| !piece.after_space).and_then(|last| match piece.kind {
        // `0XFF`, `1_000`, `12ab`
        Kind::Word | Kind::Literal if last.kind == Kind::Literal && is_numeric(&last.text) => {
            Some(Kind::Literal)
        }
        Kind::Literal if last.is_any(&["-", "+"]) && expects_operand(before(2)) => {
            Some(Kind::Literal)
        }
        // `b'01'`, `_utf8'text'`
        Kind::Literal if last.is_any(&["B", "R"]) => Some(Kind::Literal),
        // `:name`, `:1`, `@name`, and `%s` from Python's drivers
        Kind::Word | Kind::Literal if last.is(":") && expects_operand(before(2)) => {
            Some(Kind::Placeholder)
        }
        Kind::Word if last.is("@") || last.is("%") && piece.is("s") => {
            (before(2).is_some() && expects_operand(before(2))).then_some(Kind::Placeholder)
        }
        _ => None,
    });
    match (joined, pieces.last_mut()) {
        (Some(kind), Some(last)) => {
            last.kind = kind;
            last.text.push_str(&piece.text);
        }
        _ => pieces.push(piece),
    }
}

fn is_numeric(text: &str) -> bool {
    text.trim_start_matches(['-', '+']).starts_with(|first: char| first.is_ascii_digit())
}
