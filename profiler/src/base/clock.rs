//! The clock of a recording. It reads the processor's time-stamp counter where it can, which is
//! several times cheaper than `Instant`, and gives the time since the recording began.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spanscope_format::Nanos;

const FRACTION_BITS: u32 = 32;

pub(crate) struct Clock {
    source: quanta::Clock,
    first_tick: AtomicU64,
    /// A fixed-point number with `FRACTION_BITS`. quanta's own conversion is slower, because it
    /// shifts by a variable amount.
    nanos_per_tick: u64,
}

impl Clock {
    pub fn start() -> Self {
        let source = quanta::Clock::new();
        let nanos_per_tick = source.delta_as_nanos(0, 1 << FRACTION_BITS);
        Self { first_tick: source.raw().into(), source, nanos_per_tick }
    }

    /// Counts from now on. A forked child does this, since its recording begins later.
    pub fn restart(&self) {
        self.first_tick.store(self.source.raw(), Relaxed);
    }

    #[inline(always)]
    pub fn now(&self) -> Nanos {
        let ticks = self.source.raw().saturating_sub(self.first_tick.load(Relaxed));
        Nanos(((u128::from(ticks) * u128::from(self.nanos_per_tick)) >> FRACTION_BITS) as u64)
    }
}
