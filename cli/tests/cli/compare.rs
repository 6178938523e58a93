//! `diff` and `check`.

use serde_json::{Value, json};

use crate::{Sandbox, orders_request, span};

/// A sandbox in which `slow.json` has a loop, and `quick.json` one statement in its place.
fn with_two_runs() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut quick = orders_request();
    quick.truncate(1);
    quick[0]["duration"] = json!(45_000);
    let batch = [("db.statement", "SELECT name FROM customers WHERE id IN (1, 2)")];
    quick.extend([
        span(2, 1, "load", (0, 5), &[]),
        span(4, 2, "query", (0, 5), &batch),
        span(3, 1, "render", (5, 35), &[]),
    ]);
    for (name, spans) in [("slow.json", orders_request()), ("quick.json", quick)] {
        sandbox.write(name, json!({"spans": spans}).to_string());
    }
    sandbox
}

/// Runs `spanscope check`, and gives its exit status and its output.
fn check(sandbox: &Sandbox, args: &[&str]) -> (i32, String) {
    let output = sandbox.output(&[&["check"], args].concat());
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_diff_names_the_frames_and_the_fixed_finding() {
    let sandbox = with_two_runs();

    let text = sandbox.run(&["diff", "slow.json", "quick.json"]);
    assert_eq!(text, include_str!("orders-diff.txt"), "{text}");
    let diff: Value =
        serde_json::from_str(&sandbox.run(&["diff", "quick.json", "slow.json", "--format=json"]))
            .unwrap();
    assert_eq!(
        diff["endpoints"][0]["p50_ms"],
        json!({"before": 45.0, "after": 100.0, "direction": "up"})
    );
    assert_eq!(diff["findings"]["new"][0]["rule"], "n-plus-one");
}

#[test]
fn a_differential_flamegraph_is_red_only_where_time_was_added() {
    let sandbox = with_two_runs();
    sandbox.run(&["diff", "quick.json", "slow.json", "-o", "change.svg"]);
    let frames = crate::flame::frames(str::from_utf8(&sandbox.read("change.svg")).unwrap());
    let red = frames
        .iter()
        .filter(|(_, colour)| colour.starts_with("rgb(255") && !colour.ends_with("255)"));
    assert!(
        matches!(Vec::from_iter(red)[..], [(title, _)] if title.contains("id = ?")),
        "{frames:?}"
    );
}

#[test]
fn a_saved_report_is_a_baseline_however_it_was_cut_or_saved() {
    let sandbox = with_two_runs();
    let saved = sandbox.json(&["quick.json", "--top=1"]);
    sandbox.write("main.json", format!("\u{feff}{saved:#}").replace('\n', "\r\n"));
    assert_eq!(check(&sandbox, &["quick.json", "--baseline", "main.json"]).0, 0);
    assert_eq!(check(&sandbox, &["quick.json", "--baseline", "slow.json"]).0, 0);
    let failed = check(&sandbox, &["slow.json", "--baseline", "main.json"]);
    assert_eq!(failed, check(&sandbox, &["slow.json", "--baseline", "quick.json"]));
    assert!(
        failed.0 == 1
            && failed.1.contains("new n-plus-one")
            && failed.1.contains("src/orders.rs:42"),
        "{}",
        failed.1
    );

    sandbox.write("main.json", r#"{"baseline": {"version": 99}}"#);
    assert!(
        sandbox.error(&["check", "slow.json", "--baseline", "main.json"]).contains("version 99")
    );
}

#[test]
fn a_baseline_of_version_1_still_opens() {
    let sandbox = with_two_runs();
    sandbox.write("main.json", include_str!("baseline-1.json"));
    assert_eq!(
        sandbox.run(&["diff", "main.json", "quick.json"]),
        sandbox.run(&["diff", "slow.json", "quick.json"])
    );
}

#[test]
fn each_budget_fails_just_above_its_limit() {
    let sandbox = with_two_runs();
    let cases = [
        ("p99_ms = 100\ncalls_per_request = 12\nforbid = ['fan-out']", "Passed"),
        ("p99_ms = 99.5", "p99 of GET /orders is 100 ms, over its budget of 99.5 ms"),
        ("endpoint = 'GET /orders'\ncalls_per_request = 11", "is 12, over its budget of 11"),
        ("forbid = ['n-plus-one']", "forbidden n-plus-one in GET /orders"),
        ("forbid = ['n-plus-one']\n[[silence]]\nrule = 'n-plus-one'\nreason = 'known'", "Passed"),
        ("", "sets no limit"),
        ("endpoint = '/orders'", "matches no endpoint; the largest are: GET /orders"),
    ];
    sandbox.run(&["report", "slow.json", "--format=json", "-o", "saved.json"]);
    for (budget, expected) in cases {
        sandbox.write("spanscope.toml", format!("[[budget]]\n{budget}"));
        let (status, text) = check(&sandbox, &["slow.json"]);
        assert!(
            text.contains(expected) && status == i32::from(expected != "Passed"),
            "{budget}: {text}"
        );
        assert_eq!(check(&sandbox, &["saved.json"]), (status, text));
    }
}

#[test]
fn a_check_that_would_prove_nothing_does_not_pass() {
    let sandbox = with_two_runs();
    sandbox.write("none.json", r#"{"spans": []}"#);
    assert!(sandbox.error(&["check", "slow.json"]).contains("nothing to check against"));
    for [run, baseline] in [["none.json", "slow.json"], ["slow.json", "none.json"]] {
        assert_eq!(check(&sandbox, &[run, "--baseline", baseline]).0, 1);
    }
}
