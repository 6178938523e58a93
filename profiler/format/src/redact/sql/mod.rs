//! SQL loses its literals and comments. Placeholders become `?`, lists shrink to one item, and
//! white space to one blank. The rest stays as it was typed, so that it can be searched for.

mod fold;
mod lex;
mod quoted;

use smol_str::SmolStr;

use crate::{ArgHasher, Details};

/// What is known of the database, which decides where a literal ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Backend {
    /// Nothing: only what every dialect reads alike is kept.
    #[default]
    Unknown,
    /// PostgreSQL or MySQL.
    Server,
    /// Double quotes always mark an identifier.
    Postgres,
    /// Backslashes escape, `#` starts a comment, and double quotes usually mark a string.
    MySql,
    /// Double quotes mark a string where no column has that name.
    Sqlite,
}

impl Backend {
    pub(super) fn named(database: &str) -> Option<Self> {
        match database {
            "postgresql" | "postgres" | "cockroachdb" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::MySql),
            "sqlite" => Some(Self::Sqlite),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct RedactedSql {
    pub text: SmolStr,
    pub details: Details,
    pub has_leading_wildcard: bool,
}

pub(super) fn redact(text: &str, backend: Backend, hasher: &ArgHasher) -> RedactedSql {
    let mut lexed = lex::lex(text, backend);
    // It may be the `Debug` form of a struct, whose quotes hold a statement and follow Rust's rules.
    let is_plain = looks_like(text);
    if !is_plain
        && let Some(at) = lexed
            .pieces
            .iter()
            .position(|it| it.kind == lex::Kind::DoubleQuoted && it.text.contains('\\'))
    {
        lexed.pieces.truncate(at);
        lexed.is_whole = false;
    }
    if lexed.backend != Backend::Postgres || !is_plain {
        quoted::hide_possible_strings(&mut lexed.pieces);
    }
    fold::fold(&lexed, hasher)
}

const VERBS: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "BEGIN",
    "CALL",
    "CLOSE",
    "COMMIT",
    "COPY",
    "CREATE",
    "DEALLOCATE",
    "DECLARE",
    "DELETE",
    "DESCRIBE",
    "DO",
    "DROP",
    "END",
    "EXEC",
    "EXECUTE",
    "EXPLAIN",
    "FETCH",
    "GRANT",
    "INSERT",
    "LOCK",
    "MERGE",
    "PRAGMA",
    "PREPARE",
    "REFRESH",
    "RELEASE",
    "REPLACE",
    "REVOKE",
    "ROLLBACK",
    "SAVEPOINT",
    "SELECT",
    "SHOW",
    "START",
    "TRUNCATE",
    "UPDATE",
    "UPSERT",
    "USE",
    "VACUUM",
    "VALUES",
    "WITH",
];

/// Whether a statement from an unnamed database is SQL. In a cache command, such as `SET key
/// value`, the values are bare words, which would pass for identifiers.
pub(super) fn looks_like(text: &str) -> bool {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '(' || c == '\u{feff}');
    let mut words = text.split(|c: char| c.is_whitespace() || "(;*[`\"'".contains(c));
    let verb = words.next().unwrap_or_default();
    if verb.eq_ignore_ascii_case("SET") {
        return words.next().is_some_and(|name| name.starts_with('@'))
            || words.next().is_some_and(|word| word == "=" || word.eq_ignore_ascii_case("TO"));
    }
    text.starts_with("/*")
        || text.starts_with("--")
        || VERBS.iter().any(|known| verb.eq_ignore_ascii_case(known))
}
