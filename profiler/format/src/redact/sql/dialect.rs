//! What each database takes for a quote, an escape and a comment.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, SnowflakeDialect};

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
    /// Double quotes mark a string where no column has that name. Brackets mark a name.
    Sqlite,
    /// Brackets mark a name.
    SqlServer,
    /// Comments do not nest, and `#` may be part of a name.
    Oracle,
    /// Backslashes escape, and `#` and `//` start a comment.
    ClickHouse,
    /// CQL, where `//` starts a comment.
    Cassandra,
    /// The language of BigQuery and Spanner, which has strings in triple quotes.
    GoogleSql,
    /// Backslashes escape, and `//` starts a comment.
    Snowflake,
    /// The language of Neo4j. Both quotes mark a string, and `//` starts a comment.
    Cypher,
}

impl Backend {
    /// By the value of `db.system.name`, or of the older `db.system`.
    pub(in crate::redact) fn named(database: &str) -> Option<Self> {
        Some(match database {
            "postgresql" | "postgres" | "cockroachdb" => Self::Postgres,
            "mysql" | "mariadb" => Self::MySql,
            "sqlite" => Self::Sqlite,
            "microsoft.sql_server" | "mssql" | "mssqlcompact" | "sqlserver" => Self::SqlServer,
            "oracle.db" | "oracle" => Self::Oracle,
            "clickhouse" => Self::ClickHouse,
            "cassandra" | "scylladb" => Self::Cassandra,
            "gcp.spanner" | "spanner" | "gcp.bigquery" | "bigquery" => Self::GoogleSql,
            "snowflake" => Self::Snowflake,
            "neo4j" | "memgraph" => Self::Cypher,
            _ => return None,
        })
    }

    /// `None` where more than one reading is possible.
    pub(super) fn syntax(self) -> Option<Syntax> {
        let flat = Syntax { nested_comments: false, ..Syntax::STANDARD };
        Some(match self {
            Self::Unknown | Self::Server => return None,
            Self::Postgres => Syntax::STANDARD,
            Self::MySql => Syntax::MYSQL,
            Self::Sqlite => Syntax { bracketed_names: true, ..flat },
            Self::SqlServer => Syntax { bracketed_names: true, ..Syntax::STANDARD },
            Self::Oracle => flat,
            Self::ClickHouse => Syntax {
                backslash_escapes: true,
                hash_comments: true,
                slash_comments: true,
                ..Syntax::STANDARD
            },
            Self::Cassandra => Syntax { slash_comments: true, ..flat },
            Self::GoogleSql => Syntax { triple_quotes: true, ..Syntax::MYSQL },
            Self::Snowflake => Syntax { backslash_escapes: true, slash_comments: true, ..flat },
            Self::Cypher => Syntax { hash_comments: false, slash_comments: true, ..Syntax::MYSQL },
        })
    }

    /// Whether double quotes may be the ordinary way to write a string.
    pub(super) fn may_double_quote_strings(self) -> bool {
        self.syntax().is_none_or(|syntax| syntax.double_quoted_strings)
    }
}

/// One way to read a statement. sqlparser's own dialects do not serve: PostgreSQL's takes `?` for
/// an operator, and MySQL's expands `/*! comments */`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Syntax {
    backslash_escapes: bool,
    double_quoted_strings: bool,
    triple_quotes: bool,
    bracketed_names: bool,
    hash_comments: bool,
    slash_comments: bool,
    nested_comments: bool,
}

impl Syntax {
    pub const STANDARD: Self = Self {
        backslash_escapes: false,
        double_quoted_strings: false,
        triple_quotes: false,
        bracketed_names: false,
        hash_comments: false,
        slash_comments: false,
        nested_comments: true,
    };

    pub const MYSQL: Self = Self {
        backslash_escapes: true,
        double_quoted_strings: true,
        hash_comments: true,
        nested_comments: false,
        ..Self::STANDARD
    };
}

impl Dialect for Syntax {
    /// The tokenizer has no switch for `//` comments. It reads them for Snowflake alone.
    fn dialect(&self) -> TypeId {
        if self.slash_comments { TypeId::of::<SnowflakeDialect>() } else { TypeId::of::<Self>() }
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || c == '"' && !self.double_quoted_strings || c == '[' && self.bracketed_names
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.backslash_escapes
    }

    fn supports_triple_quoted_string(&self) -> bool {
        self.triple_quotes
    }

    fn supports_hash_comment(&self) -> bool {
        self.hash_comments
    }

    fn supports_nested_comments(&self) -> bool {
        self.nested_comments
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
