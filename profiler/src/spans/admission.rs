//! Decides what is recorded when not everything can be. Whole requests are left out, never parts
//! of one, so that what is recorded stays true.

use spanscope_format::{LONG_LIVED, Nanos};

use crate::transport::buffer::Pressure;

/// Whether a span or call is recorded, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Recorded,
    SampledOut,
    /// There was no room for it.
    Dropped,
}

/// What asks to be admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Newcomer {
    Span,
    ServerSpan,
    Call,
}

/// What admission needs to know of a newcomer's parent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parent {
    pub admission: Admission,
    pub in_request: bool,
    pub age: Nanos,
}

/// A newcomer that is part of its parent's request shares the parent's fate. One that begins a
/// request or a job is decided for itself, by the pressure and then by chance.
#[inline]
pub(crate) fn admit(
    newcomer: Newcomer,
    parent: Option<Parent>,
    pressure: Pressure,
    sample: f64,
) -> Admission {
    let belongs_to = |parent: &Parent| {
        let is_left_out = parent.admission != Admission::Recorded;
        parent.in_request
            || newcomer != Newcomer::ServerSpan && (is_left_out || parent.age < LONG_LIVED)
    };
    match parent.filter(belongs_to) {
        Some(parent) if parent.admission != Admission::Recorded => parent.admission,
        Some(_) if pressure == Pressure::Full => Admission::Dropped,
        Some(_) => Admission::Recorded,
        None if pressure != Pressure::None => Admission::Dropped,
        // Sampling single calls would falsify the counts of loops.
        None if newcomer != Newcomer::Call && sample < 1.0 && !draw(sample) => {
            Admission::SampledOut
        }
        None => Admission::Recorded,
    }
}

/// Whether a span that was left out is recorded after all. A span that lives long outside any
/// request is a job or a worker's loop. The analyzer gives those no sampling weight, so it relies
/// on all of them being there.
#[inline]
pub(crate) fn is_admitted_late(
    age: Nanos,
    in_request: bool,
    pressure: impl Fn() -> Pressure,
) -> bool {
    age >= LONG_LIVED && !in_request && pressure() == Pressure::None
}

fn draw(chance: f64) -> bool {
    fastrand::Rng::new().f64() < chance
}

#[cfg(test)]
mod tests {
    use super::Admission::*;
    use super::*;

    fn under(admission: Admission, in_request: bool, age: Nanos) -> Option<Parent> {
        Some(Parent { admission, in_request, age })
    }

    #[test]
    fn under_pressure_requests_finish_and_nothing_new_begins() {
        let admit = |newcomer, parent| admit(newcomer, parent, Pressure::High, 1.0);
        assert_eq!(admit(Newcomer::Span, None), Dropped);
        assert_eq!(admit(Newcomer::Span, under(Recorded, true, LONG_LIVED)), Recorded);
        assert_eq!(admit(Newcomer::Call, under(Recorded, false, Nanos(5))), Recorded);
        assert_eq!(admit(Newcomer::Span, under(Recorded, false, LONG_LIVED)), Dropped);
        assert_eq!(admit(Newcomer::ServerSpan, under(Recorded, false, Nanos(5))), Dropped);
    }

    #[test]
    fn a_full_buffer_takes_nothing() {
        let parent = under(Recorded, true, Nanos(5));
        assert_eq!(admit(Newcomer::Call, parent, Pressure::Full, 1.0), Dropped);
    }

    #[test]
    fn children_follow_their_request_and_a_request_is_drawn_for_itself() {
        let admit = |newcomer, parent, sample| admit(newcomer, parent, Pressure::None, sample);
        assert_eq!(admit(Newcomer::Span, None, 0.0), SampledOut);
        assert_eq!(admit(Newcomer::Span, under(Recorded, true, Nanos(5)), 0.0), Recorded);
        assert_eq!(admit(Newcomer::Call, under(SampledOut, true, Nanos(5)), 1.0), SampledOut);
        assert_eq!(admit(Newcomer::ServerSpan, under(SampledOut, false, Nanos(5)), 1.0), Recorded);
    }
}
