//! Works out how the counters and the functions changed between two output folders.

use std::cmp::Reverse;
use std::path::Path;

use dynoscope_schemas::{Counter, KnownCounters, ProfileKind};

use super::build::ProfiledBuild;
use super::doubts;
use super::functions::{FunctionPair, pair_functions};
use crate::core::Result;
use crate::core::counts::CarryingRounder;
use crate::count::SAMPLE_SCALE;
use crate::profile::CostUnit;

/// Two profiled builds. The old one is the baseline, and the new one's counts are restated in its
/// period.
pub struct Comparison<'a> {
    old: ProfiledBuild<'a>,
    new: ProfiledBuild<'a>,
}

/// A count in the old build and in the new one.
#[derive(Clone, Copy)]
pub struct CountChange {
    pub old: i64,
    pub new: i64,
}

/// Turns the instructions that were estimated from samples back into their cost.
pub struct CostScale {
    pub unit: CostUnit,
    period: i64,
}

impl CostScale {
    pub fn cost_of(&self, instructions: i64) -> i64 {
        (instructions as f64 / SAMPLE_SCALE as f64 * self.period as f64).round() as i64
    }
}

/// The functions of two builds, ranked by how much one counter changed.
pub struct FunctionChanges {
    pub counter: Counter,
    /// The largest change comes first, and a rise before a fall of the same size.
    ranked: Vec<FunctionPair>,
}

impl<'a> Comparison<'a> {
    pub fn open(old_folder: &'a Path, new_folder: &'a Path) -> Result<Self> {
        Ok(Self {
            old: ProfiledBuild::open(old_folder)?,
            new: ProfiledBuild::open(new_folder)?,
        })
    }

    /// Whether the counts of either build were estimated from samples.
    pub fn is_estimated(&self) -> bool {
        [&self.old, &self.new]
            .iter()
            .any(|build| build.sampling.kind != ProfileKind::Exact)
    }

    /// How to read `instructions`, if both profiles are samples that tell cost and no counts.
    pub fn cost_scale(&self) -> Option<CostScale> {
        let unit = self.old.cost_unit().filter(|_| self.are_alike())?;
        let period = self.old.period.unwrap_or(1);
        Some(CostScale { unit, period })
    }

    /// Reasons why a change in the counts may not be a change in the program.
    pub fn warnings(&self) -> Vec<String> {
        let Self { old, new } = self;
        let mut warnings = Vec::from_iter(self.unlike_profiles());
        if old.unknown_functions != new.unknown_functions {
            warnings.push(format!(
                "functions with unknown counts are left out: {} of the old, {} of the new",
                old.unknown_functions, new.unknown_functions
            ));
        }
        warnings
    }

    /// Reasons why gates on these counters cannot be judged.
    pub fn doubts(&self, counters: &[Counter]) -> Result<Vec<String>> {
        let mut doubts = Vec::from_iter(self.unlike_profiles());
        for &counter in counters {
            if self.total(counter).is_none() {
                doubts.push(format!("not both profiles record {}", counter.label()));
            }
        }
        doubts.extend(doubts::find(&self.old, &self.new)?);
        Ok(doubts)
    }

    /// The change in a counter's total over all binaries; `None` if either total is unknown.
    pub fn total(&self, counter: Counter) -> Option<CountChange> {
        let has_mispredicts = self.old.has_mispredicts && self.new.has_mispredicts;
        let old = KnownCounters {
            counters: &self.old.totals,
            has_mispredicts,
        };
        Some(CountChange {
            old: old.get(counter)?,
            new: self.in_old_period(self.new.totals[counter]),
        })
    }

    fn are_alike(&self) -> bool {
        self.old.sampling == self.new.sampling
    }

    fn unlike_profiles(&self) -> Option<String> {
        if self.are_alike() {
            return None;
        }
        Some(format!(
            "the profiles are not comparable: the old is {}, the new is {}",
            self.old.sampling.describe(),
            self.new.sampling.describe()
        ))
    }

    fn in_old_period(&self, new_count: i64) -> i64 {
        match (self.old.period, self.new.period) {
            (Some(old_period), Some(new_period)) if self.are_alike() => {
                CarryingRounder::new(old_period)
                    .round(i128::from(new_count) * i128::from(new_period))
            }
            _ => new_count,
        }
    }

    /// Reads the functions of both builds, and ranks them by their change in `counter`.
    pub fn functions(&self, counter: Counter) -> Result<FunctionChanges> {
        let mut ranked = pair_functions(&self.old.folder, &self.new.folder, counter)?;
        for pair in &mut ranked {
            pair.new = pair.new.map(|count| self.in_old_period(count));
        }
        ranked.sort_by_key(|pair| {
            let difference = CountChange::from(pair).difference();
            Reverse((difference.unsigned_abs(), difference))
        });
        Ok(FunctionChanges { counter, ranked })
    }
}

impl CountChange {
    pub fn difference(self) -> i64 {
        self.new.saturating_sub(self.old)
    }

    /// Any growth from 0 is more than every percentage.
    pub fn grew_by_more_than(self, percent: f64) -> bool {
        100.0 * self.difference() as f64 > percent * self.old as f64
    }
}

impl From<&FunctionPair> for CountChange {
    /// A function counts 0 in a build that lacks it.
    fn from(pair: &FunctionPair) -> Self {
        Self {
            old: pair.old.unwrap_or(0),
            new: pair.new.unwrap_or(0),
        }
    }
}

impl FunctionChanges {
    /// The functions whose count differs, including those that were added or are gone.
    pub fn changed(&self) -> Vec<&FunctionPair> {
        self.select(|pair| CountChange::from(pair).difference() != 0)
    }

    /// The functions that only the new build has.
    pub fn added(&self) -> Vec<&FunctionPair> {
        self.select(|pair| pair.old.is_none())
    }

    /// The functions that only the old build has.
    pub fn gone(&self) -> Vec<&FunctionPair> {
        self.select(|pair| pair.new.is_none())
    }

    fn select(&self, is_wanted: impl Fn(&FunctionPair) -> bool) -> Vec<&FunctionPair> {
        self.ranked.iter().filter(|pair| is_wanted(pair)).collect()
    }
}
