//! A capture in format 1, which every release must open.

use spanscope_analyzer::report::Rule;
use spanscope_analyzer::{Analysis, Error, Options, Report};

/// `product-page --panel=order --requests=2`
const VERSION_1: &[u8] = include_bytes!("version-1.spanscope");

fn report(capture: &[u8]) -> Result<Report, Error> {
    let mut analysis = Analysis::new(Options::default());
    analysis.read("capture", capture)?;
    analysis.finish()
}

#[test]
fn it_opens_whole() {
    let report = report(VERSION_1).unwrap();
    assert!(
        report.input.complete && report.input.warnings.is_empty() && report.has(Rule::ShardScatter)
    );
    assert_eq!(
        (report.input.spans, report.input.requests, report.statement_count(), report.queues.len()),
        (36, 2, 32, 1)
    );
    assert_eq!(report.endpoints[0].latency.max_ms, 5.364851);
}

#[test]
fn cut_or_changed_at_any_byte_it_is_refused_or_says_so() {
    for at in 0..VERSION_1.len() {
        let mut changed = VERSION_1.to_vec();
        changed[at] ^= 1 << (at % 8);
        for input in
            [&VERSION_1[..at], &changed].into_iter().filter_map(|it| Some(report(it).ok()?.input))
        {
            assert!(!input.complete && !input.warnings.is_empty(), "byte {at}: {input:?}");
        }
    }
}

#[test]
fn a_report_on_the_way_changes_no_later_report() {
    let json = |report: Report| serde_json::to_string(&report).unwrap();
    let stacks = b"job;load 70\njob;store 30\n".as_slice();
    let [mut interrupted, mut plain] = [(); 2].map(|()| Analysis::new(Options::default()));
    assert_eq!(interrupted.report().unwrap().input.requests, 0);
    interrupted.read("capture", VERSION_1).unwrap();
    assert_eq!(json(interrupted.report().unwrap()), json(report(VERSION_1).unwrap()));
    interrupted.read("stacks", stacks).unwrap();

    plain.read("capture", VERSION_1).unwrap();
    plain.read("stacks", stacks).unwrap();
    assert_eq!(json(interrupted.finish().unwrap()), json(plain.finish().unwrap()));
}
