use proptest::prelude::*;

use crate::Report;
use crate::test_trace::*;

const LOOKUP: &str = "SELECT a FROM t WHERE id = $1";

/// Pages of rows, each with a statement, from these pauses and durations.
fn pages(from: u64, times: &[Vec<(u64, u64)>]) -> (Vec<Node>, u64) {
    let mut now = from;
    let page = |rows: &Vec<(u64, u64)>| {
        let start = now;
        let row = |&(pause, time): &(u64, u64)| {
            now += pause + time + 1;
            span("row", now - time - 1, now).with([sql(LOOKUP, now - time, now)])
        };
        let rows = Vec::from_iter(rows.iter().map(row));
        span("page", start, now).with(rows)
    };
    (times.iter().map(page).collect(), now)
}

fn figures(report: &Report) -> String {
    let tree = report.tree.iter().map(|it| (it.name.clone(), it.count, it.critical_ns, it.self_ns));
    let latencies = report.frames.iter().map(|it| (it.latency.p50_ms, it.latency.max_ms));
    format!("{:?} {:?}", Vec::from_iter(tree), Vec::from_iter(latencies))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_job_in_slices_gives_the_figures_of_the_whole(
        times in prop::collection::vec(prop::collection::vec((0..3u64, 5..9u64), 1..40), 1..9),
        slice in 10..90usize,
    ) {
        let (pages, end) = pages(1, &times);
        let job = [span("sync", 0, end + 3).with(pages)];
        prop_assert_eq!(figures(&streamed_report(slice, job.clone())), figures(&report(job)));
    }
}

#[test]
fn its_loop_is_one_finding_even_in_parallel_shards() {
    let shard = |from| {
        let (pages, end) = pages(from, &vec![vec![(0, 9); 50]; 20]);
        span("shard", from, end).with(pages)
    };
    let job = span("sync", 1, 10_010).with([shard(2), shard(5)]);
    let (whole, sliced) = (report([job.clone()]), streamed_report(500, [job]));
    let [whole, sliced] = [&whole, &sliced].map(|report| &report.findings[0]);
    assert!(
        (whole.share - sliced.share).abs() < 0.01
            && (sliced.calls_per_request - 2_000.0).abs() < 20.0,
        "{sliced:?}"
    );
    assert!((sliced.saving_ms.unwrap() / whole.saving_ms.unwrap() - 1.0).abs() < 0.02);
}

#[test]
fn an_endless_worker_hands_on_its_jobs() {
    let jobs = every(100, 1, 300, |_, at| span("job", at, at + 9).with([sql(LOOKUP, at, at + 9)]));
    assert_eq!(
        endpoints(&streamed_report(50, [span("worker", 0, 30_001).with(jobs)])),
        [("job", 300)]
    );
}

#[test]
fn a_stage_that_waits_does_not_bound_the_saving_in_any_slice() {
    let (pages, end) = pages(2, &vec![vec![(0, 9); 20]; 100]);
    let writes = every(200, 202, 100, |_, at| span("store", at, at + 2));
    let job = [span("sync", 1, end + 2)
        .with([span("read", 2, end).with(pages), span("write", 2, end + 2).with(writes)])];
    let [whole, sliced] = [report(job.clone()), streamed_report(500, job)]
        .map(|it| it.findings[0].saving_ms.unwrap());
    assert!((sliced / whole - 1.0).abs() < 0.03, "{sliced} of {whole}");
}

#[test]
fn a_long_job_counts_once_among_short_ones_without_its_loop() {
    let (pages, end) = pages(101, &vec![vec![(0, 9); 50]; 20]);
    let jobs = every(10, 0, 9, |_, at| span("sync", at, at + 5));
    let report = streamed_report(500, jobs.into_iter().chain([span("sync", 100, end).with(pages)]));
    let finding = &report.findings[0];
    assert_eq!((finding.requests, finding.calls_per_request.round()), (1, 1_000.0));
}
