//! Works out how the counters and the functions changed between two output folders.

use std::cmp::Reverse;
use std::path::Path;

use dynoscope_schemas::Counter;

use super::build::ProfiledBuild;
use super::functions::{FunctionPair, pair_functions};
use crate::core::Result;

/// Two profiled builds: the old one is the baseline.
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
        self.old.is_estimated || self.new.is_estimated
    }

    /// Reasons why a change in the counts may not be a change in the program.
    pub fn warnings(&self) -> Vec<String> {
        let Self { old, new } = self;
        let mut warnings = Vec::new();
        if old.profile_description != new.profile_description {
            warnings.push(format!(
                "the profiles are not comparable: the old is {}, the new is {}",
                old.profile_description, new.profile_description
            ));
        }
        if old.unknown_functions != new.unknown_functions {
            warnings.push(format!(
                "functions with unknown counts are left out: {} of the old, {} of the new",
                old.unknown_functions, new.unknown_functions
            ));
        }
        warnings
    }

    /// The change in a counter's total over all binaries.
    pub fn total(&self, counter: Counter) -> CountChange {
        CountChange {
            old: self.old.totals[counter],
            new: self.new.totals[counter],
        }
    }

    /// The change in every counter's total.
    pub fn totals(&self) -> impl Iterator<Item = (Counter, CountChange)> {
        let counters = self.old.totals.iter();
        counters.map(|(counter, _)| (counter, self.total(counter)))
    }

    /// Reads the functions of both builds, and ranks them by their change in `counter`.
    pub fn functions(&self, counter: Counter) -> Result<FunctionChanges> {
        let mut ranked = pair_functions(&self.old.folder, &self.new.folder, counter)?;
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
