//! The same request, as each tracer would save it.

use serde_json::{Value, json};

use crate::{Sandbox, orders_request};

struct Plain {
    id: String,
    parent: Option<String>,
    name: Value,
    start: u64,
    end: u64,
    tags: Vec<(Value, Value)>,
}

fn plain() -> impl Iterator<Item = Plain> {
    let hex = |id: &Value| {
        Some(format!("{:0>16}", id.as_str().unwrap())).filter(|id| id != "0000000000000000")
    };
    orders_request().into_iter().map(move |span| Plain {
        id: hex(&span["spanID"]).unwrap(),
        parent: hex(&span["references"][0]["spanID"]),
        name: span["operationName"].clone(),
        start: span["startTime"].as_u64().unwrap(),
        end: span["startTime"].as_u64().unwrap() + span["duration"].as_u64().unwrap(),
        tags: span["tags"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tag| (tag["key"].clone(), tag["value"].clone()))
            .collect(),
    })
}

pub fn otlp_spans() -> Vec<Value> {
    let span = |it: Plain| {
        let attributes: Vec<_> = it
            .tags
            .iter()
            .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}))
            .collect();
        json!({
            "traceId": format!("{:032}", 1), "spanId": it.id, "parentSpanId": it.parent,
            "name": it.name, "attributes": attributes,
            "startTimeUnixNano": (it.start * 1_000).to_string(), "endTimeUnixNano": it.end * 1_000,
        })
    };
    plain().map(span).collect()
}

pub fn otlp(spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
}

fn zipkin() -> Value {
    let span = |it: Plain| {
        let tags: serde_json::Map<_, _> = it
            .tags
            .into_iter()
            .map(|(key, value)| (key.as_str().unwrap().to_owned(), value))
            .collect();
        json!({
            "traceId": "1", "id": it.id, "parentId": it.parent, "name": it.name,
            "timestamp": it.start, "duration": it.end - it.start, "tags": tags,
        })
    };
    plain().map(span).collect()
}

#[test]
fn every_format_and_every_way_to_save_it_gives_the_same_report() {
    let sandbox = Sandbox::with_trace(&orders_request());
    let whole = otlp(&otlp_spans());
    let line_each: Vec<_> =
        otlp_spans().into_iter().rev().map(|span| otlp(&[span]).to_string()).collect();
    let files = [
        whole.to_string(),
        format!("\u{feff}\r\n{whole:#}\r\n\r\n").replace('\n', "\r\n"),
        json!({"result": whole}).to_string(),
        json!([{"result": whole}]).to_string(),
        whole
            .to_string()
            .replace("resourceSpans", "batches")
            .replace("scopeSpans", "instrumentationLibrarySpans"),
        line_each.join("\n\n{\"resourceMetrics\":[{\"resource\":{\"a\":\"}]\\\"\"}}]}\n"),
        zipkin().to_string(),
        format!("{:#}", json!([zipkin()])),
    ];
    let expected = sandbox.json(&["trace.json"]);
    for file in files {
        sandbox.write("plain", &file);
        sandbox.write("packed", zstd::encode_all(file.as_bytes(), 0).unwrap());
        assert_eq!(
            [sandbox.json(&["plain"]), sandbox.json(&["packed"])],
            [expected.clone(), expected.clone()],
            "{file}"
        );
    }
}

#[test]
fn spans_are_joined_across_files_and_what_cannot_be_used_is_counted() {
    let (sandbox, spans) = (Sandbox::new(), otlp_spans());
    let odd = [
        json!({"spanId": "aa"}),
        json!({"spanId": "bb", "parentSpanId": "bb", "startTimeUnixNano": 5, "endTimeUnixNano": 6}),
    ];
    sandbox.write("a.json", otlp(&spans[..8]).to_string());
    sandbox.write(
        "b.jsonl",
        format!("{}\n{}\n{:.40}", otlp(&spans[6..]), otlp(&odd), otlp(&spans).to_string()),
    );
    let report = sandbox.json(&["."]);
    assert!(
        report["findings"][0]["calls_per_request"] == 12.0 && report["input"]["complete"] == false
    );
    let warnings = report["input"]["warnings"].to_string();
    for expected in [
        "cut short in line 3",
        "2 spans left out as seen before",
        "1 span left out for lack",
        "a cycle of parents",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn broken_json_gets_its_place_and_cause() {
    let sandbox = Sandbox::new();
    let cases = [
        ("{\"data\": [\n{},\n  {\"spans\": [tru]}]}", "line 3, column 17: expected ident"),
        ("[{}\n{}]", "line 2, column 1: expected `,` or `]`"),
        ("{\n\"traceID\": \"1\",\n\"spans\": 7\n}", "line 3"),
    ];
    for (json, expected) in cases {
        sandbox.write("t.json", json);
        let message = sandbox.error(&["report", "t.json"]);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_server_that_shares_its_clients_id_goes_below_it_and_can_be_chosen() {
    let span = |id,
                parent: Option<&str>,
                kind: &str,
                service: &str,
                name: &str,
                start: u64,
                duration: u64| {
        json!({
            "traceId": "1", "id": id, "parentId": parent, "kind": kind, "name": name,
            "timestamp": start, "duration": duration, "localEndpoint": {"serviceName": service},
        })
    };
    let spans = [
        span("1", None, "SERVER", "a", "front", 1_000, 100),
        span("2", Some("1"), "CLIENT", "a", "ask", 1_010, 80),
        span("2", Some("1"), "SERVER", "b", "back", 500, 60),
        span("3", Some("2"), "", "b", "work", 510, 40),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("t.json", json!(spans).to_string());
    let folded =
        |args: &[&str]| sandbox.run(&[&["flame", "t.json", "--format", "folded"], args].concat());
    assert_eq!(
        folded(&[]),
        "front (a) 20000\nfront (a);ask 20000\nfront (a);ask;back (b) 20000\n\
         front (a);ask;back (b);work 40000\n"
    );
    assert_eq!(folded(&["--service", "b"]), "back 20000\nback;work 40000\n");
}

#[test]
fn folded_stacks_give_hotspots_and_come_back_as_they_went_in() {
    let sandbox = Sandbox::new();
    let stacks = "main; app::load:src/app.rs:7 60\r\nmain; app::draw:src/app.rs:9 10\n\n\
                  main; app::load:src/app.rs:7 25\nmain 5\n";
    sandbox.write("t.folded", stacks);
    assert_eq!(
        sandbox.run(&["flame", "t.folded", "--format", "folded"]),
        "main 5\nmain;app::load 85\nmain;app::draw 10\n"
    );
    let finding = &sandbox.json(&["t.folded"])["findings"][0];
    assert!(finding["share"] == 0.85 && finding["location"]["line"] == 7, "{finding}");
}
