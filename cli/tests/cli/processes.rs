//! Several inputs in one report: copies, replicas, and processes that have nothing in common.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::Value;
use spanscope_format::Field;

use crate::capture::{Capture, MS, Span, server, span, sql};
use crate::{Sandbox, column, findings, orders_request};

const HOUR: u64 = 3_600_000 * MS;

/// Fifty requests of 20 ms, back to back for one second.
fn serving(name: &'static str, steps: impl Fn(u64) -> Vec<Span>) -> impl Iterator<Item = Span> {
    (0..50)
        .map(move |number| number * 20 * MS)
        .map(move |at| server(name, at, at + 20 * MS).with(steps(at)))
}

fn process(beginning: u64, name: &'static str, steps: impl Fn(u64) -> Vec<Span>) -> Vec<u8> {
    Capture::beginning_at(beginning).chunk(1_000 * MS, serving(name, steps)).exited()
}

fn report(files: impl IntoIterator<Item = Vec<u8>>) -> Value {
    let sandbox = Sandbox::new();
    for (number, bytes) in files.into_iter().enumerate() {
        sandbox.write(&format!("{number}.spanscope"), bytes);
    }
    sandbox.json(&[".", "--all"])
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[test]
fn a_copy_of_any_input_counts_once() {
    let capture = process(0, "GET /a", |_| vec![]);
    let trace = Sandbox::with_trace(&orders_request()).read("trace.json");
    for input in [capture.clone(), trace, b"job;step 5000000\n".to_vec()] {
        let (once, thrice) =
            (report([input.clone()]), report([input.clone(), gzipped(&input), input]));
        assert_eq!(thrice["endpoints"], once["endpoints"]);
        assert_eq!(thrice["input"]["spans"], once["input"]["spans"]);
    }
    assert_eq!(report([capture.repeat(2)])["input"]["requests"], 50);
}

#[test]
fn a_copy_that_was_taken_early_adds_nothing_and_hides_nothing() {
    let begun = Capture::beginning_at(0).chunk(1_000 * MS, serving("GET /a", |_| vec![]));
    let early = begun.killed();
    let whole = begun.chunk(2_000 * MS, [server("GET /a", 1_500 * MS, 1_520 * MS)]).exited();
    for files in [[early.clone(), whole.clone()], [whole, early]] {
        assert_eq!(report(files)["input"]["requests"], 51);
    }
}

#[test]
fn neither_folded_stacks_nor_the_time_between_runs_add_to_the_duration() {
    let run = |beginning, name| process(beginning, name, |_| vec![]);
    let with_stacks = report([run(0, "GET /a"), b"job;step 5000000\n".to_vec()]);
    assert_eq!(with_stacks["input"]["duration_ms"], 1_000.0);
    let apart = report([run(0, "GET /a"), run(1, "GET /a"), run(HOUR, "GET /b")]);
    assert_eq!(apart["input"]["duration_ms"], 2_000.001);
    let rates = column(&apart["endpoints"], "per_second")
        .into_iter()
        .map(|it| it.as_f64().unwrap().round());
    assert_eq!(Vec::from_iter(rates), [100.0, 50.0]);
}

#[test]
fn one_key_over_four_replicas_is_one_hot_key() {
    let get = |at| vec![sql("GET product:7", at, at + MS).field(Field::DbSystem, "redis")];
    let report = report((0..4).map(|_| process(0, "GET /a", get)));
    let [finding] = findings(&report, "hot-key")[..] else { panic!("{}", report["findings"]) };
    assert!(
        finding["evidence"].as_str().unwrap().contains("100% of 200 cache commands, 200 a second"),
        "{finding}"
    );
}

#[test]
fn one_argument_over_four_replicas_is_one_argument() {
    let read = |at| vec![sql("SELECT a FROM plans WHERE id = 7", at, at + 10 * MS)];
    let report = report((0..4).map(|replica| process(replica, "GET /a", read)));
    let evidence = &findings(&report, "cacheable-call")[0]["evidence"];
    assert!(evidence.as_str().unwrap().contains("only 1 set"), "{evidence}");
}

#[test]
fn a_constant_is_no_result_of_an_earlier_call_in_any_replica() {
    let reads = |at| {
        let user = sql(&format!("SELECT a FROM users WHERE id = {at}"), at, at + 10 * MS);
        vec![user, sql("SELECT b FROM news WHERE kind = 'top'", at + 10 * MS, at + 20 * MS)]
    };
    let confidence = |replicas| {
        let report = report((0..replicas).map(|replica| process(replica, "GET /a", reads)));
        findings(&report, "serial-calls")[0]["confidence"].clone()
    };
    assert_eq!(confidence(2), confidence(1));
}

#[test]
fn delays_in_one_process_are_neither_the_effect_nor_the_proof_of_blocking_in_another() {
    let blocks = process(0, "GET /a", |at| vec![span("hash", at, at + 20 * MS).blocking()]);
    let queued = serving("GET /b", |at| {
        vec![span("delay", at, at + 15 * MS).field(Field::Scheduling, "task")]
    });
    let waits = Capture::beginning_at(0).delayed(15 * MS).chunk(1_000 * MS, queued).exited();
    let report_on_both = report([blocks, waits.clone()]);
    assert_eq!(findings(&report_on_both, "blocking-poll")[0]["confidence"], "low");

    let blocking = serving("GET /a", |at| vec![span("hash", at, at + 20 * MS).blocking()]);
    let has_victims =
        Capture::beginning_at(0).delayed(15 * MS).chunk(1_000 * MS, blocking).exited();
    let report = report([has_victims, waits]);
    assert_eq!(findings(&report, "blocking-poll")[0]["confidence"], "high");
    let evidence = &findings(&report, "executor-queue")[0]["evidence"];
    assert!(!evidence.as_str().unwrap().contains("hash"), "{evidence}");
}

#[test]
fn calls_of_different_processes_do_not_contend() {
    let taking = |length| move |at| vec![sql("SELECT a FROM t WHERE id = $1", at, at + length)];
    let report =
        report([process(0, "GET /a", taking(5 * MS)), process(1, "GET /b", taking(10 * MS))]);
    assert!(findings(&report, "contention").is_empty(), "{}", report["findings"]);
}

#[test]
fn a_pool_is_sized_for_its_own_process() {
    let waits = |at| {
        let wait = span("pool", at, at + 15 * MS).field(Field::Pool, "db");
        vec![wait, sql("SELECT a FROM t WHERE id = $1", at + 15 * MS, at + 20 * MS)]
    };
    let busy = |at| vec![sql("SELECT b FROM u WHERE id = $1", at, at + 20 * MS)];
    let advice = |report: Value| findings(&report, "pool-wait")[0]["fix"].clone();
    let replicas = (0..4).map(|replica| process(replica, "GET /a", waits));
    let together = report(replicas.chain([process(0, "GET /b", busy)]));
    assert_eq!(advice(together), advice(report([process(0, "GET /a", waits)])));
}

#[test]
fn a_worker_that_waits_is_not_overtaken_by_another_process() {
    let items = || (0..10).map(|number| span("next_item", number * MS, number * MS + 500));
    let idle = span("next_item", 10 * MS, 10 * MS + 1).entered(1).suspended().open();
    let first = Capture::beginning_at(0).chunk(2_000 * MS, items().chain([idle])).exited();
    let later = Capture::beginning_at(HOUR).chunk(200 * MS, items()).exited();
    assert!(findings(&report([first, later]), "stalled").is_empty());
}

#[test]
fn equal_routes_stay_apart_in_two_services_and_merge_in_replicas_whatever_the_files_names() {
    let sandbox = Sandbox::new();
    let lookups = |at| Vec::from_iter((0..10).map(|turn| lookup(at + turn * MS, turn)));
    for (number, service) in (0..).zip(["shop", "shop", "billing"]) {
        let requests = serving("GET /a", |at| if service == "shop" { vec![] } else { lookups(at) });
        let capture = Capture::beginning_at(number * MS).of_service(service);
        sandbox.write(&format!("{number}.spanscope"), capture.chunk(1_000 * MS, requests).exited());
    }
    let endpoints = |report: &Value| {
        let rows = report["endpoints"].as_array().unwrap().iter();
        Vec::from_iter(rows.map(|row| format!("{} {}", row["service"], row["count"])))
    };
    let both = sandbox.json(&["."]);
    assert_eq!(endpoints(&both), ["\"shop\" 100", "\"billing\" 50"]);
    let repeated =
        both["findings"].as_array().unwrap().iter().find(|it| it["rule"] == "n-plus-one");
    assert_eq!(repeated.unwrap()["service"], "billing");
    assert_eq!(endpoints(&sandbox.json(&[".", "--service", "billing"])), ["\"billing\" 50"]);
}

fn lookup(start: u64, id: u64) -> Span {
    sql(&format!("SELECT name FROM users WHERE id = {id}"), start, start + MS)
}
