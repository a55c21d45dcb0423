//! What a comparison measures, and how a measure changed.

use dynoscope_schemas::Counter;

use crate::answers::cache_misses::CacheLevel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Counter(Counter),
    Misses(CacheLevel),
    SelfCost,
    InclusiveCost,
}

impl Measure {
    pub const INSTRUCTIONS: Self = Self::Counter(Counter::Instructions);
    pub const COSTS: [Self; 2] = [Self::SelfCost, Self::InclusiveCost];

    /// It is also the name of its column.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Counter(counter) => counter.label(),
            Self::Misses(level) => level.label(),
            Self::SelfCost => "self_cost",
            Self::InclusiveCost => "inclusive_cost",
        }
    }

    pub fn misses() -> impl Iterator<Item = Self> {
        CacheLevel::ALL.into_iter().map(Self::Misses)
    }

    pub fn counters() -> impl Iterator<Item = Self> {
        Counter::ALL.iter().copied().map(Self::Counter)
    }

    pub const fn is_cost(self) -> bool {
        matches!(self, Self::SelfCost | Self::InclusiveCost)
    }
}

/// A count in the old build and in the new one.
#[derive(Clone, Copy)]
pub struct CountChange {
    pub old: i64,
    pub new: i64,
    /// What each is divided by, with `--per` or `--shares`. Both are positive.
    pub divisors: Option<[i64; 2]>,
    /// The change in value that sampling alone may well cause; `None` for exact profiles.
    pub noise: Option<f64>,
}

impl CountChange {
    /// The two counts, divided if they are to be.
    pub fn values(self) -> [f64; 2] {
        let [old, new] = self.divisors.unwrap_or([1, 1]);
        [self.old as f64 / old as f64, self.new as f64 / new as f64]
    }

    /// Between the counts as they are.
    pub fn difference(self) -> i64 {
        self.new.saturating_sub(self.old)
    }

    pub fn growth(self) -> f64 {
        let [old, new] = self.values();
        match self.divisors {
            Some(_) => new - old,
            None => self.difference() as f64,
        }
    }

    /// An amount in percent of the old value; infinite if that is 0 and the amount is not.
    pub fn percent_of_old(self, amount: f64) -> f64 {
        let [old, _] = self.values();
        if amount == 0.0 {
            0.0
        } else {
            100.0 * amount / old
        }
    }

    pub fn is_beyond_noise(self) -> bool {
        self.growth().abs() > self.noise.unwrap_or(0.0)
    }

    pub fn is_rise(self) -> bool {
        self.growth() > 0.0 && self.is_beyond_noise()
    }

    /// With a negative limit, which demands a fall, the noise excuses nothing.
    pub fn exceeds(self, limit_percent: f64) -> bool {
        let is_excused = limit_percent >= 0.0 && !self.is_beyond_noise();
        self.percent_of_old(self.growth()) > limit_percent && !is_excused
    }
}
