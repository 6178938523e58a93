//! Finds the values that a statement holds without quotes, where they would pass for names.

use super::piece::{Gap, Kind, Piece, expects_operand};

/// A word of this many hex digits is a hash or a token.
const MIN_HEX_DIGITS: usize = 16;

/// Turns unquoted values into literals. If the end of one cannot be found, it gives the index from
/// which the statement must be cut.
pub(super) fn hide_values(pieces: &mut [Piece]) -> Option<usize> {
    let mut start = 0;
    for statement in pieces.split_inclusive_mut(|piece| piece.is(";")) {
        hide_words(statement);
        let ends = [account(statement), inline_data(statement), foreign_syntax(statement)];
        if let Some(end) = ends.into_iter().flatten().min() {
            return Some(start + end);
        }
        start += statement.len();
    }
    None
}

fn hide_words(statement: &mut [Piece]) {
    // A setting, such as SQLCipher's key or a tenant's schema, can be a bare word.
    let mut is_setting = statement[0].is_any(&["PRAGMA", "SET"])
        || matches!(&*statement, [verb, scope, ..]
            if verb.is("ALTER") && scope.is_any(&["SESSION", "SYSTEM", "DATABASE"]));
    let mut in_value = false;
    for at in 1..statement.len() {
        let (before, [piece, after @ ..]) = statement.split_at_mut(at) else { continue };
        let previous = &before[at - 1];
        // A list of values goes on after a comma, unless the next setting begins there.
        let goes_on = previous.is(",") && !after.first().is_some_and(|next| next.is("="));
        let begins = previous.is_any(&["=", "TO", "("]);
        // A variable can be set to the result of a query, whose words are names.
        is_setting &= !piece.is_any(&["SELECT", "INSERT", "UPDATE", "DELETE"]);
        in_value = is_setting && (in_value || begins);
        let is_hex =
            piece.text.len() >= MIN_HEX_DIGITS && piece.text.bytes().all(|b| b.is_ascii_hexdigit());
        if piece.is_name() && in_value && (begins || goes_on || piece.touches())
            || piece.kind == Kind::Word && is_hex
        {
            piece.kind = Kind::Literal;
        }
    }
}

/// Statements that manage accounts take the names of people, and their passwords, as bare words.
fn account(statement: &[Piece]) -> Option<usize> {
    let after = |words: &[&str], within: usize| {
        statement.iter().take(within).position(|piece| piece.is_any(words)).map(|at| at + 1)
    };
    let verb = statement.first()?;
    let owner = if verb.is_any(&["CREATE", "ALTER", "DROP", "RENAME", "SET"]) {
        // Only a word such as `LOCAL` or `OR REPLACE` may come between the verb and its object.
        let modifiers = statement[1..]
            .iter()
            .take_while(|piece| piece.is_any(&["OR", "REPLACE", "LOCAL", "SESSION", "DEFAULT"]));
        after(&["USER", "ROLE", "LOGIN", "AUTHORIZATION", "PASSWORD"], modifiers.count() + 2)
    } else if verb.is_any(&["GRANT", "REVOKE", "DENY"]) {
        after(&["TO", "FROM"], usize::MAX)
    } else {
        after(&["CONNECT"], 1)
    };
    let is_secret = |pair: &[Piece]| {
        pair[0].is("IDENTIFIED") && pair[1].is_any(&["BY", "WITH"])
            || pair[0].is("OWNER") && pair[1].is("TO")
    };
    owner.or_else(|| statement.windows(2).position(is_secret).map(|at| at + 2))
}

/// Rows can follow ClickHouse's `INSERT … FORMAT CSV` and PostgreSQL's `COPY … FROM STDIN`.
fn inline_data(statement: &[Piece]) -> Option<usize> {
    let verb = statement.first()?;
    if verb.is("INSERT") {
        // A column may be called `format` too, but then it stands where an operand does.
        let is_format = |three: &[Piece]| {
            (!expects_operand(Some(&three[0])) && !three[0].is_any(&["INTO", "TABLE", "BY"]))
                && three[1].is("FORMAT")
                && three[2].kind == Kind::Word
                && !three[2].is_any(&["FROM", "AS", "IS", "IN", "LIKE", "AND", "OR"])
        };
        return statement.windows(3).position(is_format).map(|at| at + 3);
    }
    let options = statement.iter().position(|piece| verb.is("COPY") && piece.is("STDIN"))? + 1;
    let mut depth = 0;
    let is_option = |piece: &&Piece| {
        let was_inside = depth > 0;
        depth += i32::from(piece.is("(")) - i32::from(piece.is(")"));
        was_inside || piece.gap < Gap::Line && (piece.is_keyword || depth > 0 || piece.is_value())
    };
    let end = options + statement[options..].iter().take_while(is_option).count();
    Some(end + usize::from(statement.get(end).is_some_and(|piece| piece.is(";"))))
}

/// Finds the first piece that is not SQL: a regular expression or a path, a `//` comment, or an
/// address without quotes.
fn foreign_syntax(statement: &[Piece]) -> Option<usize> {
    (1..statement.len()).find_map(|at| {
        let (previous, piece) = (&statement[at - 1], &statement[at]);
        let is_misplaced_slash = piece.is("/")
            && (expects_operand(Some(previous)) || previous.is_any(&["DELETE", "FROM", "WHERE"]));
        // `table@link` is Oracle's, and has no dot after it as an address has.
        let is_address = piece.is("@")
            && piece.touches()
            && previous.kind != Kind::Symbol
            && statement[at + 1..].iter().take_while(|it| it.touches()).any(|it| it.is("."));
        let is_in_address = |it: &Piece| it.kind != Kind::Symbol || it.is_any(&[".", "-", "+"]);
        let address_start = || {
            let starts =
                |at: &usize| !statement[*at].touches() || !is_in_address(&statement[at - 1]);
            (1..at).rev().find(starts).unwrap_or(0)
        };
        if is_misplaced_slash {
            Some(at - usize::from(previous.is("/")))
        } else {
            is_address.then(address_start)
        }
    })
}
