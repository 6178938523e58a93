//! `spanscope explain`: prints a rule's page, or lists the rules.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use spanscope_analyzer::report::Rule;

use crate::output::Destination;

#[derive(clap::Args)]
pub struct Explain {
    /// The rule, as a finding names it; without one, all are listed
    #[arg(value_parser = PossibleValuesParser::new(Rule::all().map(Rule::name)))]
    rule: Option<String>,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let width = Rule::all().map(|rule| rule.name().len()).max().unwrap_or_default();
        let text = match Rule::all().find(|rule| Some(rule.name()) == self.rule.as_deref()) {
            Some(rule) => rule.page().to_owned(),
            None => Rule::all().map(|it| format!("{it:<width$}  {}\n", it.summary())).collect(),
        };
        Destination::StandardOutput.write(text.as_bytes())
    }
}
