use crate::Report;
use crate::report::Rule::NPlusOne;
use crate::test_trace::*;

const BY_ID: &str = "SELECT * FROM users WHERE id = ?";

fn request(end: u64, children: Vec<Node>) -> Report {
    report([server("GET /a", 0, end).with(children)])
}

fn loops(report: &Report) -> Vec<(&str, f64)> {
    found(NPlusOne, report)
}

fn lookups(from: u64, count: u64) -> Vec<Node> {
    every(2, from, count, |_, at| sql(BY_ID, at, at + 2))
}

#[test]
fn a_loop_has_its_count_share_place_and_saving() {
    let helpers = every(5, 10, 12, |id, at| {
        span("load_user", at, at + 5).line(7).arg(id).with([sql(BY_ID, at, at + 5)])
    });
    let report = request(100, vec![span("list", 0, 70).line(3).with(helpers)]);
    let finding = &report.findings[0];
    assert_eq!((finding.rule, finding.share, finding.calls_per_request), (NPlusOne, 0.6, 12.0));
    assert_eq!(finding.location.as_ref().unwrap().to_string(), "src/app.rs:7");
    assert_eq!((finding.saving_ms, finding.saving_is_upper_bound), (Some(55.0), true));
    assert!(finding.evidence.contains("from a loop in list"), "{}", finding.evidence);
}

#[test]
fn the_saving_ends_where_a_parallel_branch_takes_over() {
    let report = request(40, vec![span("a", 0, 40).with(lookups(0, 20)), span("b", 0, 30)]);
    assert_eq!(report.findings[0].saving_ms, Some(10.0));
}

#[test]
fn acquires_helpers_and_a_second_query_between_the_calls_leave_one_loop() {
    let turn = |at: u64| {
        [
            span("acquire", at, at + 1),
            sql(BY_ID, at + 1, at + 4),
            span("tags", at + 4, at + 10).with([sql(
                "SELECT * FROM tags WHERE user = ?",
                at + 5,
                at + 9,
            )]),
        ]
    };
    let report = request(80, (0..8).flat_map(|n| turn(n * 10)).collect());
    assert_eq!(
        loops(&report),
        [("SELECT * FROM users WHERE id = ?; SELECT * FROM tags WHERE user = ?", 16.0)]
    );
}

#[test]
fn a_loop_is_found_under_the_root_at_any_scale_and_with_no_query_before_it() {
    for each in [2, 2_000] {
        let report = request(each * 10, every(each, 0, 10, |_, at| sql(BY_ID, at, at + each)));
        assert_eq!(loops(&report), [(BY_ID, 10.0)]);
    }
    let tiny = server("GET /a", 0, 1_000).with(every(50, 0, 10, |_, at| sql(BY_ID, at, at + 50)));
    assert_eq!(
        findings(&report([tiny.in_micros()]))[..].iter().find(|it| it.0 == NPlusOne),
        Some(&(NPlusOne, BY_ID, 50))
    );
}

#[test]
fn loops_of_cache_and_http_calls_are_found() {
    let cache = request(20, every(2, 0, 10, |id, at| redis(&format!("GET user:{id}"), at, at + 2)));
    assert_eq!(loops(&cache), [("GET user:*", 10.0)]);
    let remote =
        request(20, every(2, 0, 10, |id, at| http("GET", &format!("/users/{id}"), at, at + 2)));
    assert_eq!(loops(&remote), [("GET api/users/{id}", 10.0)]);
}

#[test]
fn placeholders_literals_and_lists_of_any_length_are_one_statement() {
    let texts = ["$1", "7", "1, 2, 3", "?, ?", "'a'", ":id"];
    let calls = every(2, 0, 6, |n, at| {
        sql(&format!("SELECT * FROM t WHERE id IN ({})", texts[n as usize]), at, at + 2)
    });
    assert_eq!(loops(&request(12, calls)), [("SELECT * FROM t WHERE id IN (?)", 6.0)]);
}

