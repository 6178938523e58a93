//! Finds the tables that a statement names, from its tokens, so the statement need not parse.

use super::tokens::pieces;

/// The parts of each table's name: its schema if it has one, and then its own name.
fn names(text: &str) -> Vec<Vec<&str>> {
    let mut pieces =
        pieces(text).filter(|piece| !matches!(*piece, " " | "\"" | "`" | "[" | "]")).peekable();
    let mut names = Vec::new();
    while let Some(piece) = pieces.next() {
        if ["from", "join", "into", "update"].iter().any(|word| piece.eq_ignore_ascii_case(word)) {
            let mut name = Vec::from_iter(
                pieces.next_if(|piece| piece.starts_with(|c: char| c.is_alphabetic() || c == '_')),
            );
            while pieces.next_if_eq(&".").is_some() {
                name.extend(pieces.next());
            }
            names.push(name);
        }
    }
    names
}

/// The names of its tables, in lower case and without their schemas.
pub(crate) fn tables(text: &str) -> Vec<String> {
    names(text).iter().filter_map(|name| Some(name.last()?.to_lowercase())).collect()
}

/// The statement with `orders_{n}` in place of `orders_07`, and that number.
pub(crate) fn without_table_numbers(text: &str) -> Option<(String, u32)> {
    let numbered: foldhash::HashSet<&str> =
        names(text).into_iter().flatten().filter(|name| split(name).is_some()).collect();
    let (mut folded, mut number) = (String::new(), None);
    for piece in pieces(text).take_while(|_| !numbered.is_empty()) {
        match split(piece).filter(|_| numbered.contains(piece)) {
            Some((stem, own)) => {
                // A statement on tables with different numbers does not belong to one shard.
                (*number.get_or_insert(own) == own).then_some(())?;
                folded.extend([stem, "{n}"]);
            }
            None => folded.push_str(piece),
        }
    }
    Some((folded, number?))
}

/// Splits a name into its stem and its number. One digit right after a letter is no number, as in
/// `oauth2` or `users_v2`.
fn split(name: &str) -> Option<(&str, u32)> {
    let (stem, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (stem.ends_with('_') || digits.len() > 1).then_some((stem, digits.parse().ok()?))
}

#[cfg(test)]
#[test]
fn only_the_numbers_of_tables_are_folded() {
    let cases = [
        (
            "SELECT orders_07.line_1 FROM orders_07",
            Some(("SELECT orders_{n}.line_1 FROM orders_{n}", 7)),
        ),
        ("UPDATE `db12`.`t` SET a = ?", Some(("UPDATE `db{n}`.`t` SET a = ?", 12))),
        ("SELECT sha256(a) FROM users_v2 t_1", None),
        ("INSERT INTO log_2 SELECT * FROM log_1", None),
    ];
    for (text, expected) in cases {
        assert_eq!(
            without_table_numbers(text),
            expected.map(|(text, number)| (text.to_owned(), number))
        );
    }
}
