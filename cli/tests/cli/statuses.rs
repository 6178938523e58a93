//! Which spans count as errors, by OpenTelemetry's conventions.

use tracing::field::Empty;
use tracing::info_span;

use crate::Sandbox;
use crate::planted::{otlp_span, record};
use crate::traces::otlp;

type Fields = &'static [(&'static str, &'static str)];

/// A span's kind and fields, and whether it failed.
const CASES: &[(&str, Fields, bool)] = &[
    ("server", &[("http.status_code", "404")], false),
    ("client", &[("http.status_code", "404")], true),
    ("server", &[("http.status_code", "503 Service Unavailable")], true),
    ("client", &[("http.status_code", "304")], false),
    ("server", &[("exception.message", "not found"), ("otel.status_code", "OK")], false),
    ("client", &[("otel.status_code", "OK"), ("http.status_code", "404")], false),
    ("server", &[("http.status_code", "404"), ("otel.status_code", "ERROR")], true),
    ("server", &[("http.status_code", "500"), ("otel.status_code", "OK")], true),
    ("server", &[("otel.status_code", "OK"), ("http.status_code", "500")], true),
    ("server", &[("rpc.grpc.status_code", "5")], false),
    ("client", &[("rpc.grpc.status_code", "5")], true),
    ("client", &[("rpc.grpc.status_code", "0")], false),
    ("server", &[("rpc.grpc.status_code", "14")], true),
    ("server", &[("rpc.status_code", "NotFound")], false),
    ("server", &[("rpc.status_code", "INTERNAL")], true),
];

fn errors(sandbox: &Sandbox, input: &str) -> u64 {
    let report = sandbox.json(&[input, "--all"]);
    let frames = report["frames"].as_array().unwrap().iter();
    frames.filter(|it| it["name"] == "work").map(|it| it["errors"].as_u64().unwrap()).sum()
}

#[test]
fn an_imported_span_fails_by_its_kind_and_status() {
    for (kind, fields, failed) in CASES {
        let tags = fields.iter().copied().chain([("otel.kind", *kind)]);
        let tags: Vec<_> = tags.map(|(key, text)| (key, text.to_owned())).collect();
        let sandbox = Sandbox::new();
        sandbox.write("trace.json", otlp(&[otlp_span(1, "work", &tags)]).to_string());
        assert_eq!(errors(&sandbox, "trace.json"), u64::from(*failed), "{kind} {fields:?}");
    }
}

#[test]
fn otlps_own_status_overrules_the_fields() {
    for (code, expected) in [(0, 1), (1, 0), (2, 1)] {
        let mut span = otlp_span(1, "work", &[("exception.message", "gone".into())]);
        span["status"] = serde_json::json!({"code": code});
        let sandbox = Sandbox::new();
        sandbox.write("trace.json", otlp(&[span]).to_string());
        assert_eq!(errors(&sandbox, "trace.json"), expected, "{code}");
    }
}

#[test]
fn fields_that_are_recorded_one_by_one_are_judged_together() {
    for (kind, fields, failed) in CASES {
        let sandbox = record(|| {
            let span = info_span!(
                "work",
                otel.kind = kind,
                otel.status_code = Empty,
                exception.message = Empty,
                http.status_code = Empty,
                rpc.status_code = Empty,
                rpc.grpc.status_code = Empty,
            );
            span.in_scope(|| fields.iter().for_each(|(key, text)| _ = span.record(*key, text)));
        });
        assert_eq!(errors(&sandbox, "run.spanscope"), u64::from(*failed), "{kind} {fields:?}");
    }
}
