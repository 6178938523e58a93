mod child;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::SystemTime;

use anyhow::{Context, Result};
use spanscope_analyzer::Options;

use super::flame::DEFAULT_SVG;
use crate::input::{Inputs, Selection};
use crate::output::stacks::View;
use crate::output::{Destination, svg, text};
use crate::{FAILURE, tell};

pub const DEFAULT_CAPTURES: &str = "spanscope-captures";

#[derive(clap::Args)]
pub struct Run {
    /// The program and its arguments, such as: -- cargo run --release
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub detail: text::Detail,
    /// Keep this run's captures in a new folder inside this one
    #[arg(long, value_name = "FOLDER", default_value = DEFAULT_CAPTURES)]
    pub captures: PathBuf,
    /// Write the flamegraph to this file
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_SVG)]
    pub output: PathBuf,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let options = self.selection.options()?;
        let folder =
            new_folder(&self.captures).with_context(|| self.captures.display().to_string())?;
        let program = self.command[0].display();
        let mut command = Command::new(&self.command[0]);
        // The program may change its working directory.
        command.args(&self.command[1..]).env("SPANSCOPE_OUT", std::path::absolute(&folder)?);
        let status = child::run(&mut command);
        // Only an empty folder can be removed.
        let is_empty = fs::remove_dir(&folder).is_ok();
        let status = status.with_context(|| format!("cannot run {program}"))?;
        if is_empty {
            tell(format_args!(
                "nothing was recorded: {program} ended without starting the profiler. Call \
                 `spanscope::init()` at the top of `main`, and see that SPANSCOPE_OUT reaches the \
                 process (sudo and containers drop it)."
            ));
        } else if let Err(error) =
            self.present(&folder, Options { were_stopped: status > 128, ..options })
        {
            tell(format_args!("{error:#}"));
            tell(format_args!("the capture is kept in {}", folder.display()));
            return Ok(ExitCode::from(if status == 0 { FAILURE } else { status }));
        }
        Ok(ExitCode::from(status))
    }

    fn present(&self, folder: &Path, options: Options) -> Result<()> {
        let inputs = Inputs::find(&[folder.to_owned()])?;
        let report = self.detail.sorted(inputs.analyze(options)?);
        let screen = Destination::StandardOutput;
        screen.write_styled(&format!(
            "\n{}\n",
            text::render(&report, &self.detail, screen.width())
        ))?;
        let mut files = vec![("Capture", folder)];
        if report.input.requests > 0 {
            let picture = svg::render(&report, View::Critical)?;
            Destination::new(Some(self.output.clone()), &inputs)?.write(&picture)?;
            files.push(("Flamegraph", &self.output));
        }
        screen.write_styled(&text::render_files(&files))
    }
}

/// Makes a folder that is named after the present time, and that git ignores.
fn new_folder(parent: &Path) -> std::io::Result<PathBuf> {
    if !parent.exists() {
        fs::create_dir_all(parent)?;
        fs::write(parent.join(".gitignore"), "*\n")?;
    }
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let prefix = format!("{}-", now.replace(':', "").trim_end_matches('Z'));
    let name = tempfile::Builder::new().prefix(&prefix).rand_bytes(3).tempdir_in(parent)?.keep();
    Ok(parent.join(name.file_name().unwrap_or_default()))
}
