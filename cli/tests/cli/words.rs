//! Redaction keeps the fixed words of routes, keys and names, even if they are not common words.

use std::collections::BTreeSet;

use serde_json::Value;
use tracing::info_span;

use crate::Sandbox;
use crate::planted::{otlp_span, record};
use crate::traces::otlp;

type Span = (String, Vec<(&'static str, String)>);

fn call(path: &str) -> Span {
    ("GET".into(), vec![("http.method", "GET".into()), ("http.url", format!("http://api{path}"))])
}

fn command(key: &str) -> Span {
    ("GET".into(), vec![("db.system", "redis".into()), ("db.statement", format!("GET {key}"))])
}

fn request(field: &'static str, text: &str, status: &str) -> Span {
    let tags = [("otel.kind", "server"), ("http.method", "GET"), ("http.status_code", status)];
    let tags = tags.into_iter().chain([(field, text)]).map(|(key, text)| (key, text.into()));
    (format!("GET {text}"), tags.collect())
}

/// Different words of plain spelling, of which none is in the executable.
fn person(number: u8) -> String {
    format!("zo{}ilu", char::from(b'a' + number))
}

fn names(report: &Value) -> BTreeSet<&str> {
    let frames = report["frames"].as_array().unwrap().iter();
    frames.filter_map(|it| it["name"].as_str()).filter(|name| !name.starts_with('(')).collect()
}

#[track_caller]
fn check(spans: impl IntoIterator<Item = Span>, expected: &[&str]) {
    let spans = (1..).zip(spans).map(|(id, (name, tags))| otlp_span(id, &name, &tags));
    let sandbox = Sandbox::new();
    sandbox.write("trace.json", otlp(&Vec::from_iter(spans)).to_string());
    assert_eq!(names(&sandbox.json(&["trace.json", "--all"])), expected.iter().copied().collect());
}

#[test]
fn a_recorded_program_keeps_the_words_of_its_own_text() {
    let sandbox = record(|| {
        for (id, user) in (0..3).map(|id| (id, person(id))) {
            let url = format!("http://api/{user}/marimbas/{id}/varnish");
            info_span!("call", http.method = "GET", http.url = url).in_scope(|| {});
            let text = format!("GET oboe:{id}:{user}");
            info_span!("cache", db.system = "redis", db.statement = text).in_scope(|| {});
            info_span!("job", otel.name = format!("restring lute for {user}")).in_scope(|| {});
        }
    });
    let expected = ["GET api/{id}/marimbas/{id}/varnish", "GET oboe:*:*", "restring lute for ?"];
    assert_eq!(names(&sandbox.json(&["run.spanscope", "--all"])), expected.into());
}

#[test]
fn a_word_beside_many_ids_is_fixed() {
    let spans = (0..6).flat_map(|id| {
        [
            call(&format!("/oboes/{id}/varnish")),
            call(&format!("/lute?id={id}")),
            command(&format!("reed:{}", person(id))),
        ]
    });
    check(spans, &["GET api/oboes/{id}/varnish", "GET api/lute", "GET reed:*"]);
}

#[test]
fn a_word_that_the_spans_give_as_structure_is_fixed() {
    let job = ("play oboe".into(), vec![("messaging.destination.name", "oboe".into())]);
    let spans = [call("/varnish"), request("http.route", "/varnish/{id}", "200"), job];
    check(spans, &["GET api/varnish", "GET /varnish/{id}", "play oboe"]);
}

#[test]
fn a_value_is_not_fixed_by_recurring() {
    // First names recur beside many ids, and one user's path recurs on every page.
    let keys = (0..100).map(|id| command(&format!("user:{id}:{}", person(id % 10))));
    let pages = (0..10).map(|page| call(&format!("/{}?page={page}", person(0))));
    let sandbox = Sandbox::new();
    let spans = (1..).zip(keys.chain(pages)).map(|(id, (name, tags))| otlp_span(id, &name, &tags));
    sandbox.write("trace.json", otlp(&Vec::from_iter(spans)).to_string());
    crate::secrets::assert_no_output_has("ilu", &["user:*:"], &sandbox, "trace.json");
}

#[test]
fn a_few_unknown_words_stay_apart_and_many_are_one_value() {
    let few = ["/oboe", "/lute", "/oboe"].map(call);
    let many = (0..9).map(|user| command(&format!("{}:cart", person(user))));
    check(few.into_iter().chain(many), &["GET api/{word1}", "GET api/{word2}", "GET *:cart"]);
}

#[test]
fn a_request_that_matched_no_route_has_no_path() {
    let paths = ["/nothing/carol", "/~dave", "/users/7"];
    check(
        paths.map(|path| request("http.target", path, "404")),
        &["GET (no route)", "GET /users/{id}"],
    );
}
