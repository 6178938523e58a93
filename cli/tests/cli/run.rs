//! `run`, and how it treats the program that it starts.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::ptr::null_mut;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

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

const SPANSCOPE: &str = env!("CARGO_BIN_EXE_spanscope");

/// Prints the name of each signal that it gets, and ends at SIGUSR2.
const SIGNAL_PRINTER: &str = r#"
    ulimit -c 0
    for name in HUP INT QUIT TERM USR1; do trap "echo $name" $name; done
    trap 'exit 0' USR2
    turns=$(seq 1200)
    echo ready
    for _ in $turns; do sleep 0.05; done
"#;

/// Runs `script` under `spanscope run`, after a shell has done `set_up`.
fn run_after(sandbox: &Sandbox, set_up: &str, script: &str) -> Command {
    let mut command = Command::new("sh");
    let outer = format!(r#"{set_up} exec "$0" run -- sh -c "$1" "$0""#);
    command.current_dir(&sandbox.0).args(["-c", &outer, SPANSCOPE, script]);
    command
}

/// `spanscope run` in a process group of its own, around `SIGNAL_PRINTER`.
struct Job {
    run: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Job {
    fn start(command: &mut Command) -> Self {
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(run.stdout.take().unwrap()).lines();
        let mut job = Self { run, lines };
        job.expect("ready");
        job
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.run)
    }

    #[track_caller]
    fn expect(&mut self, line: &str) {
        assert_eq!(self.lines.next().map(Result::unwrap).as_deref(), Some(line));
    }

    /// Ends the program with SIGUSR2. Signals are passed on in order, so any other that `run` still
    /// holds would be printed first.
    #[track_caller]
    fn expect_no_more(mut self) {
        kill_process(self.pid(), Signal::USR2).unwrap();
        assert_eq!(Vec::from_iter(self.lines.map(Result::unwrap)), [""; 0]);
        assert_eq!(self.run.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_signal_to_the_group_or_to_run_alone_reaches_the_program_once() {
    let signals = [
        (Signal::TERM, "TERM"),
        (Signal::INT, "INT"),
        (Signal::HUP, "HUP"),
        (Signal::QUIT, "QUIT"),
    ];
    for (signal, name) in signals {
        let sandbox = Sandbox::new();
        let mut job = Job::start(run_after(&sandbox, "", SIGNAL_PRINTER).process_group(0));
        kill_process_group(job.pid(), signal).unwrap();
        job.expect(name);
        kill_process(job.pid(), Signal::USR1).unwrap();
        job.expect("USR1");
        kill_process(job.pid(), signal).unwrap();
        job.expect(name);
        job.expect_no_more();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_has_left_the_group_still_gets_the_groups_signal() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "--", "setsid", "sh", "-c", SIGNAL_PRINTER]);
    let mut job = Job::start(command.process_group(0));
    kill_process_group(job.pid(), Signal::TERM).unwrap();
    job.expect("TERM");
    job.expect_no_more();
}

#[test]
fn ignored_signals_stay_ignored() {
    let sandbox = Sandbox::new();
    // A shell cannot trap a signal that was ignored when it started, so it prints none of those.
    let mut command = run_after(&sandbox, "trap '' HUP INT QUIT;", SIGNAL_PRINTER);
    let job = Job::start(command.process_group(0));
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT] {
        kill_process(job.pid(), signal).unwrap();
        kill_process_group(job.pid(), signal).unwrap();
    }
    job.expect_no_more();
}

#[test]
#[cfg(target_os = "linux")]
fn the_program_starts_with_the_signal_state_that_it_would_have_had() {
    let sandbox = Sandbox::new();
    let state = |wrapper: &[&str]| {
        let mut command = Command::new("env");
        command.current_dir(&sandbox.0).args(["--ignore-signal=HUP,CHLD", "--block-signal=USR1"]);
        let output = command.args(wrapper).args(["grep", "^Sig[BI]", "/proc/self/status"]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(state(&[SPANSCOPE, "run", "--"]), state(&[]));
}

#[test]
#[allow(unsafe_code)]
fn the_program_reads_the_terminal_and_gets_ctrl_c_once() {
    let sandbox = Sandbox::new();
    let script = format!(r#"read word; [ "$word" = go ] || exit 1; {SIGNAL_PRINTER}"#);
    let mut command = run_after(&sandbox, "", &script);
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the pointers are null or to values that live through the call, the two descriptors
    // are new, and the calls after the fork are async-signal-safe.
    let mut keyboard = unsafe {
        assert_eq!(
            libc::openpty(&mut keyboard, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        command.stdin(File::from_raw_fd(terminal)).pre_exec(|| {
            libc::setsid();
            libc::ioctl(0, libc::TIOCSCTTY as _, 0);
            Ok(())
        });
        File::from_raw_fd(keyboard)
    };
    keyboard.write_all(b"go\n").unwrap();
    let mut job = Job::start(&mut command);
    keyboard.write_all(b"\x03").unwrap();
    job.expect("INT");
    job.expect_no_more();
}

#[test]
fn run_itself_outlives_a_limit_on_the_size_of_files() {
    let output = run_after(&Sandbox::new(), "ulimit -f 0;", "exit 7").output().unwrap();
    assert_eq!(output.status.code(), Some(7));
}

#[test]
fn standard_output_is_the_programs_alone() {
    let script = r#"echo '{"level":"info"}'; "$0" demo --workload >/dev/null"#;
    let output = run_after(&Sandbox::new(), "", script).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "{\"level\":\"info\"}\n");
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(report.contains("n-plus-one in GET /orders") && !report.contains("left a process"));
}

#[test]
fn a_recorded_process_that_outlives_the_program_is_mentioned() {
    let script = r#"
        "$0" demo --workload >/dev/null 2>&1 &
        until [ -s "$SPANSCOPE_OUT"/*.spanscope ]; do sleep 0.01; done
        kill -STOP $!
        echo $!
    "#;
    let output = run_after(&Sandbox::new(), "", script).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    let daemon = Pid::from_raw(stdout.lines().next().unwrap().parse().unwrap()).unwrap();
    kill_process(daemon, Signal::KILL).unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("has left a process running"));
}
