//! URLs lose their credentials, query, fragment and the ids in their path.
//!
//! Patterns are written `['/']`: for `'/'` the search calls memchr, which is slow on short text.

use smol_str::{SmolStr, format_smolstr};

use super::words::{is_evident_value, is_plain_word, join};
use crate::{ArgHasher, Details};

pub(super) const METHODS: [&str; 10] =
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];

const ID: &str = "{id}";
const MAX_SEGMENTS: usize = 16;

/// Words that usually name an action or a view where a collection's member could stand.
const ACTIONS: &[&str] = &[
    "active", "add", "all", "batch", "bulk", "check", "count", "create", "current", "delete",
    "detail", "details", "edit", "export", "featured", "health", "import", "info", "latest",
    "list", "login", "logout", "lookup", "me", "new", "popular", "query", "recent", "register",
    "remove", "search", "stats", "status", "summary", "sync", "top", "update", "upload",
];

/// Singular words that an id follows, as it follows any plural.
const OWNERS: &[&str] = &[
    "account", "customer", "invite", "key", "org", "profile", "reset", "secret", "session",
    "tenant", "token", "u", "user", "verify",
];

/// The pieces of a URL or of a request target. Recorded URLs are often relative or malformed, so a
/// strict parser would refuse the very ones that need care.
pub(super) struct Url<'a> {
    pub is_absolute: bool,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Url<'a> {
    pub fn split(text: &'a str) -> Self {
        let (start, rest) = text.split_at(position(text, b"/?"));
        let after_scheme = rest.strip_prefix("//").filter(|_| start.ends_with(':'));
        let mut rest = after_scheme.unwrap_or(text);
        let host_end = |text: &str| position(text, b"/?#");
        // A password with an unescaped `/`, `?` or `#` leaves something that is no port.
        let first = &rest[..host_end(rest)];
        let is_broken = !first.contains(['@', '['])
            && first.split_once([':']).is_some_and(|(_, port)| port.parse::<u16>().is_err());
        if let Some(at) = if is_broken { rest.rfind('@') } else { first.rfind(['@']) } {
            rest = &rest[at + 1..];
        }
        let (host, rest) = rest.split_at(host_end(rest));
        let rest = &rest[..position(rest, b"#")];
        let (path, query) = rest.split_once(['?']).unwrap_or((rest, ""));
        let path = if path.is_empty() && after_scheme.is_some() { "/" } else { path };
        Self { is_absolute: after_scheme.is_some(), host, path, query }
    }
}

/// Redacts the path of a real request. A segment stays only if it reads as a word of the route.
pub(super) fn redact_path(path: &str, mut on_id: impl FnMut(&str)) -> SmolStr {
    if is_grpc_method(path) {
        return path.into();
    }
    let mut expects_id = false;
    let segments = path.split(['/']).take(MAX_SEGMENTS).map(|segment| {
        let is_word = is_plain_word(without_extension(segment))
            && (!expects_id || segment.starts_with('_') || ACTIONS.contains(&segment));
        let stays = is_word || segment.is_empty() || is_placeholder(segment);
        expects_id = is_word && (is_plural(segment) || OWNERS.contains(&segment));
        if !stays {
            on_id(segment);
        }
        if stays { segment } else { ID }
    });
    join(&[], segments, "/")
}

/// Redacts what claims to be a route. Some services put the real path there.
pub(super) fn redact_route(route: &str) -> SmolStr {
    let url = Url::split(route);
    if url.is_absolute {
        return format_smolstr!("{}{}", url.host, redact_path(url.path, |_| {}));
    }
    let path = route.split(['?', '#']).next().unwrap_or_default();
    let segments = path.split(['/']).take(MAX_SEGMENTS);
    let keep = |segment| if is_evident_value(segment) { ID } else { segment };
    join(&[], segments.map(keep), "/")
}

/// Hashes the values, and measures the longest list: `id=1,2,3` or `id=1&id=2&id=3`.
pub(super) fn read_query(query: &str, hasher: &ArgHasher, details: &mut Details) {
    let (mut last_key, mut items) = (None, 0);
    for pair in query.split(['&']).filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once(['=']).unwrap_or(("", pair));
        details.args.push(hasher.text(value));
        // Another tracer has removed it.
        details.args.unseen |=
            ["?", "*", "redacted"].iter().any(|mark| value.eq_ignore_ascii_case(mark));
        let earlier = if last_key.replace(key) == Some(key) { items } else { 0 };
        items = earlier + 1 + commas(value);
        details.batch = details.batch.max((items > 2).then_some(items));
    }
}

/// Where the first of these ASCII characters is, or else the end.
fn position<const N: usize>(text: &str, wanted: &[u8; N]) -> usize {
    text.bytes().position(|byte| wanted.contains(&byte)).unwrap_or(text.len())
}

fn commas(text: &str) -> u64 {
    let is_comma =
        |at: &usize| matches!(text.as_bytes()[*at..], [b',', ..] | [b'%', b'2', b'C', ..]);
    (0..text.len()).filter(is_comma).count() as u64
}

fn is_plural(word: &str) -> bool {
    word.ends_with('s') && !["ss", "us", "is", "ics"].iter().any(|end| word.ends_with(end))
}

fn is_placeholder(segment: &str) -> bool {
    let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    name.or(segment.strip_prefix(':')).is_some_and(is_plain_word)
}

fn without_extension(segment: &str) -> &str {
    match segment.rsplit_once(['.']) {
        Some((stem, "css" | "html" | "ico" | "js" | "json" | "php" | "txt" | "xml")) => stem,
        _ => segment,
    }
}

/// `/package.Service/Method`
fn is_grpc_method(path: &str) -> bool {
    let is_type = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let Some((service, method)) = path.trim_start_matches('/').split_once(['/']) else {
        return false;
    };
    service.rsplit_once(['.']).is_some_and(|(package, service)| {
        package.split('.').all(is_plain_word) && is_type(service) && is_type(method)
    })
}
