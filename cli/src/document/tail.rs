//! The section of a report on what the slowest requests do that usual ones do not.

use spanscope_analyzer::report::{Endpoint, Group, TailCause};
use spanscope_analyzer::text::{duration, mean};

use super::Block;
use super::report::Context;
use super::text::{Style, Text, shortened};

/// A tail that is less than this many times the median is not worth a look.
const MIN_RATIO: f64 = 1.5;

pub(super) fn section(context: &Context<'_>, group: Group) -> Vec<Block> {
    let endpoints = context.endpoints(group).take(context.max_findings);
    let mut blocks = Vec::from_iter(endpoints.filter_map(|it| breakdown(context, it)));
    if !blocks.is_empty() {
        blocks.insert(0, Block::Heading("The slowest 1%".to_owned()));
    }
    blocks
}

fn breakdown(context: &Context<'_>, endpoint: &Endpoint) -> Option<Block> {
    let tail = endpoint.tail.as_ref().filter(|it| !it.causes.is_empty())?;
    let name = context.services.qualify(&shortened(&endpoint.name), endpoint.service.as_deref());
    let (slowest, median) = (duration(tail.slowest_ms), duration(tail.median_ms));
    (tail.slowest_ms >= tail.median_ms * MIN_RATIO).then(|| Block::Breakdown {
        lead: Text::of(Style::Name, name)
            .then(Style::Plain, format!(": {slowest}, against {median} at the median")),
        items: tail.causes.iter().map(item).collect(),
    })
}

fn item(cause: &TailCause) -> (String, Text) {
    let mut text = Text::of(Style::Name, shortened(&cause.name));
    let (often, usual) = (mean(cause.slowest_count), mean(cause.median_count));
    if often != usual {
        text = text.then(Style::Plain, format!(" (×{often}, against ×{usual})"));
    }
    (format!("+{}", duration(cause.extra_ms)), text)
}
