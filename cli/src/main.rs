//! The `spanscope` command.

mod commands;
mod config;
mod demo;
mod input;
mod output;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use spanscope_analyzer::text::printable;

/// Bad usage or unreadable input, as clap also has it.
const FAILURE: u8 = 2;

/// Names the N+1 loops, serial calls and hotspots of a service, ranked by time share.
#[derive(Parser)]
#[command(name = "spanscope", version)]
enum Command {
    /// Profile a small built-in workload, to see what a report looks like
    Demo(commands::demo::Demo),
    /// Record a program, then print its report and write its flamegraph
    Run(commands::run::Run),
    /// Print the findings, endpoints, statements and queues of a capture
    Report(commands::report::Report),
    /// Draw a capture as a flamegraph
    Flame(commands::flame::Flame),
    /// Receive spans from any OpenTelemetry SDK or Collector, then print their report
    Listen(commands::listen::Listen),
    /// Print what a rule finds, why it matters and how to fix it
    Explain(commands::explain::Explain),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(demo) => demo.execute(),
        Command::Run(run) => run.execute(),
        Command::Report(report) => report.execute().map(|()| ExitCode::SUCCESS),
        Command::Explain(explain) => explain.execute().map(|()| ExitCode::SUCCESS),
        Command::Listen(listen) => listen.execute().map(|()| ExitCode::SUCCESS),
        Command::Flame(flame) => flame.execute().map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        tell(format_args!("{error:#}"));
        ExitCode::from(FAILURE)
    })
}

/// One line on standard error, which may be closed.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "spanscope: {}", printable(&message.to_string()));
}