#[test]
fn unseen_arguments_are_never_called_the_same() {
    let calls =
        every(2, 0, 10, |_, at| sql("SELECT * FROM t WHERE kind = 'a' AND id = $1", at, at + 2));
    let report = request(20, calls);
    assert_eq!(report.findings[0].rule, NPlusOne);
    assert!(!report.findings[0].fix.contains("same"));
}

#[test]
fn two_call_sites_are_kept_apart() {
    let report = request(
        32,
        vec![
            span("a", 0, 20).line(1).with(lookups(0, 10)),
            span("b", 20, 32).line(2).with(lookups(20, 6)),
        ],
    );
    assert_eq!(loops(&report), [(BY_ID, 10.0), (BY_ID, 6.0)]);
    let few_each =
        every(4, 0, 4, |n, at| span("helper", at, at + 4).line(n as u32).with(lookups(at, 2)));
    assert_eq!(loops(&request(16, few_each)), []);
}

#[test]
fn tables_that_differ_only_in_a_quoted_name_are_kept_apart() {
    let calls = every(2, 0, 8, |n, at| {
        sql(&format!("SELECT * FROM \"t{}\" WHERE id = $1", (b'a' + n as u8) as char), at, at + 2)
    });
    let report = request(16, calls);
    assert_eq!((loops(&report), report.statements.len()), (vec![], 8));
}

#[test]
fn batches_are_not_loops() {
    let many = vec!["?"; 500].join(", ");
    let batches = [
        sql("SELECT * FROM t WHERE owner = ? AND id > ? ORDER BY id LIMIT 1000", 0, 0).rows(1_000),
        sql("SELECT * FROM t WHERE id > ? ORDER BY id LIMIT ?", 0, 0),
        sql(&format!("INSERT INTO t (a) VALUES ({})", vec!["?"; 200].join("), (")), 0, 0),
        sql(&format!("SELECT * FROM t WHERE id IN ({many})"), 0, 0),
        sql("FETCH 100 FROM cursor", 0, 0),
        http("POST", "/index/_bulk", 0, 0),
    ];
    for batch in batches {
        let report = request(200, every(10, 0, 20, |_, at| batch.clone().during(at, at + 10)));
        assert_eq!(loops(&report), [], "{batch:?}");
    }
}

#[test]
fn polls_and_retries_are_not_loops() {
    let polls = every(10_000, 0, 10, |_, at| sql(BY_ID, at, at + 300));
    assert_eq!(loops(&full_report([span("wait_for_export", 0, 91_000).with(polls)])), []);
    let tries = every(10, 0, 6, |n, at| {
        let call = http("GET", "/users/1", at, at + 10);
        if n < 5 { call.failed() } else { call }
    });
    assert!(request(60, tries).findings.iter().all(|it| it.rule == crate::report::Rule::Hotspot));
}

#[test]
fn a_small_in_query_per_row_is_a_loop() {
    let text = "SELECT * FROM tags WHERE id IN (?, ?, ?)";
    let report = request(40, every(2, 0, 20, |_, at| sql(text, at, at + 2).rows(3)));
    assert_eq!(loops(&report), [("SELECT * FROM tags WHERE id IN (?)", 20.0)]);
}

#[test]
fn a_loop_under_one_percent_is_shown_only_on_request() {
    let trace = || [server("GET /a", 0, 10_000).with(lookups(0, 10))];
    assert_eq!(loops(&report(trace())), []);
    assert_eq!(loops(&full_report(trace())), [(BY_ID, 10.0)]);
}

#[test]
fn concurrent_calls_are_not_in_series() {
    assert_eq!(loops(&request(10, every(0, 0, 10, |_, _| sql(BY_ID, 0, 10)))), []);
}

#[test]
fn the_trips_around_a_drivers_statements_belong_to_the_loop() {
    let calls = every(100, 0, 10, |_, at| sql(BY_ID, at + 90, at + 100).timed_by_driver());
    let report = report([server("GET /a", 0, 1_000).busy(300).with(calls).in_micros()]);
    assert_eq!(findings(&report), [(NPlusOne, BY_ID, 91)]);
}
