//! Splits SQL into pieces with sqlparser's tokenizer.
//!
//! Dialects disagree on where a literal ends: `'a\'` is whole in PostgreSQL and open in MySQL.
//! Where the database is unknown and the text could be read both ways, it is read both ways, and
//! only the part on which the readings agree is kept.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::dialect::{Backend, Syntax};
use super::piece::{Gap, Kind, Piece, expects_operand};

/// The lengths of the groups of hex digits in a UUID.
const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
const UUID_BYTES: usize = 36;

pub(super) struct Lexed {
    pub pieces: Vec<Piece>,
    /// False if the pieces stop before the statement does.
    pub is_whole: bool,
    /// A quote or a comment is opened and never closed.
    pub is_unclosed: bool,
    pub backend: Backend,
}

impl Lexed {
    /// Drops the pieces from `end` on, if there is such a place.
    pub fn cut(&mut self, end: Option<usize>) {
        if let Some(end) = end.filter(|end| *end < self.pieces.len()) {
            self.pieces.truncate(end);
            self.is_whole = false;
        }
    }
}

pub(super) fn lex(text: &str, backend: Backend) -> Lexed {
    let read = |syntax| read(text, syntax, backend);
    if let Some(syntax) = backend.syntax() {
        return read(syntax);
    }
    let mut standard = read(Syntax::STANDARD);
    let mysql = text.contains(['\\', '#']).then(|| read(Syntax::MYSQL));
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
    standard.is_unclosed &= mysql.is_unclosed;
    standard.pieces.truncate(agreed);
    standard
}

fn rules_out_mysql(piece: &Piece) -> bool {
    piece.is_any(&["::", "#>", "#>>"])
        || piece.kind == Kind::Placeholder && piece.text.starts_with('$')
}

fn read(text: &str, syntax: Syntax, backend: Backend) -> Lexed {
    let mut tokens = Vec::new();
    // On an error, the tokens before it are still there.
    let result = Tokenizer::new(&syntax, text).tokenize_with_location_into_buf(&mut tokens);

    let mut pieces: Vec<Piece> = Vec::with_capacity(tokens.len() / 2);
    let mut gap = Gap::None;
    for token in tokens {
        if let Some(more) = as_gap(&token.token) {
            gap = gap.max(more);
            continue;
        }
        let is_keyword =
            matches!(&token.token, Token::Word(it) if it.keyword != Keyword::NoKeyword);
        let (kind, text) = classify(token.token);
        let piece = Piece { kind, text, gap: std::mem::take(&mut gap), is_keyword };
        append(&mut pieces, piece, backend);
        join_uuid(&mut pieces);
    }
    if result.is_err() && gap == Gap::None {
        // A word just before the open quote is the start of a value that holds it, such as
        // `O'Brien`.
        pieces.pop_if(|last| last.kind == Kind::Word && !last.is_keyword);
    }
    Lexed { pieces, is_whole: result.is_ok(), is_unclosed: result.is_err(), backend }
}

fn as_gap(token: &Token) -> Option<Gap> {
    Some(match token {
        Token::Whitespace(Whitespace::MultiLineComment(_)) => Gap::Comment,
        Token::Whitespace(Whitespace::Space | Whitespace::Tab) => Gap::Space,
        Token::Whitespace(_) => Gap::Line,
        Token::EOF | Token::Char('\u{feff}') => Gap::Space,
        _ => return None,
    })
}

fn classify(token: Token) -> (Kind, String) {
    match token {
        Token::Word(word) => match word.quote_style {
            None => (Kind::Word, word.value),
            Some('`') => (Kind::Backticked, word.value),
            Some('[') if is_bracketed_name(&word.value) => (Kind::Bracketed, word.value),
            Some('[') => (Kind::Literal, word.value),
            Some(_) => (Kind::DoubleQuoted, word.value),
        },
        Token::DoubleQuotedString(text) => (Kind::DoubleQuoted, text),
        Token::Placeholder(text) => (Kind::Placeholder, text),
        Token::Number(text, _) => (Kind::Literal, text),
        Token::SingleQuotedString(text) => (Kind::String, text),
        // A kind of token that is not known here counts as a value unless it is all punctuation.
        other => {
            let text = other.to_string();
            let kind = if text.contains(['\'', '"', '$']) {
                Kind::String
            } else if text.len() <= 3 && text.chars().all(|c| c.is_ascii_punctuation()) {
                Kind::Symbol
            } else {
                Kind::Literal
            };
            (kind, text)
        }
    }
}

/// Tells `[Order Details]` from the arrays and subscripts of other dialects, such as `['text']`.
fn is_bracketed_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || "_#".contains(first))
        && text.chars().all(|c| c.is_alphanumeric() || " _#$.-'".contains(c))
        && text.matches('\'').count() < 2
}

/// Appends a piece, joining it to those before where the tokenizer splits one value in several.
fn append(pieces: &mut Vec<Piece>, mut piece: Piece, backend: Backend) {
    let before = |back: usize| pieces.len().checked_sub(back).map(|at| &pieces[at]);
    if piece.is_any(&["TRUE", "FALSE"])
        && !before(1).is_some_and(|last| last.is_any(&["IS", "NOT"]))
    {
        piece.kind = Kind::Literal;
    }
    // `%(name)s`, from Python's drivers
    if let [.., percent, open, _, close] = pieces.as_slice()
        && piece.is("s")
        && piece.touches()
        && percent.is("%")
        && open.is("(")
        && close.is(")")
    {
        pieces.truncate(pieces.len() - 3);
        pieces.last_mut().into_iter().for_each(|percent| percent.kind = Kind::Placeholder);
        return;
    }
    let joined = before(1).filter(|_| piece.touches()).and_then(|last| match piece.kind {
        // `0XFF`, `1_000`, `12ab`
        Kind::Word | Kind::Literal if last.kind == Kind::Literal && is_numeric(&last.text) => {
            Some(Kind::Literal)
        }
        Kind::Literal if last.is_any(&["-", "+"]) && expects_operand(before(2)) => {
            Some(Kind::Literal)
        }
        // `b'01'`, `r'text'`
        Kind::String if last.is_any(&["B", "R", "BR", "RB"]) => Some(Kind::String),
        // `:name` and `:1`. In Cypher, a colon starts a label.
        Kind::Word | Kind::Literal if last.is(":") && backend != Backend::Cypher => {
            expects_operand(before(2)).then_some(Kind::Placeholder)
        }
        // `@name`, and `%s` from Python's drivers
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

/// CQL writes a UUID without quotes, and the tokenizer sees words, numbers and minus signs in it.
fn join_uuid(pieces: &mut Vec<Piece>) {
    let mut length = 0;
    for (at, piece) in pieces.iter().enumerate().rev() {
        if !piece.text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') {
            return;
        }
        length += piece.text.len().max(1);
        if length == UUID_BYTES && at + 1 < pieces.len() {
            let text: String = pieces[at..].iter().map(|piece| piece.text.as_str()).collect();
            if text.split('-').map(str::len).eq(UUID_GROUPS) {
                pieces.truncate(at + 1);
                (pieces[at].kind, pieces[at].text) = (Kind::Literal, text);
            }
            return;
        }
        if length >= UUID_BYTES || !piece.touches() {
            return;
        }
    }
}

fn is_numeric(text: &str) -> bool {
    text.trim_start_matches(['-', '+']).starts_with(|first: char| first.is_ascii_digit())
}
