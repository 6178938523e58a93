use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;
use spanscope_analyzer::compare::check;
use spanscope_analyzer::text::counted;

use crate::input::{Inputs, Selection};
use crate::output::{Destination, Format, content};

#[derive(clap::Args)]
pub struct Check {
    /// The run to check: any inputs, or a saved JSON report
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Also fail on a new finding or a real slowdown since this run or saved JSON report
    #[arg(long, value_name = "INPUT")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let (inputs, earlier) =
            (Inputs::find(&self.inputs)?, Inputs::find(self.baseline.as_slice())?);
        let destination = Destination::new(self.output, &[&inputs, &earlier])?;
        let options = self.selection.options()?;
        let run = inputs.baseline(options.clone())?;
        let baseline = self.baseline.map(|_| earlier.baseline(options.clone())).transpose()?;
        let breaches = check(&run, baseline.as_ref(), &options.config);

        for name in baseline.iter().flat_map(|baseline| baseline.only_here(&run)) {
            crate::tell(format_args!("{name} is in the baseline, but not in this run"));
        }

        let budgets = options.config.budget.len() as u64;
        let measures = Vec::from_iter(
            [
                (budgets > 0).then(|| counted(budgets, "budget")),
                baseline.map(|_| "the baseline".to_owned()),
            ]
            .into_iter()
            .flatten(),
        );
        ensure!(
            !measures.is_empty() || !breaches.is_empty(),
            "there is nothing to check against: give --baseline, or put a [[budget]] in spanscope.toml"
        );
        let against = if measures.is_empty() {
            String::new()
        } else {
            format!(" against {}", measures.join(" and "))
        };
        let scope = format!("{} checked{against}", counted(run.endpoints.len() as u64, "endpoint"));
        let result = json!({"schema": 1, "passed": breaches.is_empty(), "problems": breaches});
        destination.write_as(self.format, &result, |page| {
            content::check::write(page, &breaches, &scope)
        })?;
        Ok(ExitCode::from(u8::from(!breaches.is_empty())))
    }
}
