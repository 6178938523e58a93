//! Random programs log, export and propagate the same with the profiler as without it.

use std::process::{Command, Output};

use serde_json::Value;
use spanscope_fixtures::Recording;

fn program(way: &str, filter: &str, seed: u64) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example"));
    command.args(["random", way, filter, &seed.to_string()]).env("NO_COLOR", "1");
    command.env_remove("SPANSCOPE_OUT");
    command
}

fn run(command: &mut Command, filter: &str) -> Output {
    let output = command.env("RUST_LOG", filter).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}

/// Without the times and the process's id, and with JSON's fields in one order.
fn lines(output: &Output) -> Vec<String> {
    let steady = |line: &str| match serde_json::from_str(line) {
        Ok(Value::Object(mut fields)) => {
            fields.retain(|name, _| !matches!(&**name, "time" | "pid" | "elapsed_milliseconds"));
            fields.sort_keys();
            Value::Object(fields).to_string()
        }
        _ if line.starts_with(char::is_numeric) => line.split_once(' ').unwrap().1.to_owned(),
        _ => line.to_owned(),
    };
    str::from_utf8(&output.stdout).unwrap().lines().map(steady).collect()
}

fn assert_same(plain: &str, way: &str, filters: &[&str]) {
    for (filter, seed) in filters.iter().flat_map(|filter| (0..2).map(move |seed| (filter, seed))) {
        let expected = lines(&run(&mut program(plain, filter, seed), filter));
        assert!(expected.len() > 100, "{filter}: {expected:?}");
        let recorded = Recording::made_by(&mut program(way, filter, seed), |it| run(it, filter));
        assert!(recorded.frame("nested").count > 50);
        let unrecorded = run(&mut program(way, filter, seed), filter);
        for (state, output) in [("off", &unrecorded), ("on", &recorded.output)] {
            let (actual, case) = (lines(output), format!("{way}, {filter}, seed {seed}, {state}"));
            for (number, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                assert_eq!(actual, expected, "{case}, line {number}");
            }
            assert_eq!(actual.len(), expected.len(), "{case}");
        }
    }
}

const BY_LEVEL: [&str; 4] = ["info", "error", "warn,other=trace", "trace"];
const BY_SPAN: [&str; 2] = ["warn,[marked]=info", "warn,[marked]=debug"];

#[test]
fn under_init() {
    assert_same("plain-init", "init", &BY_LEVEL);
}

#[test]
fn under_init_with() {
    assert_same("plain-global", "init-with", &[&BY_LEVEL[..], &BY_SPAN].concat());
}

#[test]
fn under_layer() {
    assert_same("plain-per-layer", "layer", &[&BY_LEVEL[..], &BY_SPAN].concat());
}
