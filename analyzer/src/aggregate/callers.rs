//! Chooses among the places in the code from which one call is made.
//!
//! The recorder takes the stack of only the first call from each place. The calls that follow in
//! the same request are probably from that place too, so they count for it.

use std::cmp::Reverse;

use crate::model::Stack;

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

    /// The stacks, with that of the most calls first.
    pub fn ranked(&self) -> impl Iterator<Item = Stack> {
        let mut stacks = self.stacks.clone();
        stacks.sort_by_key(|(_, calls)| Reverse(*calls));
        stacks.into_iter().map(|(stack, _)| stack)
    }
}

#[cfg(test)]
#[test]
fn a_loop_outweighs_single_calls_before_and_after_it() {
    let stack = |id| Some(Stack { process: Default::default(), id: spanscope_format::StackId(id) });
    let mut callers = Callers::default();
    for call in [stack(1), stack(2), stack(3), None, None, stack(4)] {
        callers.note(call, 1);
    }
    (0..9).for_each(|_| callers.note(None, 2));
    assert_eq!(callers.ranked().next(), stack(3));
}
