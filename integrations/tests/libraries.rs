//! Each example against its real library and a real server. Run through `scripts/with-servers`.

use std::process::Command;

use spanscope_analyzer::report::{Finding, Group, NodeKind, Rule};
use spanscope_fixtures::{Recording, SourceLine};

const SECRET: &str = "hunter2swordfish";

fn example(name: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example"));
    command.arg(name);
    command
}

fn record(name: &str) -> Recording {
    let run = Recording::of(&mut example(name));
    assert!(!run.capture_text().contains(SECRET), "{name} stores the secret");
    run
}

#[track_caller]
fn the_loop<'a>(run: &'a Recording, subject: &str, calls: f64) -> &'a Finding {
    let loops: Vec<_> = run.report.findings.iter().filter(|it| it.rule == Rule::NPlusOne).collect();
    assert!(
        matches!(loops[..], [it] if it.subject.contains(subject) && it.calls_per_request == calls),
        "{:#?}",
        run.report.findings
    );
    loops[0]
}

/// The calls directly below the root of this name, each with its count.
fn calls_in<'a>(run: &'a Recording, root: &str) -> Vec<(&'a str, u64)> {
    let below = run
        .report
        .tree
        .iter()
        .skip_while(|it| &*it.name != root)
        .skip(1)
        .take_while(|it| it.depth > 0);
    below
        .filter(|it| it.depth == 1 && it.kind == NodeKind::Call)
        .map(|it| (&*it.name, it.count))
        .collect()
}

/// Twelve calls in each of three requests are 36 records, and a loop.
#[track_caller]
fn check(name: &str, subject: &str, rows: Option<f64>, reveals_errors: bool) -> Recording {
    let run = record(name);
    let finding = the_loop(&run, subject, 12.0);
    assert_eq!(calls_in(&run, "list_pets"), [(finding.subject.as_str(), 36)]);
    let frame = |name: &str| {
        run.report.frames.iter().find(|it| &*it.name == name && it.group == Group::Jobs).unwrap()
    };
    let (calls, request) = (frame(&finding.subject), frame("list_pets"));
    assert!(
        calls.latency.p50_ms > 0.0 && calls.latency.mean_ms * 12.0 <= request.latency.mean_ms,
        "{calls:?}"
    );
    assert_eq!(calls.mean_rows, rows);
    let [(failing, 1)] = calls_in(&run, "failing")[..] else { panic!("{:#?}", run.report.tree) };
    assert_eq!(frame(failing).errors, u64::from(reveals_errors));
    run
}

#[test]
fn sqlx() {
    check("sqlx", "SELECT ?::bigint AS pet", Some(1.0), false);
}

#[test]
fn sea_orm() {
    check("sea-orm", "SELECT ?::bigint AS pet", Some(1.0), true);
}

#[test]
fn diesel() {
    check("diesel", "SELECT ? AS pet", None, true);
}

#[test]
fn diesel_async() {
    check("diesel-async", "SELECT ?::bigint AS pet", None, true);
}

#[test]
fn rusqlite() {
    check("rusqlite", "SELECT ? AS pet", Some(1.0), false);
}

#[test]
fn tokio_postgres() {
    let run = check("tokio-postgres", "SELECT ?::bigint AS pet", Some(1.0), true);
    assert_eq!([run.frame("BEGIN").count, run.frame("ROLLBACK").count], [1, 1]);
}

#[test]
fn redis() {
    let run = check("redis", "GET pet:*", Some(1.0), true);
    assert_eq!(run.frame("GET pet:*").mean_bytes, Some(SECRET.len() as f64));
    assert_eq!(calls_in(&run, "fill"), [("SET pet:*", 1)]);
}

#[test]
fn reqwest_tracing() {
    check("reqwest-tracing", "/pets/{id}", None, true);
}

#[test]
fn tonic() {
    let run = check("tonic", "grpc.health.v1.Health/Check", None, true);
    let served = run.report.endpoints.iter().find(|it| it.group == Group::Requests).unwrap();
    assert_eq!(
        (&*served.name, served.count, served.errors),
        // NOT_FOUND is an error for the client alone.
        ("grpc.health.v1.Health/Check", 37, 0)
    );
}

