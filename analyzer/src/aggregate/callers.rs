//! Chooses among the places in the code from which one call is made.
//!
//! The recorder takes the stacks of only some calls from each place. The calls that follow in
//! the same request are probably from that place too, so they count for it.

use crate::model::{Frames, Location, Stack};

const MAX_STACKS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct Callers {
    /// Each with the number of calls that count for it.
    stacks: Vec<(Stack, u32)>,
    /// The number of the request in which the last was taken.
    request: u64,
}

impl Callers {
    /// Takes a path's calls in their order.
    #[inline]
    pub fn note(&mut self, stack: Option<Stack>, request: u64) {
        if let Some(stack) = stack.filter(|_| self.stacks.len() < MAX_STACKS) {
            self.stacks.push((stack, 0));
            self.request = request;
        }
        if let Some((_, calls)) = self.stacks.last_mut().filter(|_| self.request == request) {
            *calls = calls.saturating_add(1);
        }
    }

    /// The place that most calls count for. Many stacks can lead to one place.
    pub fn main_place<'a>(&self, frames: &'a Frames) -> Option<&'a Location> {
        let places = || self.stacks.iter().filter_map(|it| Some((frames.caller(it.0)?, it.1)));
        let calls_from = |place: &&Location| -> u64 {
            places().filter(|(other, _)| other == place).map(|(_, calls)| u64::from(calls)).sum()
        };
        places().map(|(place, _)| place).max_by_key(calls_from)
    }
}

#[cfg(test)]
#[test]
fn a_loop_outweighs_single_calls_before_and_after_it() {
    use spanscope_format::{Caller, StackId};

    let (mut frames, mut callers) = (Frames::default(), Callers::default());
    let lines = [Some(1), Some(1), Some(2), Some(2), None, Some(3)];
    for (id, line) in (0..).map(StackId).zip(lines) {
        let caller = Caller { stack: id, function: "load".to_owned(), file: None, line };
        frames.add_caller(Default::default(), &caller);
        callers.note(line.map(|_| Stack { process: Default::default(), id }), 1);
    }
    (0..9).for_each(|_| callers.note(None, 2));
    assert_eq!(callers.main_place(&frames).unwrap().line, Some(2));
}
