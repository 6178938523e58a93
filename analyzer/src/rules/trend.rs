//! Shows how a call's duration depends on one of its figures, such as its offset or its rows.

use spanscope_format::Nanos;

/// The sample is halved at this size, which bounds its memory.
const MAX_POINTS: usize = 2_048;
/// Each third needs two points.
const MIN_POINTS: usize = 6;

/// An even sample of the calls.
#[derive(Default)]
pub(super) struct Trend {
    points: Vec<(u64, Nanos)>,
    seen: u64,
    /// One call in two to the power of this is kept.
    halvings: u32,
}

impl Trend {
    pub fn add(&mut self, figure: u64, duration: Nanos) {
        self.seen += 1;
        if self.seen.trailing_zeros() >= self.halvings {
            self.points.push((figure, duration));
        }
        if self.points.len() == MAX_POINTS {
            self.points = self.points.iter().copied().skip(1).step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// The median figure and duration in the lowest, middle and highest third of the figures.
    /// Medians are used so that a few slow calls do not move them.
    pub fn thirds(&self) -> Option<[(u64, Nanos); 3]> {
        let mut points = self.points.clone();
        points.sort_by_key(|(figure, _)| *figure);
        let count = Some(points.len()).filter(|count| *count >= MIN_POINTS)?;
        Some([0, 1, 2].map(|third| {
            let points = &mut points[third * count / 3..(third + 1) * count / 3];
            let middle = (points.len() - 1) / 2;
            let figure = points[middle].0;
            (figure, points.select_nth_unstable_by_key(middle, |(_, duration)| *duration).1.1)
        }))
    }
}
