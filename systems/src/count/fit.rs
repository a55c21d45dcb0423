//! How well the profile fits the binary: as a whole, by source and by function.

use bevy_ecs::prelude::*;
use dynoscope_schemas::RecordStatus;

use super::recorded_kinds::RecordedKinds;

/// Under this share, a function is stale. Hardware branch stacks hold a few wrong entries.
const LEAST_FUNCTION_FIT: f64 = 0.9;

/// How well the run's profiles fit this binary.
#[derive(Resource, Debug, Default)]
#[non_exhaustive]
pub struct Fit {
    /// All profiles together.
    pub overall: RecordFit,
    /// Each profile, in the order of the rows of the `profiles` table.
    pub by_source: Vec<RecordFit>,
    pub(crate) recorded_kinds: RecordedKinds,
}

/// How well the records that start in a function, or in its cold parts, fit its code.
///
/// A cold part lacks this component, and so does a function that no record touches.
#[derive(Component, Clone, Copy, Debug, Default)]
#[component(storage = "SparseSet")]
#[non_exhaustive]
pub struct FunctionFit {
    /// Its records, except memory accesses and impossible runs.
    pub records: RecordFit,
    /// The plain samples that attached, as observed and not scaled.
    pub samples: i64,
    /// The sum of the periods of those samples.
    pub sampled_cost: i64,
    /// The further passes of its `rep` instructions, if callgrind counted them.
    pub repetitions: i64,
}

impl FunctionFit {
    /// The share, 0 to 1, of its records' weight that fits its code; `None` if they have no weight.
    pub fn share(&self) -> Option<f64> {
        self.records.share()
    }

    /// Whether under 90% of the weight fits, so that the function's counts are left unknown.
    pub fn is_stale(&self) -> bool {
        self.share().is_some_and(|share| share < LEAST_FUNCTION_FIT)
    }
}

/// A set of records, divided into those that fit the code and those that do not.
///
/// Records of the kernel and of other binaries are in neither group.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RecordFit {
    /// The records that fit the code.
    pub attached: Tally,
    /// The records that are meant for this binary, but that its code cannot have produced.
    pub misfits: Tally,
}

impl RecordFit {
    /// The share, 0 to 1, of the weight that fits; `None` if there is no weight.
    pub fn share(&self) -> Option<f64> {
        let total = self.attached.weight as f64 + self.misfits.weight as f64;
        (total > 0.0).then(|| self.attached.weight as f64 / total)
    }

    pub(super) fn add(&mut self, status: RecordStatus, weight: i64) {
        match status {
            RecordStatus::Attached => self.attached.add(weight),
            RecordStatus::Kernel | RecordStatus::OtherBinary => {}
            _ => self.misfits.add(weight),
        }
    }
}

/// A number of records and their weight.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Tally {
    /// How many records there are.
    pub records: usize,
    /// The sum of their counts, which stops at `i64::MAX`.
    pub weight: i64,
}

impl Tally {
    pub(crate) fn add(&mut self, weight: i64) {
        self.records += 1;
        self.weight = self.weight.saturating_add(weight);
    }
}
