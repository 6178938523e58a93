//! How exactly a span's place in time is known.
//!
//! Some tracers read a coarse clock. Node's starts each span on a whole millisecond and measures
//! its duration finely, so the whole span may have happened up to a millisecond later than it says.

use spanscope_format::Nanos;

/// The resolution of the clock that gave a span its start. The default is an exact clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resolution {
    /// Both are in nanoseconds. The methods of the same names say what they are.
    tick: u32,
    play: u32,
}

impl Resolution {
    pub const MILLISECOND: Self = Self::of_tick(1_000_000);
    pub const MICROSECOND: Self = Self::of_tick(1_000);

    const fn of_tick(tick: u32) -> Self {
        Self { tick, play: tick - 1 }
    }

    /// The step of the clock, or zero if it is exact.
    pub fn tick(self) -> Nanos {
        Nanos(self.tick.into())
    }

    /// How much later than its present times the span may have happened.
    pub fn play(self) -> Nanos {
        Nanos(self.play.into())
    }

    /// Uses up as much of `wanted` as the play allows, and gives that much.
    pub fn take_play(&mut self, wanted: Nanos) -> Nanos {
        let taken = wanted.min(self.play());
        self.play -= taken.0 as u32;
        taken
    }
}
