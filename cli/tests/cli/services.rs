//! An output names services if it has several, and not if it has one.

use serde_json::{Value, json};

use crate::Sandbox;

/// One request to `GET /a` in each of these services, with its milliseconds, as Zipkin spans.
fn with_services(services: &[(&str, u64)]) -> Sandbox {
    let request = |(id, (service, millis)): (u32, &(&str, u64))| {
        json!({
            "traceId": id.to_string(), "id": id.to_string(), "kind": "SERVER", "name": "GET /a",
            "timestamp": 1_000, "duration": millis * 1_000,
            "localEndpoint": {"serviceName": service},
        })
    };
    let sandbox = Sandbox::new();
    sandbox.write("t.json", Value::from_iter((1..).zip(services).map(request)).to_string());
    sandbox
}

const COMMANDS: [&[&str]; 7] = [
    &["report", "t.json", "--tree"],
    &["report", "t.json", "--format=markdown"],
    &["report", "t.json", "--format=html"],
    &["flame", "t.json"],
    &["flame", "t.json", "--format=folded"],
    &["diff", "t.json", "t.json"],
    &["diff", "t.json", "t.json", "-o", "diff.svg"],
];

#[test]
fn equal_routes_of_two_services_are_told_apart_everywhere() {
    let sandbox = with_services(&[("shop", 60), ("stock", 40)]);
    let outputs = COMMANDS.map(|command| sandbox.run(command));
    for output in outputs.iter().chain([&String::from_utf8(sandbox.read("diff.svg")).unwrap()]) {
        assert!(output.contains("GET /a (shop)") && output.contains("GET /a (stock)"), "{output}");
    }
    let [report, .., diff] = &outputs;
    assert!(report.contains("40.0% hotspot in GET /a (stock)"), "{report}");
    assert!(diff.contains("GET /a (stock) (1 before, 1 after)\n    p50        40.0 ms"), "{diff}");
    assert!(diff.contains("hotspot in GET /a (stock)"), "{diff}");
}

#[test]
fn the_only_service_is_named_nowhere() {
    let sandbox = with_services(&[("shop", 60), ("shop", 40)]);
    let outputs = COMMANDS.map(|command| sandbox.run(command));
    for output in outputs.iter().chain([&String::from_utf8(sandbox.read("diff.svg")).unwrap()]) {
        assert!(output.contains("GET /a") && !output.contains("shop"), "{output}");
    }
}
