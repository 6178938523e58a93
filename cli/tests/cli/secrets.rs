//! Users' values must reach neither a capture nor any output.

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Executor, SqliteConnection};
use tracing::{Instrument, info_span, instrument};
use tracing_subscriber::layer::SubscriberExt;

use crate::{Sandbox, span};

const SECRET: &str = "hunter2swordfish";
const KEPT: &[&str] = &["granted", "/tokens/{id}"];

#[instrument(skip(database), fields(shown = %password, debugged = ?password))]
async fn log_in(database: &mut SqliteConnection, password: &str) {
    let text = format!("SELECT 1 AS granted WHERE '{password}' <> \"{password}\" -- {password}");
    database.execute(sqlx::AssertSqlSafe(text)).await.unwrap();
    let url =
        format!("https://ann:{password}@auth.test/tokens/{password}?key={password}#{password}");
    info_span!("call", otel.kind = "client", http.request.method = "GET", url.full = url)
        .in_scope(|| {});
    info_span!(
        "cache",
        db.system = "redis",
        db.statement = format!("SET session:{password} {password}")
    )
    .in_scope(|| {});
    tracing::error!(password, "refused {password}");
}

/// Each output must show all of `kept`, or it could pass by being empty.
pub fn assert_no_output_has(secret: &str, kept: &[&str], sandbox: &Sandbox, input: &str) {
    let commands: [&[&str]; 6] = [
        &["report", input, "--all", "--format", "html"],
        &["report", input, "--all", "--format", "markdown"],
        &["report", input, "--tree", "--all"],
        &["report", input, "--tree", "--all", "--format", "json"],
        &["flame", input],
        &["flame", input, "--format", "folded"],
    ];
    for command in commands {
        let output = sandbox.run(command);
        assert!(kept.iter().all(|text| output.contains(text)), "{command:?}: {output}");
        assert_lacks(secret, output.as_bytes());
    }
}

/// A capture holds its text as it is, uncompressed, so it can be searched like an output.
pub fn assert_lacks(secret: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    let around = |(at, _): (usize, _)| {
        &text[text.floor_char_boundary(at.saturating_sub(70))..text.floor_char_boundary(at + 30)]
    };
    let leaks: Vec<_> = text.match_indices(secret).take(10).map(around).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

/// SQLite runs statements on a thread of its own, so this test needs a global subscriber. No other
/// test in this binary may install one.
#[test]
fn a_secret_is_in_neither_the_capture_nor_any_output() {
    let sandbox = Sandbox::new();
    let (layer, profiler) = spanscope::builder().output(sandbox.path("run.spanscope")).build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut database = SqliteConnectOptions::new().connect().await.unwrap();
        let request =
            info_span!("request", method = "POST", uri = format!("/login?password={SECRET}"));
        log_in(&mut database, SECRET).instrument(request).await;
    });
    profiler.finish();
    assert_lacks(SECRET, &sandbox.read("run.spanscope"));
    assert_no_output_has(SECRET, KEPT, &sandbox, "run.spanscope");
}

#[test]
fn a_secret_in_an_imported_trace_is_in_no_output() {
    let (statement, url) = (
        format!("SELECT '{SECRET}' AS granted"),
        format!("http://auth/tokens/{SECRET}?k={SECRET}"),
    );
    let sandbox = Sandbox::with_trace(&[
        span(1, 0, "job", (0, 20), &[("password", SECRET)]),
        span(2, 1, "query", (0, 10), &[("db.statement", &statement)]),
        span(3, 1, "call", (10, 20), &[("http.method", "GET"), ("http.url", &url)]),
    ]);
    assert_no_output_has(SECRET, KEPT, &sandbox, "trace.json");
}
