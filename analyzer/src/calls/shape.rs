//! Works out a call's [`CallShape`] from its redacted label.

use spanscope_format::{Label, Part, Protocol, SpanKind};

use super::sql::tokens::{self, fingerprint};
use super::words::words;
use crate::model::{CallShape, Effect};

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

const DEQUEUE_WORDS: &[&str] = &[
    "blmove",
    "blpop",
    "brpop",
    "dequeue",
    "lmove",
    "lpop",
    "pop",
    "receive",
    "rpop",
    "spop",
    "xreadgroup",
    "zpopmin",
];
const GUARD_WORDS: &[&str] = &[
    "auth",
    "authenticate",
    "authorize",
    "login",
    "permission",
    "permissions",
    "session",
    "sessions",
    "token",
    "tokens",
];
const VOLATILE_WORDS: &[&str] = &["rand", "random", "randomkey", "srandmember", "uuid"];

impl CallShape {
    pub fn of(protocol: Protocol, label: &Label, name: &str, is_described: bool) -> Self {
        if protocol == Protocol::Sql {
            return Self::of_statement(label, name, is_described);
        }
        let effect = match label.get(Part::Method).filter(|_| protocol == Protocol::Http) {
            Some("GET" | "HEAD" | "OPTIONS" | "QUERY") => Effect::Read,
            Some(_) => Effect::Write,
            None if label.kind == Some(SpanKind::Producer) => Effect::Write,
            None => effect_by_verb(label.get(Part::Operation).unwrap_or(name)),
        };
        // A host's name says nothing of the call.
        let words = words(if protocol == Protocol::Http {
            name.split_once('/').map_or(name, |(_, path)| path)
        } else {
            name
        });
        let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
        Self {
            effect,
            is_described,
            is_bulk: has(BULK_WORDS),
            may_dequeue: has(DEQUEUE_WORDS),
            is_repeatable: effect == Effect::Read && !has(VOLATILE_WORDS),
            is_guard: has(GUARD_WORDS),
            has_key: label.get(Part::Command).is_some_and(|command| command.contains(' ')),
            ..Self::unknown(protocol)
        }
    }

    fn of_statement(label: &Label, text: &str, is_described: bool) -> Self {
        let fingerprint = fingerprint(text);
        let tokens = tokens::unquoted(&fingerprint);
        let has = |known: &[&str]| tokens.iter().any(|token| known.contains(token));
        let effect = tokens::effect(&fingerprint.split(' ').collect::<Vec<_>>());
        let is_keyed = tokens.windows(3).any(|at| at[0].ends_with("id") && at[1..] == ["=", "?"]);
        Self {
            protocol: Protocol::Sql,
            effect,
            is_described,
            is_bulk: tokens::is_page(&tokens),
            takes_list: tokens.windows(3).any(|at| {
                matches!(at, ["in" | "any" | "unnest" | "json_each", "(", "?" | "array"])
            }),
            may_dequeue: tokens.windows(2).any(|at| at == ["skip", "locked"])
                || has(&["limit"]) && !is_keyed && (has(&["order"]) || !has(&["="])),
            is_repeatable: effect == Effect::Read
                && has(&["from"])
                && !has(&["fetch"])
                && !has(VOLATILE_WORDS),
            is_set_up: matches!(tokens[0], "pragma" | "set"),
            has_key: false,
            has_limit: has(&["limit", "fetch", "top"]),
            has_offset: tokens::has_offset(&tokens),
            has_leading_wildcard: label.get(Part::LeadingWildcard).is_some(),
            is_sqlite: label.get(Part::Database) == Some("sqlite"),
            is_guard: tokens.windows(2).any(|at| at[0] == "from" && GUARD_WORDS.contains(&at[1])),
        }
    }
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
