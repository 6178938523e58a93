//! A saved report with a baseline of version 1, which every release must compare a run with.

use spanscope_analyzer::compare::{Diff, check};
use spanscope_analyzer::config::Config;
use spanscope_analyzer::report::Baseline;
use spanscope_analyzer::{Analysis, Options};

const CAPTURE: &[u8] = include_bytes!("version-1.spanscope");
/// The report on that capture from the first release, which gave native captures no service.
const SAVED: &[u8] = include_bytes!("version-1.json");

/// The baseline of the capture, as the run of a service with this name.
fn run_of(service: &str) -> Baseline {
    let mut analysis = Analysis::new(Options::default());
    analysis.read(&format!("{service}.spanscope"), CAPTURE).unwrap();
    let mut run = analysis.finish().unwrap().baseline;
    run.endpoints.iter_mut().for_each(|it| it.service = Some(service.into()));
    run.causes.iter_mut().for_each(|it| it.service = Some(service.into()));
    run
}

fn assert_unchanged(before: &Baseline, after: &Baseline) {
    let config = Config::default();
    let Diff { endpoints, findings, only_before, only_after, .. } =
        Diff::new(before, after, &config.thresholds);
    assert!(matches!(&endpoints[..], [only] if !only.has_changed()), "{endpoints:?}");
    assert!(only_before.is_empty() && only_after.is_empty());
    assert_eq!([findings.new.len(), findings.fixed.len(), findings.remaining.len()], [0, 0, 2]);
    assert!(check(after, Some(before), &config).is_empty());
}

#[test]
fn a_saved_report_without_services_matches_a_run_that_has_one() {
    let (saved, run) = (Baseline::from_report(SAVED).unwrap(), run_of("shop"));
    assert_unchanged(&saved, &run);
    assert_unchanged(&run, &saved);
}

#[test]
fn a_run_matches_the_same_service_under_another_name() {
    assert_unchanged(&run_of("before"), &run_of("after"));
}
