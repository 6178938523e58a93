use super::{Baseline, Diff, Direction, Profile, check};
use crate::config::Config;
use crate::report::Rule;
use crate::test_trace::*;

const USER: &str = "SELECT * FROM users WHERE id = $1";
const ROLE: &str = "SELECT * FROM roles WHERE id = $1";

/// Each request runs these statements six times, and then renders for about this long.
fn run(requests: u64, statements: &[&str], render: u64) -> Baseline {
    let calls = 6 * statements.len() as u64;
    let request = |number: u64, at| {
        let lookups = every(1, at, calls, |turn, at| {
            sql(statements[turn as usize % statements.len()], at, at + 1)
        });
        let end = at + calls + render + number * 7 % 5;
        server("GET /a", at, end)
            .with(lookups)
            .with([span("render", at + calls, end).line(render as u32)])
    };
    report(every(10_000, 0, requests, request)).baseline
}

fn problems(before: &Baseline, after: &Baseline) -> Vec<String> {
    let breaches = check(after, Some(before), &Config::default());
    breaches.iter().map(|it| format!("{}: {}", it.problem, it.subjects.join("; "))).collect()
}

#[test]
fn a_small_change_moved_lines_and_another_length_are_no_change() {
    let (before, after) = (run(50, &[USER], 92), run(500, &[USER], 100));
    let diff = Diff::new(&before, &after, &Default::default());
    assert!(!diff.endpoints[0].has_changed() && diff.findings.remaining.len() == 2);
    assert!(
        problems(&before, &after).is_empty()
            && diff.findings.new.is_empty()
            && diff.findings.fixed.is_empty()
    );
}

#[test]
fn a_slowdown_is_put_down_to_its_frame() {
    assert_eq!(
        problems(&run(50, &[USER], 92), &run(50, &[USER], 112)),
        ["p50 of GET /a rose by 20.0%, from 100 ms to 120 ms: +20.0 ms render"]
    );
}

#[test]
fn medians_far_apart_are_noise_if_the_requests_are_further() {
    let run = |times: [u64; 7]| {
        report((0..).zip(times).map(|(at, time)| server("GET /a", at * 999, at * 999 + time)))
            .baseline
    };
    let diff = Diff::new(
        &run([10, 20, 30, 40, 90, 95, 99]),
        &run([10, 20, 30, 80, 90, 95, 99]),
        &Default::default(),
    );
    assert_eq!(diff.endpoints[0].p50_ms.direction, Direction::Unchanged);
}

#[test]
fn one_more_query_in_a_loop_fails_however_little_it_costs() {
    let before = run(9, &[USER], 5_000);
    let names =
        |after| problems(&before, &run(9, after, 5_000)).concat().replace("SELECT * FROM ", "");
    assert_eq!(
        names(&[USER, ROLE]),
        "new n-plus-one in GET /a: users WHERE id = ?; roles WHERE id = ?"
    );
    assert_eq!(
        names(&[USER, USER]),
        "longer n-plus-one in GET /a, from 6 to 12 calls a request: users WHERE id = ?"
    );
}

#[test]
fn a_fix_passes_and_is_listed() {
    let (before, after) = (run(9, &[USER, ROLE], 0), run(9, &[], 1));
    let fixed = Diff::new(&before, &after, &Default::default()).findings.fixed;
    assert!(
        problems(&before, &after).is_empty() && fixed.len() == 1 && fixed[0].rule == Rule::NPlusOne
    );
}

#[test]
fn a_port_and_a_spelling_are_not_a_part_of_a_name() {
    let same = |a, b| super::identity(a) == super::identity(b);
    assert!(
        same("GET 127.0.0.1:4001/a/{id}", "GET 127.0.0.1:52/a/{id}")
            && same("select a from t", "SELECT a  FROM t")
    );
    assert!(!same("GET /a", "GET /A"));
}

#[test]
fn requests_that_are_quick_because_they_fail_do_not_pass() {
    let run = |request: fn(u64) -> Node| report(every(99, 0, 20, |_, at| request(at))).baseline;
    let (sound, broken) =
        (run(|at| server("GET /a", at, at + 50)), run(|at| server("GET /a", at, at + 1).failed()));
    assert_eq!(problems(&sound, &broken), ["errors of GET /a rose from 0.0% to 100%: "]);
}

