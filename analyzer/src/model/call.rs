//! What can be told of a call from its redacted text.

use spanscope_format::{Label, Part, Protocol, SpanKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Effect {
    Read,
    Unknown,
    Write,
    /// It opens a transaction.
    Begin,
    /// It commits or rolls back one.
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallShape {
    pub protocol: Protocol,
    pub effect: Effect,
    /// Its name is its statement or route, and its arguments come from there.
    pub is_described: bool,
    /// It moves many items at a time by its nature: a page, a cursor fetch, a bulk request.
    pub is_bulk: bool,
}

const READ_VERBS: &[&str] = &[
    "check", "count", "describe", "exists", "fetch", "find", "get", "head", "hget", "hgetall",
    "hmget", "list", "load", "lookup", "lrange", "mget", "query", "read", "scan", "search",
    "select", "smembers", "ttl", "zrange", "zscore",
];
const WRITE_VERBS: &[&str] = &[
    "add", "append", "cancel", "charge", "commit", "create", "decr", "del", "delete", "expire",
    "hdel", "hset", "incr", "index", "insert", "lock", "lpush", "mset", "notify", "patch", "pay",
    "place", "post", "publish", "push", "put", "remove", "reserve", "rpush", "sadd", "save",
    "send", "set", "setex", "store", "submit", "update", "upload", "upsert", "write", "xadd",
    "zadd",
];
const BULK_WORDS: &[&str] =
    &["batch", "bulk", "chunk", "many", "mget", "mset", "pipeline", "scan", "scroll"];

impl CallShape {
    pub fn of(protocol: Protocol, label: &Label, name: &str, is_described: bool) -> Self {
        let (effect, is_bulk) = if protocol == Protocol::Sql {
            let fingerprint = fingerprint(name);
            let tokens: Vec<&str> = fingerprint.split(' ').collect();
            (sql_effect(&tokens), is_page(&tokens))
        } else {
            let effect = match label.get(Part::Method).filter(|_| protocol == Protocol::Http) {
                Some("GET" | "HEAD" | "OPTIONS" | "QUERY") => Effect::Read,
                Some(_) => Effect::Write,
                None if label.kind == Some(SpanKind::Producer) => Effect::Write,
                None => effect_by_verb(label.get(Part::Operation).unwrap_or(name)),
            };
            (effect, words(name).iter().any(|word| BULK_WORDS.contains(&word.as_str())))
        };
        Self { protocol, effect, is_described, is_bulk }
    }
}

/// The tokens of a redacted statement in lower case, with one blank between them. Quoted names
/// keep their case.
pub(super) fn fingerprint(statement: &str) -> String {
    let mut folded = String::with_capacity(statement.len() + 16);
    let (mut quote, mut in_word) = (None, false);
    for character in statement.chars() {
        if let Some(open) = quote {
            folded.push(if character == ' ' { '\u{a0}' } else { character });
            quote = (character != open).then_some(open);
            continue;
        }
        let is_word = character.is_alphanumeric() || matches!(character, '_' | '$');
        if character != ' ' {
            if !(folded.is_empty() || is_word && in_word) {
                folded.push(' ');
            }
            folded.extend(character.to_lowercase());
            quote = matches!(character, '"' | '`').then_some(character);
        }
        in_word = is_word;
    }
    folded
}

fn sql_effect(tokens: &[&str]) -> Effect {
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

/// A cursor fetch, or a limited query that walks a range or an offset. `WHERE owner = ? AND day > ?
/// LIMIT ?` could as well be run once per owner, so an equality leaves it to the row counts.
fn is_page(tokens: &[&str]) -> bool {
    let has = |word| tokens.contains(&word);
    let is_equality = |at: &[&str]| !matches!(at[0], "<" | ">" | "!") && at[1..] == ["=", "?"];
    let has_offset = has("offset") || tokens.windows(3).any(|at| at == ["limit", "?", ","]);
    let walks_range = (has(">") || has("<")) && !tokens.windows(3).any(is_equality);
    tokens.first() == Some(&"fetch") || has("limit") && (has_offset || walks_range)
}

/// The first verb decides: `Inventory/GetStock` reads, and `update_search_index` writes.
fn effect_by_verb(name: &str) -> Effect {
    let method = name.rsplit('/').next().unwrap_or(name);
    let known = words(method).into_iter().find_map(|word| {
        let is = |verbs: &[&str]| verbs.contains(&word.as_str());
        is(READ_VERBS).then_some(Effect::Read).or(is(WRITE_VERBS).then_some(Effect::Write))
    });
    known.unwrap_or(Effect::Unknown)
}

/// The lower-case words of a name in any case style.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 8);
    let mut after_small_letter = false;
    for character in name.chars() {
        if !character.is_alphanumeric() || after_small_letter && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase().filter(|letter| letter.is_alphanumeric()));
        after_small_letter = character.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
