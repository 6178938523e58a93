//! Turns the raw text of a span's fields into a [`Label`] and [`Details`], which hold no values.

mod command;
mod sql;
mod url;
mod words;

use std::borrow::Cow;

use foldhash::HashMap;
use smol_str::StrExt;

pub use self::sql::Backend;
use self::sql::RedactedSql;
pub use self::words::redact_name;
use crate::label::is_cache;
use crate::{ArgHasher, Details, Field, Label, Part, SpanKind};

/// How much of a statement or other field is looked at. The rest is dropped, and shown as `…`.
pub const MAX_TEXT_BYTES: usize = 256 << 10;
const CACHE_BYTES: usize = 4 << 20;
const CACHE_ENTRY_BYTES: usize = 200;

/// Redacts fields, remembering recent statements.
#[derive(Debug, Default)]
pub struct Redactor {
    hasher: ArgHasher,
    /// An ORM and its driver report one statement with different knowledge of the database.
    statements: HashMap<Backend, HashMap<Box<str>, RedactedSql>>,
    cached_bytes: usize,
}

impl Redactor {
    /// A redactor whose argument hashes compare with those that `hasher` makes.
    pub fn new(hasher: ArgHasher) -> Self {
        Self { hasher, ..Self::default() }
    }

    /// Redacts fields that were recorded together. `backend` is what is known of the database
    /// apart from them.
    pub fn redact<'a>(
        &mut self,
        fields: impl Iterator<Item = (Field, &'a str)>,
        backend: Backend,
    ) -> (Label, Details) {
        let (mut label, mut details) = (Label::default(), Details::default());
        let mut statement = None;
        for (field, text) in fields {
            let text = unquote(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
            match field {
                _ if text.is_empty() => {}
                // It is read last, because its syntax depends on the other fields.
                Field::DbStatement => statement = Some(text),
                _ => self.add(field, &text, &mut label, &mut details),
            }
        }
        if let Some(text) = statement {
            self.add_statement(&text, backend, &mut label, &mut details);
        }
        (label, details)
    }

    fn add(&self, field: Field, text: &str, label: &mut Label, details: &mut Details) {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        match field {
            Field::Kind => label.kind = SpanKind::parse(text),
            Field::Name => label.set(Part::Name, redact_name(text)),
            Field::Qualifier => label.set(Part::Qualifier, text),
            Field::Pool => label.set(Part::Pool, redact_name(text)),
            Field::Scheduling => label.set(Part::Scheduling, ""),
            Field::Kept => details.kept.push(text.to_owned()),
            Field::Status => details.failed |= is("error") || is("status_code_error"),
            Field::Error => details.failed |= !is("false"),
            Field::HttpStatus => details.failed |= text.starts_with('5'),
            Field::RpcStatus => details.failed |= !is("0") && !is("ok"),
            Field::Rows => details.rows = text.parse().ok(),
            Field::Bytes => details.bytes = text.parse().ok(),
            Field::BatchSize => details.batch = text.parse().ok(),
            Field::DbSystem => {
                label.set(Part::Database, redact_name(&text.to_ascii_lowercase_smolstr()))
            }
            Field::DbOperation => label.set(Part::Operation, redact_name(text)),
            Field::DbCollection => label.set(Part::Collection, redact_name(text)),
            Field::RpcService => label.set(Part::RpcService, redact_name(text)),
            Field::RpcMethod => label.set(Part::RpcMethod, redact_name(text)),
            Field::HttpRoute => label.set(Part::Route, url::redact_route(text)),
            Field::Host => label.set(Part::Host, url::Url::split(text).host),
            Field::HttpQuery => url::read_query(text, &self.hasher, details),
            Field::HttpMethod => match url::METHODS.into_iter().find(|method| is(method)) {
                Some(method) => label.set(Part::Method, method),
                None => details.args.push(self.hasher.text(text)),
            },
            Field::HttpUrl | Field::HttpTarget => {
                let url = url::Url::split(text);
                if !url.path.is_empty() {
                    let hash = |id: &str| details.args.push(self.hasher.text(id));
                    label.set(Part::Path, url::redact_path(url.path, hash));
                }
                if field == Field::HttpUrl && url.is_absolute {
                    label.set(Part::Authority, url.host);
                }
                url::read_query(url.query, &self.hasher, details);
            }
            Field::DbStatement => {}
        }
    }

    fn add_statement(
        &mut self,
        text: &str,
        backend: Backend,
        label: &mut Label,
        details: &mut Details,
    ) {
        let database = label.get(Part::Database);
        let backend = database.and_then(Backend::named).unwrap_or(backend);
        let may_be_sql = backend != Backend::Unknown || !database.is_some_and(is_cache);
        if let Some(sql) = may_be_sql.then(|| self.redact_sql(text, backend)).flatten() {
            label.set(Part::Statement, sql.text);
            if sql.has_leading_wildcard {
                label.set(Part::LeadingWildcard, "");
            }
            // It spells EXPLAIN in a way of its own.
            if backend == Backend::Sqlite && label.get(Part::Database).is_none() {
                label.set(Part::Database, "sqlite");
            }
            details.merge(sql.details);
        } else if let Some(command) = command::redact(text, &self.hasher, &mut details.args) {
            label.set(Part::Command, command);
        } else {
            details.args.push(self.hasher.text(text));
        }
    }

    /// `None` if it is no SQL.
    fn redact_sql(&mut self, text: &str, backend: Backend) -> Option<RedactedSql> {
        if let Some(sql) = self.statements.get(&backend).and_then(|known| known.get(text)) {
            return Some(sql.clone());
        }
        if backend == Backend::Unknown && !sql::looks_like(text) {
            return None;
        }
        let sql = sql::redact(text, backend, &self.hasher);
        // Statements with inline values never repeat, so the cache is emptied, not aged.
        if self.cached_bytes > CACHE_BYTES {
            self.statements.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += text.len() + sql.text.len() + CACHE_ENTRY_BYTES;
        self.statements.entry(backend).or_default().insert(text.into(), sql.clone());
        Some(sql)
    }
}

fn was_cut(text: &str) -> bool {
    text.len() + size_of::<char>() > MAX_TEXT_BYTES
}

/// Undoes `Debug` on a string, as recorded by `field = ?text`.
fn unquote<'a>(text: &'a str) -> Cow<'a, str> {
    let was_cut = was_cut(text);
    let between = |text: &'a str, open, close| {
        text.strip_prefix(open)
            .and_then(|rest| rest.strip_suffix(close).or(was_cut.then_some(rest)))
    };
    let text = between(text, "Some(", ')').unwrap_or(text);
    let Some(inner) = between(text, "\"", '"') else {
        return Cow::Borrowed(text);
    };
    let unescape = |piece: &str| {
        piece.replace("\\\"", "\"").replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
    };
    Cow::Owned(inner.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\"))
}
