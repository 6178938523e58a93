//! Plants marked values in statements, paths, keys and names, and looks for the mark everywhere.

use fastrand::Rng;
use serde_json::{Value, json};
use tracing::info_span;
use tracing_subscriber::layer::SubscriberExt;

use crate::Sandbox;
use crate::secrets::{assert_lacks, assert_no_output_has};
use crate::traces::otlp;

/// Every value starts with this. The rest is drawn at run time, so no value is in the executable.
const MARK: &str = "zovi";
const ROUNDS: usize = 6;
const KEPT: &[&str] = &["/password-reset/{id}"];

const SQL_SYSTEMS: &[&str] = &[
    "postgresql",
    "mysql",
    "mariadb",
    "sqlite",
    "mssql",
    "oracle",
    "clickhouse",
    "cassandra",
    "bigquery",
    "spanner",
    "snowflake",
    "trino",
    "",
];

// In these patterns `§` is a value that is spelt like a word. `¶` is text that may hold quotes,
// which nobody has escaped.
const ANY_SQL: &[&str] = &[
    "SELECT a FROM t WHERE b = '§' AND c IN ('§', 'it''s §') /* § */ -- §",
    "SELECT a FROM t WHERE b = '¶' AND c LIKE '%¶%' AND d = '¶'",
    "INSERT INTO t (a, b, c) VALUES ('¶', '¶', '¶')",
    "UPDATE t SET a = '§\\' WHERE b = '§' AND c = '§",
    "SELECT a /* §*/§ */ FROM t WHERE b = §@§.test",
    "CREATE USER § IDENTIFIED BY § REPLACE §",
];
const STATEMENTS: &[(&str, &str)] = &[
    ("postgresql", "SELECT $$§$$, $a$§'§$a$, E'\\'§', U&'§' /* /* § */ § */"),
    ("postgresql", "COPY t FROM STDIN;\n§\t§"),
    ("postgresql", "SET ROLE §"),
    ("mysql", "SELECT a FROM t WHERE \"§\" = ? AND b = \"§ \"§\" §\" # §"),
    ("mariadb", "INSERT INTO t SET a = \"§\", b = _utf8'\\'§'"),
    ("sqlite", "SELECT [it's], ['§'] FROM t WHERE a = '§' AND b = \"§\""),
    ("sqlite", "PRAGMA key = §"),
    ("mssql", "SET NOCOUNT ON; SELECT [it's] FROM #t WHERE a = N'§'"),
    ("oracle", "SELECT q'[it's §]', nq'{§}' FROM t"),
    ("clickhouse", "INSERT INTO t FORMAT CSV §,§"),
    ("clickhouse", "INSERT INTO t FORMAT JSONEachRow {\"§\": \"§\"}"),
    ("cassandra", "UPDATE t SET a = {'§': $$§$$} // §"),
    ("bigquery", "SELECT '''it's §''', \"\"\"§\"§\"\"\" # §"),
    ("snowflake", "SELECT 'a\\'§', $$§$$ // §"),
    ("neo4j", "MERGE (u:User {a: \"§\", b: '¶', c: '¶'}) // §"),
    ("influxdb", "SELECT v FROM m WHERE a =~ /§/"),
    ("mongodb", "{\"find\": \"users\", \"filter\": {\"§\": \"¶\"}}"),
    ("mongodb", "update [{§: {name: §}}]"),
    ("elasticsearch", "DELETE /users/_doc/§"),
    ("redis", "GET user:42:§"),
    ("redis", "HSET §:cart § ¶"),
    ("redis", "AUTH §:§"),
    ("memcached", "set § ¶"),
    ("", "GET §:§:§"),
    ("", "delete session:§"),
    ("", "§ §"),
];
const PATHS: &[&str] = &[
    "/~§",
    "/§",
    "/§/§-§",
    "/search/§-§",
    "/password-reset/§",
    "/hello/§.html?§=§#§",
    "/users/§/orders/7",
    "/§/7",
    "/_§/:§",
];
const NAMES: &[&str] = &[
    "GET /§",
    "GET /users/§",
    "send mail to §",
    "§ checkout",
    "job:§",
    "run/§",
    "notify (§)",
    "import [§]",
    "load '§'",
    "sync §.§",
    "GET §:cart",
    "GET http://§:§@api/§?§",
];

