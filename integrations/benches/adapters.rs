//! The CPU time that recording adds to one call through each library, writer thread included. Run
//! it through `scripts/with-servers`.

use std::process::Command;

use spanscope_fixtures::Recording;

const LIBRARIES: [&str; 9] = [
    "rusqlite",
    "diesel",
    "diesel-async",
    "tokio-postgres",
    "sqlx",
    "sea-orm",
    "redis",
    "reqwest-tracing",
    "tonic",
];
const ROUNDS: usize = 9;

fn main() {
    println!("| Library | CPU per call, µs | Recording adds, µs |\n|---|--:|--:|");
    for library in LIBRARIES {
        let calls = if matches!(library, "rusqlite" | "diesel") { "100000" } else { "4000" };
        let command = || {
            let mut command = Command::new(env!("CARGO_BIN_EXE_example"));
            command.arg(library).env("CALLS", calls).env("RUST_LOG", "off");
            command
        };
        let mut rounds = [(); ROUNDS].map(|()| {
            let plain = String::from_utf8(command().output().unwrap().stdout).unwrap();
            let plain: f64 = plain.trim().strip_prefix("cpu_ns ").unwrap().parse().unwrap();
            let recorded = Recording::made_by(&mut command(), |command| {
                command.env("RUST_LOG", "off").output().unwrap()
            });
            (plain / 1e3, (recorded.printed("cpu_ns") - plain) / 1e3)
        });
        rounds.sort_by(|a, b| a.1.total_cmp(&b.1));
        println!("| {library} | {:.1} | {:.1} |", rounds[ROUNDS / 2].0, rounds[ROUNDS / 2].1);
    }
}
