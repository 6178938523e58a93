use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::output::Destination;

macro_rules! pages {
    ($($rule:literal),*) => { [$(($rule, include_str!(concat!("../../rules/", $rule, ".md")))),*] };
}

const PAGES: &[(&str, &str)] = &pages![
    "n-plus-one",
    "capped-concurrency",
    "fan-out",
    "repeated-call",
    "serial-calls",
    "blocking-poll",
    "executor-queue",
    "pool-wait",
    "contention",
    "shard-skew",
    "offset-paging",
    "large-result",
    "shard-scatter",
    "cache-stampede",
    "cacheable-call",
    "hot-key",
    "hotspot",
    "stalled",
    "backlog"
];

#[derive(clap::Args)]
pub struct Explain {
    /// The rule, as a finding names it; without one, all are listed
    #[arg(value_parser = PossibleValuesParser::new(PAGES.iter().map(|(rule, _)| rule)))]
    rule: Option<String>,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        // A page's first line after its title says what the rule finds.
        let entry = |(rule, page): &(&str, &str)| {
            format!("{rule:<19} {}\n", page.lines().nth(2).unwrap_or_default())
        };
        let text = match PAGES.iter().find(|(rule, _)| Some(*rule) == self.rule.as_deref()) {
            Some((_, page)) => page.to_string(),
            None => PAGES.iter().map(entry).collect(),
        };
        Destination::StandardOutput.write(text.as_bytes())
    }
}
