//! `report` as text and as JSON, and its options.

use std::process::Stdio;

use serde_json::json;

use crate::{Sandbox, orders_request, span};

#[test]
fn the_text_report_reads_as_it_should() {
    let text = Sandbox::with_trace(&orders_request()).run(&["report", "trace.json", "--tree"]);
    assert_eq!(text, include_str!("orders-report.txt"), "{text}");
}

#[test]
fn the_json_report_has_the_promised_fields() {
    let report = Sandbox::with_trace(&orders_request()).json(&["trace.json"]);
    let statement = "SELECT name FROM customers WHERE id = ?";
    let promised = json!({
        "": {"schema": 1},
        "/input": {
            "spans": 15, "requests": 1, "dropped_spans": 0, "complete": true, "warnings": [],
        },
        "/endpoints/0": {
            "name": "GET /orders", "count": 1, "share": 1.0,
            "mean_ms": 100.0, "p50_ms": 100.0, "p99_ms": 100.0,
        },
        "/findings/0": {
            "rule": "n-plus-one", "endpoint": "GET /orders", "subject": statement, "share": 0.6,
            "calls_per_request": 12.0, "saving_ms": 55.0, "confidence": "high",
        },
        "/findings/1": {"rule": "hotspot", "subject": "render", "saving_ms": null},
        "/statements/0": {
            "text": statement, "count": 12, "share": 0.6,
            "mean_ms": 5.0, "p50_ms": 5.0, "p99_ms": 5.0,
        },
        "/frames/0": {
            "name": "GET /orders", "count": 1, "share": 1.0, "self_share": 0.1, "mean_ms": 100.0,
        },
    });
    for (place, fields) in promised.as_object().unwrap() {
        for (key, value) in fields.as_object().unwrap() {
            assert_eq!(report.pointer(&format!("{place}/{key}")), Some(value), "{place}/{key}");
        }
    }
}

#[test]
fn long_names_stay_within_eighty_columns_and_escapes_stay_text() {
    let long = format!("SELECT {} FROM t WHERE id = 1", vec!["a_column"; 200].join(", "));
    let spans = [
        span(1, 0, &"漢字".repeat(30), (0, 100_000), &[]),
        span(2, 1, "query", (0, 50_000), &[("db.statement", &long)]),
        span(3, 1, "\x1b[2Jclear\x07", (50_000, 100_000), &[]),
    ];
    let text = Sandbox::with_trace(&spans).run(&["report", "trace.json", "--tree"]);
    assert!(text.lines().all(|line| textwrap::core::display_width(line) <= 80), "{text}");
    assert!(text.contains("\\u{1b}[2Jclear\\u{7}") && text.contains("WHERE id = ?"), "{text}");
}

#[test]
fn no_color_turns_colours_off() {
    let sandbox = Sandbox::with_trace(&orders_request());
    let has_colour = |no_color| {
        let mut command = sandbox.command(&["report", "trace.json"]);
        command
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert_eq!([has_colour(""), has_colour("1")], [true, false]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::with_trace(&orders_request());
    for command in ["report", "flame"] {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let output = sandbox
            .command(&[command, "trace.json"])
            .stdout(closed)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[test]
fn options_select_and_limit() {
    let spans: Vec<_> = (0..9)
        .map(|at| {
            span(
                at + 1,
                0,
                ["a", "b", "c"][at as usize % 3],
                (u64::from(at) * 1_000, u64::from(at) * 1_000 + 5),
                &[],
            )
        })
        .collect();
    let sandbox = Sandbox::with_trace(&spans);
    let requests = |args: &[&str]| {
        sandbox.json(&[&["trace.json"], args].concat())["input"]["requests"].clone()
    };
    assert_eq!(requests(&["--from", "2s", "--to", "6.5"]), 5);
    assert_eq!(requests(&["--endpoint", "b"]), 3);
    assert!(sandbox.run(&["report", "trace.json", "--top", "1"]).contains("… and 2 more"));
    assert!(sandbox.error(&["report", "trace.json", "--endpoint", "z"]).contains("a, b, c"));
    assert!(
        sandbox.error(&["report", "trace.json", "--from", "2s", "--to", "1s"]).contains("--from")
    );
}

#[test]
fn findings_can_be_ranked_by_saving() {
    let mut spans = orders_request();
    spans.push(span(99, 0, "slow", (0, 900), &[("span.kind", "server")]));
    let first = |sort| {
        Sandbox::with_trace(&spans).json(&["trace.json", "--sort", sort])["findings"][0]["rule"]
            .clone()
    };
    assert_eq!([first("share"), first("saving")], ["hotspot", "n-plus-one"]);
}
