//! What can be told of a call from its redacted text.

use spanscope_format::{Label, Part, Protocol, SpanKind};

use crate::calls::sql::tokens::{self, fingerprint};
use crate::calls::words::words;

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
    /// It has `IN (…)` or an array parameter.
    pub takes_list: bool,
    /// It may take whatever is next in a queue, as any limited statement without a key may.
    pub may_dequeue: bool,
    /// With the same arguments, it would give the same answer again.
    pub is_repeatable: bool,
    /// It checks who may go on, so later calls wait for it without using its result.
    pub is_guard: bool,
    /// It sets an option of its connection, as a pool does for each new one.
    pub is_set_up: bool,
    /// Its first argument is a cache key.
    pub has_key: bool,
    pub has_limit: bool,
    pub has_offset: bool,
    pub has_leading_wildcard: bool,
    pub is_sqlite: bool,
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
            protocol,
            effect,
            is_described,
            is_bulk: has(BULK_WORDS),
            takes_list: false,
            may_dequeue: has(DEQUEUE_WORDS),
            is_repeatable: effect == Effect::Read && !has(VOLATILE_WORDS),
            is_guard: has(GUARD_WORDS),
            is_set_up: false,
            has_key: label.get(Part::Command).is_some_and(|command| command.contains(' ')),
            has_limit: false,
            has_offset: false,
            has_leading_wildcard: false,
            is_sqlite: false,
        }
    }

    /// That of many different calls that are counted together. No rule may take them for one.
    pub fn opaque(protocol: Protocol) -> Self {
        Self {
            effect: Effect::Write,
            is_set_up: true,
            is_bulk: true,
            ..Self::of(protocol, &Label::default(), "", false)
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
