use std::sync::Arc;

use spanscope_analyzer::compare::Breach;
use spanscope_analyzer::text::counted;

use crate::output::layout::{Fact, Kind, Layout};

/// `scope` says what was checked.
pub fn write(page: &mut dyn Layout, breaches: &[Breach], scope: &str) {
    page.sentence(&match breaches.len() {
        0 => format!("Passed: {scope}."),
        count => format!("Failed with {}: {scope}.", counted(count as u64, "problem")),
    });
    for breach in breaches {
        page.entry(&breach.problem);
        write_subjects(page, &breach.subjects, breach.location.as_deref());
    }
}

pub fn write_subjects(page: &mut dyn Layout, subjects: &[Arc<str>], location: Option<&str>) {
    subjects.iter().for_each(|subject| page.fact(&Fact::subject(subject)));
    location.into_iter().for_each(|place| page.fact(&Fact::new("where", Kind::Place, place)));
}
