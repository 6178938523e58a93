//! Run through `scripts/with-servers`.

use std::process::Command;

use spanscope_analyzer::{Analysis, Options};

#[test]
fn sqlx_0_8_is_recorded_and_env_logger_logs_what_it_did() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("run.spanscope");
    let logs = |argument| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spanscope-older"));
        let output = command
            .arg(argument)
            .env("RUST_LOG", "info")
            .env("SPANSCOPE_OUT", &capture)
            .output()
            .unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let before = logs("before");
    assert_eq!((before.lines().count(), logs("after")), (24, before));

    let bytes = std::fs::read(capture).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    let mut analysis = Analysis::new(Options::default());
    analysis.read("capture", &bytes[..]).unwrap();
    let report = analysis.finish().unwrap();
    let finding = report.findings.iter().find(|it| it.calls_per_request == 12.0).unwrap();
    assert_eq!(finding.subject, "SELECT ?::bigint AS pet, ? AS owner");
    assert_eq!(&*finding.location.as_ref().unwrap().span, "spanscope_older::main");
    assert_eq!((report.statements[0].count, report.statements[0].mean_rows), (12, Some(1.0)));
}
