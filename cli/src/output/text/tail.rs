use spanscope_analyzer::Report;
use spanscope_analyzer::report::Group;
use spanscope_analyzer::text::{duration, mean};

use super::page::Page;
use crate::output::layout::{Layout, shortened};

/// A tail that is less than this many times the median is not worth a look.
const MIN_RATIO: f64 = 1.5;

pub fn write(page: &mut Page, report: &Report, group: Group) {
    let endpoints = report.endpoints.iter().filter(|it| it.group == group).take(page.top);
    let tails = endpoints.filter_map(|endpoint| Some((&endpoint.name, endpoint.tail.as_ref()?)));
    let tails = tails.filter(|(_, tail)| {
        tail.slowest_ms >= tail.median_ms * MIN_RATIO && !tail.causes.is_empty()
    });
    for (at, (name, tail)) in tails.enumerate() {
        if at == 0 {
            page.heading("THE SLOWEST 1%");
        }
        let (slowest, median) = (duration(tail.slowest_ms), duration(tail.median_ms));
        page.paragraph(
            "",
            &format!("{}: {slowest}, against {median} at the median", shortened(name)),
        );
        for cause in &tail.causes {
            let (often, usual) = (mean(cause.slowest_count), mean(cause.median_count));
            let repeats = if often == usual {
                String::new()
            } else {
                format!(" (×{often}, against ×{usual})")
            };
            let extra = format!("+{}", duration(cause.extra_ms));
            page.paragraph(
                &format!("{extra:>10}  "),
                &format!("{}{repeats}", shortened(&cause.name)),
            );
        }
    }
}
