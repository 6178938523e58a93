//! How much a request counts under sampling.

use spanscope_format::Nanos;

/// How many requests of the whole run a recorded one stands for: one over its chance of being
/// recorded. It is 1 without sampling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weight(f64);

impl Weight {
    pub const ONE: Self = Self(1.0);
    /// Histograms count in whole numbers, and so in hundredths of a request.
    const UNITS: f64 = 100.0;
    /// A file may claim any chance, and sums of weights must not overflow.
    const LEAST_CHANCE: f64 = 1e-7;

    pub fn of_chance(chance: f64) -> Self {
        if chance > 0.0 && chance < 1.0 {
            Self(1.0 / chance.max(Self::LEAST_CHANCE))
        } else {
            Self::ONE
        }
    }

    pub fn get(self) -> f64 {
        self.0
    }

    /// The weight in hundredths, for histograms.
    pub fn units(self) -> u32 {
        (self.0 * Self::UNITS + 0.5) as u32
    }

    /// The time that all the requests which it stands for would take.
    #[inline]
    pub fn times(self, time: Nanos) -> Nanos {
        if self == Self::ONE { time } else { time.scaled(self.0) }
    }
}

impl Default for Weight {
    fn default() -> Self {
        Self::ONE
    }
}
