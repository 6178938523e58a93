use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use spanscope_analyzer::compare;

use crate::input::{Inputs, Selection};
use crate::output::detail::DEFAULT_TOP;
use crate::output::{Destination, Format, content, svg};

#[derive(clap::Args)]
pub struct Diff {
    /// The earlier run: any input, or a saved JSON report
    before: PathBuf,
    /// The later run
    after: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Show at most this many of each list; JSON has all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: NonZeroUsize,
    /// How to write it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file; one that ends in .svg gets a differential flamegraph
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Diff {
    pub fn execute(self) -> Result<()> {
        let (before, after) = (Inputs::find(&[self.before])?, Inputs::find(&[self.after])?);
        let is_picture = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|it| it.eq_ignore_ascii_case("svg"));
        let mut destination = Destination::new(self.output, &[&before, &after])?;
        let options = self.selection.options()?;
        let thresholds = options.config.thresholds;
        let (before, after) = (before.baseline(options.clone())?, after.baseline(options)?);
        if is_picture {
            destination.write(&svg::render_diff(&before, &after, &thresholds)?)?;
            destination = Destination::StandardOutput;
        }
        let diff = compare::Diff::new(&before, &after, &thresholds);
        destination
            .write_as(self.format, &diff, |page| content::diff::write(page, &diff, self.top.get()))
    }
}
