#[cfg_attr(not(unix), path = "plain_child.rs")]
mod child;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
pub mod witness;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use spanscope_analyzer::Options;

use super::recorded::Recorded;
use crate::output::Destination;
use crate::{FAILURE, tell};

#[derive(clap::Args)]
pub struct Run {
    /// The program and its arguments, such as: -- cargo run --release
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub recorded: Recorded,
}

impl Run {
    /// Standard output is the program's alone, since whatever reads it may expect only its logs.
    pub fn execute(self) -> Result<ExitCode> {
        self.report_to(&Destination::StandardError)
    }

    pub fn report_to(self, screen: &Destination) -> Result<ExitCode> {
        let options = self.recorded.selection.options()?;
        let supervisor = child::Supervisor::new();
        let folder = self.recorded.new_folder()?;
        let program = self.command[0].display();
        let mut command = Command::new(&self.command[0]);
        // The program may change its working directory.
        command.args(&self.command[1..]).env("SPANSCOPE_OUT", std::path::absolute(&folder)?);
        let status = supervisor.run(&mut command);
        // Only an empty folder can be removed.
        let is_empty = fs::remove_dir(&folder).is_ok();
        let status = status.with_context(|| format!("cannot run {program}"))?;
        if is_still_recorded_to(&folder) {
            tell(format_args!(
                "{program} has left a process running, whose work from now on is not in this \
                 report. Once it has stopped, use `spanscope report {}`.",
                folder.display()
            ));
        }
        if is_empty {
            tell(format_args!(
                "nothing was recorded: {program} ended without starting the profiler. Call \
                 `spanscope::init()` at the top of `main`, and see that SPANSCOPE_OUT reaches the \
                 process (sudo and containers drop it)."
            ));
        } else if let Err(error) = self.recorded.present(
            &folder,
            Options { were_stopped: status > 128, ..options },
            screen,
        ) {
            tell(format_args!("{error:#}"));
            tell(format_args!("the capture is kept in {}", folder.display()));
            return Ok(ExitCode::from(if status == 0 { FAILURE } else { status }));
        }
        Ok(ExitCode::from(status))
    }
}

/// A recorded process keeps a lock on its capture, and those that it forks inherit it.
fn is_still_recorded_to(folder: &Path) -> bool {
    let is_locked =
        |capture: fs::File| matches!(capture.try_lock(), Err(fs::TryLockError::WouldBlock));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| fs::File::open(entry.path()).ok()).any(is_locked)
}