type Tags = Vec<(&'static str, String)>;

fn word(random: &mut Rng) -> String {
    let mut letter = |letters: &str| random.choice(letters.chars().collect::<Vec<_>>()).unwrap();
    let rest = [letter("bdklmnrt"), letter("aeiou"), letter("bdklmnrt"), letter("aeiou")];
    MARK.chars().chain(rest).collect()
}

/// What a `¶` in a pattern may become.
const TEXTS: [&str; 10] =
    ["§", "§ §", "O'§", "§'s §", "§'", "§' §", "'§", "§ '§' §", "§@§.test", "(§)"];

fn fill(pattern: &str, random: &mut Rng) -> String {
    let expand = |character| match character {
        '§' => word(random),
        '¶' => fill(random.choice(TEXTS).unwrap(), random),
        other => other.into(),
    };
    pattern.chars().map(expand).collect()
}

/// The name and the tags of each span.
fn planted_spans() -> Vec<(String, Tags)> {
    let mut patterns: Vec<(&str, Tags)> = Vec::new();
    let common = SQL_SYSTEMS.iter().flat_map(|system| ANY_SQL.iter().map(|text| (*system, *text)));
    for (system, text) in common.chain(STATEMENTS.iter().copied()) {
        patterns.push(("query", vec![("db.system", system.into()), ("db.statement", text.into())]));
    }
    for path in PATHS {
        let request = |kind: &str, field, text| {
            vec![("otel.kind", kind.into()), ("http.method", "GET".into()), (field, text)]
        };
        patterns.push(("GET", request("client", "http.url", format!("http://§:§@api{path}"))));
        patterns.push(("GET", request("server", "http.target", path.to_string())));
    }
    let real_route = [("http.method", "GET".into()), ("http.route", "/users/§".into())];
    patterns.push(("GET", real_route.into()));
    patterns.extend(NAMES.iter().map(|name| (*name, Vec::new())));

    let mut random = Rng::with_seed(1);
    let plant = |(name, tags): &(&str, Tags)| {
        let tags = tags.iter().map(|(key, text)| (*key, fill(text, &mut random))).collect();
        (fill(name, &mut random), tags)
    };
    patterns.iter().cycle().take(ROUNDS * patterns.len()).map(plant).collect()
}

/// A span of 10 ms that is a trace of its own.
pub fn otlp_span(id: u64, name: &str, tags: &[(&str, String)]) -> Value {
    let attribute =
        |(key, text): &(&str, String)| json!({"key": key, "value": {"stringValue": text}});
    let start = 1_700_000_000_000_000_000 + id * 20_000_000;
    json!({
        "traceId": format!("{id:032x}"),
        "spanId": format!("{id:016x}"),
        "name": name,
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + 10_000_000,
        "attributes": tags.iter().map(attribute).collect::<Vec<_>>(),
    })
}

fn otlp_spans() -> Vec<Value> {
    (1..).zip(planted_spans()).map(|(id, (name, tags))| otlp_span(id, &name, &tags)).collect()
}

/// Records what `program` does as `run.spanscope`.
pub fn record(program: impl FnOnce()) -> Sandbox {
    let sandbox = Sandbox::new();
    let (layer, profiler) = spanscope::builder().output(sandbox.path("run.spanscope")).build();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), program);
    profiler.finish();
    sandbox
}

#[test]
fn no_planted_value_is_in_a_native_capture_or_its_outputs() {
    let sandbox = record(|| {
        for (name, tags) in planted_spans() {
            let tag = |key| tags.iter().find(|(given, _)| *given == key).map(|(_, text)| &**text);
            let span = info_span!(
                "planted",
                otel.name = name,
                otel.kind = tag("otel.kind"),
                db.system = tag("db.system"),
                db.statement = tag("db.statement"),
                http.method = tag("http.method"),
                http.url = tag("http.url"),
                http.target = tag("http.target"),
                http.route = tag("http.route"),
            );
            // A flamegraph leaves out what takes no time.
            span.in_scope(|| std::thread::sleep(std::time::Duration::from_micros(200)));
        }
    });
    assert_lacks(MARK, &sandbox.read("run.spanscope"));
    assert_no_output_has(MARK, KEPT, &sandbox, "run.spanscope");
}

#[test]
fn no_planted_value_of_an_imported_trace_is_in_any_output() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.json", otlp(&otlp_spans()).to_string());
    assert_no_output_has(MARK, KEPT, &sandbox, "trace.json");
}

#[cfg(unix)]
#[test]
fn no_planted_value_is_in_a_received_capture_or_its_outputs() {
    let mut listener = crate::listen::Listener::start();
    for spans in otlp_spans().chunks(100) {
        let answer = listener.post(crate::listen::JSON, otlp(spans).to_string().as_bytes());
        assert!(answer.starts_with("200"), "{answer}");
    }
    assert_lacks(MARK, listener.stop(rustix::process::Signal::INT).as_bytes());
    let capture = listener.folder() + "/otlp.spanscope";
    assert_lacks(MARK, &std::fs::read(&capture).unwrap());
    assert_no_output_has(MARK, KEPT, &listener.sandbox, &capture);
}