#[test]
fn a_loop_that_spreads_to_more_requests_is_longer() {
    let request = |at, calls| {
        server("GET /a", at, at + 999).with(every(1, at, calls, |_, at| sql(USER, at, at + 1)))
    };
    let run = |looping| {
        report(every(999, 0, 100, |number, at| request(at, if number < looping { 10 } else { 1 })))
            .baseline
    };
    assert!(problems(&run(5), &run(45))[0].contains("from 0.5 to 4.5 calls"));
}

#[test]
fn a_loop_is_new_although_another_service_has_the_same() {
    let request = |service, calls| {
        let lookups = every(1, 0, calls, |_, at| sql(USER, at, at + 1).service(service));
        server("GET /a", 0, 10).service(service).with(lookups)
    };
    let run = |calls| report([request("one", 9), request("other", calls)]).baseline;
    assert!(problems(&run(1), &run(9))[0].starts_with("new n-plus-one"));
}

/// Each service has one route, which makes this many lookups and then works for this long.
fn services(services: &[(Option<&'static str>, &str, u64, u64)]) -> Baseline {
    let requests = services.iter().flat_map(|&(service, route, calls, work)| {
        let named = move |node: Node| service.into_iter().fold(node, Node::service);
        every(1_000, 0, 10, |_, at| {
            let lookups = every(1, at, calls, |_, at| named(sql(USER, at, at + 1)));
            named(server(route, at, at + calls + work)).with(lookups)
        })
    });
    report(requests).baseline
}

/// The service of each endpoint in `after`, with that of its twin in `before`.
fn twins(before: &Baseline, after: &Baseline) -> Vec<String> {
    let name = |it: &Profile| it.service.as_deref().unwrap_or("unnamed").to_owned();
    let show = |(twin, it): (Option<&Profile>, &Profile)| {
        format!("{} was {}", name(it), twin.map_or("absent".to_owned(), name))
    };
    let mut twins = Vec::from_iter(before.pair(after).into_iter().map(show));
    twins.sort();
    twins
}

#[test]
fn two_services_with_one_route_are_judged_apart() {
    let before = services(&[(Some("shop"), "GET /a", 9, 1), (Some("mail"), "GET /a", 0, 100)]);
    let after = services(&[(Some("shop"), "GET /a", 0, 1), (Some("mail"), "GET /a", 9, 191)]);
    assert_eq!(problems(&before, &before), [""; 0]);
    let problems = problems(&before, &after);
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert!(problems[0].starts_with("p50 of GET /a (mail) rose by 100%"), "{problems:?}");
    assert!(problems[1].starts_with("new n-plus-one in GET /a (mail)"), "{problems:?}");
    let fixed = Diff::new(&before, &after, &Default::default()).findings.fixed;
    assert!(matches!(&fixed[..], [it] if it.service.as_deref() == Some("shop")), "{fixed:?}");
}

#[test]
fn the_loop_of_a_service_that_did_not_run_is_not_fixed() {
    let mail = (Some("mail"), "GET /a", 0, 10);
    let (both, one) = (services(&[(Some("shop"), "GET /a", 9, 1), mail]), services(&[mail]));
    let diff = Diff::new(&both, &one, &Default::default());
    assert_eq!((diff.only_before, diff.findings.fixed.len()), (vec!["GET /a (shop)".into()], 0));
}

#[test]
fn renamed_services_are_told_by_their_routes() {
    let run = |shop, mail| {
        let own = [(shop, "GET /cart", 9, 1), (mail, "POST /send", 0, 5)];
        services(&[own, [(shop, "GET /ping", 0, 1), (mail, "GET /ping", 0, 50)]].concat())
    };
    let (before, after) = (run(Some("b"), Some("a")), run(Some("shop"), Some("mail")));
    assert_eq!(twins(&before, &after), ["mail was a", "mail was a", "shop was b", "shop was b"]);
    assert_eq!(problems(&before, &after), [""; 0]);

    let alike = |one, other| services(&[(one, "GET /a", 0, 1), (other, "GET /a", 0, 50)]);
    let (before, after) = (alike(Some("a"), Some("b")), alike(Some("c"), Some("d")));
    assert_eq!(twins(&before, &after), ["c was absent", "d was absent"]);
}

#[test]
fn an_endpoint_without_a_service_stands_only_for_services_that_its_run_does_not_name() {
    let run = |native| services(&[(native, "GET /a", 9, 1), (Some("python"), "GET /a", 0, 100)]);
    let (before, after) = (run(None), run(Some("shop")));
    assert_eq!(twins(&before, &after), ["python was python", "shop was unnamed"]);
    assert_eq!(problems(&before, &after), [""; 0]);
}
