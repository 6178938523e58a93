use std::io::Read;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::Sandbox;

#[test]
fn the_demo_finds_what_is_planted_and_leaves_a_capture_and_a_flamegraph() {
    let sandbox = Sandbox::new();
    let text = sandbox.run(&["demo"]);
    assert!(
        text.contains("n-plus-one in GET /orders") && text.contains("40 calls a request"),
        "{text}"
    );
    assert!(text.contains("cli/src/demo/shop.rs:") && text.contains("(most_similar)"), "{text}");
    assert!(sandbox.read("spanscope-demo.svg").ends_with(b"</svg>"));
    let capture = text.lines().find_map(|line| line.strip_prefix("Capture")).unwrap().trim();
    assert!(
        sandbox
            .run(&["flame", capture, "--view", "busy", "--format", "folded"])
            .contains("catalog;most_similar ")
    );
}

#[test]
fn the_exit_status_is_passed_on_and_an_empty_recording_is_explained() {
    let output = Sandbox::new().output(&["run", "--", "sh", "-c", "exit 7"]);
    assert_eq!(output.status.code(), Some(7));
    assert!(String::from_utf8(output.stderr).unwrap().contains("spanscope::init()"));
}

#[test]
fn a_missing_program_is_named() {
    assert!(Sandbox::new().error(&["run", "--", "./absent"]).contains("cannot run ./absent"));
}

#[test]
fn signals_are_passed_on() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&["run", "--", "sh", "-c", "echo; exec sleep 60"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
    }
}
