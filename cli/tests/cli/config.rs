//! What `spanscope.toml` changes, and how mistakes in it are reported.

use crate::{Sandbox, orders_request};

fn configured(toml: &str) -> Sandbox {
    let sandbox = Sandbox::with_trace(&orders_request());
    sandbox.write("spanscope.toml", toml);
    sandbox
}

fn subjects(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.json(&["trace.json"]);
    let name = |it: &serde_json::Value| {
        format!("{} {:.6}", it["rule"].as_str().unwrap(), it["subject"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn thresholds_decide_what_is_a_finding() {
    assert_eq!(subjects(&configured("")), ["n-plus-one SELECT", "hotspot render"]);
    assert_eq!(
        subjects(&configured("\u{feff}[thresholds]\r\nloop_calls = 13\r\nhotspot_share = 0.5\r\n")),
        ["hotspot SELECT"]
    );
}

#[test]
fn a_silenced_finding_leaves_the_ranking_and_shows_its_reason() {
    let silence = |subject| {
        format!(
            "[[silence]]\nrule = 'n-plus-one'\nendpoint = 'GET /orders'\n\
             subject = '{subject}'\nreason = 'At most twelve.'"
        )
    };
    let sandbox = configured(&silence("FROM customers"));
    assert_eq!(subjects(&sandbox), ["hotspot render"]);
    assert!(
        sandbox
            .run(&["report", "trace.json"])
            .contains("silenced: 60.0% n-plus-one in GET /orders: At most twelve.")
    );
    assert_eq!(sandbox.json(&["trace.json"])["silenced"][0]["reason"], "At most twelve.");
    assert_eq!(subjects(&configured(&silence("FROM others"))).len(), 2);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let mistakes = [
        ("[thresholds]\nloop_cals = 3", ":2: unknown field `loop_cals`"),
        ("[treshold]", ":1: unknown field `treshold`"),
        ("[thresholds]\nloop_share = 5", ":2: a share runs from 0 to 1"),
        ("[thresholds]\nloop_calls = 0", ":2: the count must be 2"),
        ("[[silence]]\nrule = 'hotspot'", "missing field `reason`"),
        ("[[silence]]\nrule = 'hotspot'\nreason = ' '", ":3: the reason must not be empty"),
        ("[[silence]]\nrule = 'n+1'\nreason = 'x'", ":2: unknown variant `n+1`"),
    ];
    for (toml, expected) in mistakes {
        let message = configured(toml).error(&["report", "trace.json"]);
        assert!(
            message.starts_with("spanscope: spanscope.toml:") && message.contains(expected),
            "{message}"
        );
    }
    assert!(
        configured("")
            .error(&["report", "trace.json", "--config", "absent.toml"])
            .contains("absent.toml")
    );
}

#[test]
fn every_rule_has_a_page() {
    let message = configured("[[silence]]\nrule = '?'").error(&["report", "trace.json"]);
    let rules: Vec<&str> = message.split('`').skip(3).step_by(2).collect();
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["explain"]).lines().count(), rules.len());
    rules.iter().for_each(|rule| {
        assert!(sandbox.run(&["explain", rule]).starts_with(&format!("# {rule}\n")))
    });
    assert_eq!(sandbox.output(&["explain", "nothing"]).status.code(), Some(2));
}