#[test]
fn a_call_that_is_marked_by_hand() {
    assert_eq!(
        check("by-hand", "search pets", Some(1.0), true).frame("search pets").mean_bytes,
        Some(7.0)
    );
}

#[test]
fn a_service_without_spans_gets_its_loop_with_route_function_and_line() {
    let source = include_str!("../src/bin/example/servers.rs");
    let line = source.lines().position(|line| line.contains("sum += ")).unwrap() + 1;
    let servers = [
        ("trace-layer", "{id}", 1),
        ("server-layer", "{owner}", 1),
        ("home-made", "{id}", 0),
        ("actix", "{owner}", 1),
    ];
    for (name, parameter, errors) in servers {
        let run = record(name);
        // The owner is looked up with the same statement, which no span tells apart.
        let finding = the_loop(&run, "SELECT ?::bigint AS pet", 13.0);
        assert_eq!(*finding.endpoint, format!("GET /owners/{parameter}"), "{name}");
        assert_eq!(
            (run.frame(&finding.endpoint).count, run.frame(&finding.endpoint).errors),
            (4, errors),
            "{name}"
        );
        let location = finding.location.as_ref().expect(name);
        assert_eq!(
            (&*location.span, location.to_string()),
            ("example::servers::load_pets", format!("src/bin/example/servers.rs:{line}"))
        );
    }
}

#[test]
fn one_line_or_attribute_shows_where_a_program_awaits() {
    let source = include_str!("../src/bin/example/servers.rs");
    let line = SourceLine::find("src/bin/example/servers.rs", source, "sum += ");
    for name in ["server-layer", "actix"] {
        assert!(!record(name).awaits_at(line).is_empty(), "{name}");
    }
    let (run, source) = (record("attribute"), include_str!("../src/bin/example/attribute.rs"));
    for comment in ["awaited in a trait", "awaited in a function"] {
        let line = SourceLine::find("src/bin/example/attribute.rs", source, comment);
        assert_eq!(run.awaits_at(line).len(), 1, "{comment}");
    }
}

#[test]
fn one_attribute_gives_every_function_a_span_with_its_own_line() {
    let run = record("attribute");
    let mut tree: Vec<_> = run.report.tree.iter().map(|it| (it.depth, &*it.name)).collect();
    tree.sort_unstable();
    assert_eq!(
        tree,
        [
            (0, "Owners::load"),
            (0, "Owners::save"),
            (0, "parse"),
            (1, "Pets::load"),
            (1, "named_by_hand"),
            (2, "count")
        ]
    );
    let source: Vec<_> = include_str!("../src/bin/example/attribute.rs").lines().collect();
    let locations = run
        .full_report
        .findings
        .iter()
        .filter_map(|it| it.location.as_ref())
        .filter(|it| it.span.contains("::"));
    let lines: Vec<_> = locations.map(|it| source[it.line.unwrap() as usize - 1].trim()).collect();
    assert!(!lines.is_empty() && lines.iter().all(|line| line.contains("async fn")), "{lines:?}");
}

#[test]
fn each_recipe_leaves_the_logs_as_they_were() {
    // Bunyan's lines have a time, a process id, a duration and a line of code, in any order.
    let steady = |logs: &str| -> Vec<String> {
        let is_steady = |part: &&str| {
            !["\"time\"", "\"pid\"", "\"elapsed_"].iter().any(|key| part.starts_with(key))
        };
        let parts = |line: &str| {
            Vec::from_iter(
                line.split([',', '{', '}'])
                    .filter(is_steady)
                    .map(str::to_owned)
                    .collect::<std::collections::BTreeSet<_>>(),
            )
        };
        logs.lines().map(|line| parts(line).join(",")).collect()
    };
    for shape in ["global-filter", "fmt-builder", "per-layer", "reloadable"] {
        let name = format!("subscriber-{shape}");
        let before =
            String::from_utf8(example(&name).arg("before").output().unwrap().stdout).unwrap();
        let run = record(&name);
        assert_eq!(
            (before.matches("served").count(), steady(run.stdout())),
            (4, steady(&before)),
            "{shape}"
        );
        assert_eq!(calls_in(&run, "request"), [("SELECT ? AS pet", 4)], "{shape}");
    }
}
