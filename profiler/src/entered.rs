//! Remembers the thread's current span, which the Registry needs two atomic operations to tell.
//! It follows only entries and exits that nest plainly. After any other it forgets, and the Registry
//! is asked.

use std::cell::Cell;
use std::num::NonZeroU64;

use tracing::span::Id;

const DEPTH: usize = 32;

struct Stack {
    top: Cell<usize>,
    /// Those from 1 to `top` are known.
    ids: [Cell<u64>; DEPTH],
    /// Ids mean nothing to another subscriber.
    owner: Cell<usize>,
}

thread_local! {
    static STACK: Stack = const {
        Stack { top: Cell::new(0), ids: [const { Cell::new(0) }; DEPTH], owner: Cell::new(0) }
    };
}

/// One recorder's view of the stack.
#[derive(Clone, Copy)]
pub(crate) struct Entered(usize);

impl Entered {
    #[inline(always)]
    pub fn of<T>(owner: &T) -> Self {
        Self(std::ptr::from_ref(owner).addr())
    }

    #[inline(always)]
    pub fn push(self, id: &Id) {
        STACK.with(|stack| {
            let mut top = stack.top.get() + 1;
            if top >= DEPTH || stack.owner.get() != self.0 {
                top = 1;
                stack.owner.set(self.0);
            }
            stack.top.set(top);
            stack.ids[top].set(id.into_u64());
        });
    }

    #[inline(always)]
    pub fn pop(self, id: &Id) {
        let is_innermost = self.current().as_ref() == Some(id);
        STACK.with(|stack| stack.top.set(if is_innermost { stack.top.get() - 1 } else { 0 }));
    }

    pub fn forget(self) {
        STACK.with(|stack| stack.top.set(0));
    }

    /// `None` if it is not known.
    #[inline(always)]
    pub fn current(self) -> Option<Id> {
        STACK.with(|stack| {
            let id = NonZeroU64::new(stack.ids[stack.top.get() % DEPTH].get())?;
            (stack.owner.get() == self.0).then(|| Id::from_non_zero_u64(id))
        })
    }
}
