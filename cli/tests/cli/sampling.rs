//! Figures from sampled captures. One request in five is recorded.

use serde_json::Value;

use crate::capture::{Capture, MS, Span, server, span};
use crate::{Sandbox, column};

fn sampled() -> Capture {
    Capture::beginning_at(0).sampled(0.2)
}

fn report(until: u64, roots: impl IntoIterator<Item = Span>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("run.spanscope", sampled().chunk(until, roots).exited());
    sandbox.json(&["run.spanscope", "--tree"])
}

#[test]
fn a_sampled_run_has_the_rate_of_the_whole_one() {
    let requests =
        |step| (0..=1_000).step_by(step).map(|at| server("GET /a", at * MS, at * MS + 500));
    let sandbox = Sandbox::new();
    sandbox.write("whole", Capture::beginning_at(0).chunk(1_100 * MS, requests(1)).exited());
    // Older captures do not record the chance of sampling, and only count what was left out.
    for capture in [sampled(), Capture::beginning_at(0).sampled_out(804)] {
        sandbox.write("sample", capture.chunk(1_100 * MS, requests(5)).exited());
        let diff: Value =
            serde_json::from_str(&sandbox.run(&["diff", "whole", "sample", "--format", "json"]))
                .unwrap();
        let rate = &diff["endpoints"][0]["per_second"];
        assert!(
            rate["direction"] == "unchanged" && rate["after"].as_f64().unwrap().round() == 1_004.0,
            "{rate}"
        );
        sandbox.run(&["check", "sample", "--baseline", "whole"]);
    }
}

/// Every fifth of the steps that begin each 3 ms from `from`.
fn picked_steps(from: u64, until: u64, length: u64) -> impl Iterator<Item = Span> {
    (from..until).step_by(15).map(move |at| span("step", at * MS, at * MS + length))
}

#[test]
fn one_long_job_is_one_job_and_what_was_left_out_is_unrecorded() {
    let job = span("sync", 0, 1_650 * MS).with_gaps().with(picked_steps(1_050, 1_650, 3 * MS));
    let report = report(1_700 * MS, [job]);
    assert!(report["input"]["requests"] == 1 && report["input"]["duration_ms"] == 1_650.0);
    assert_eq!(column(&report["tree"], "name"), ["sync", "(unrecorded)", "step"]);
}

#[test]
fn the_jobs_of_an_idle_worker_are_still_its_jobs_at_their_true_rate() {
    let worker = span("run", 0, 4_050 * MS).with_gaps().with(picked_steps(1_050, 4_050, 300));
    let endpoint = &report(4_100 * MS, [worker])["endpoints"][0];
    assert!(endpoint["name"] == "step" && endpoint["count"] == 200, "{endpoint}");
    assert_eq!(endpoint["per_second"].as_f64().unwrap().round(), 335.0);
}

/// One job of 2 s, and a fifth of 200 jobs of 10 ms, which together take as long.
fn long_and_short(long: &'static str, short: &'static str) -> Value {
    let job = |name, step, start, end| span(name, start, end).with([span(step, start, end)]);
    let short = (0..40).map(|number| job(short, "send", number * 50 * MS, (number * 50 + 10) * MS));
    report(2_100 * MS, short.chain([job(long, "scan", 0, 2_000 * MS)]))
}

#[test]
fn a_long_job_does_not_outweigh_short_ones() {
    let report = long_and_short("export", "mail");
    assert_eq!(column(&report["endpoints"], "share"), [0.5, 0.5]);
    assert_eq!(column(&report["endpoints"], "per_second"), [0.5, 100.0]);
    assert_eq!(column(&report["findings"], "share"), [0.5, 0.5]);
    assert_eq!(column(&report["tree"], "critical_ns"), [2_000_000_000u64; 4]);
}

#[test]
fn nor_does_it_among_short_ones_of_its_own_name() {
    let report = long_and_short("job", "job");
    let endpoint = &report["endpoints"][0];
    assert_eq!([&endpoint["p99_ms"], &endpoint["max_ms"]], [10.0, 2_000.0]);
    assert_eq!((endpoint["mean_ms"].as_f64().unwrap() * 201.0).round(), 4_000.0);
    assert_eq!(column(&report["findings"], "endpoint_share"), [0.5, 0.5]);
}
