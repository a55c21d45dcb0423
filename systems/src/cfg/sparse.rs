//! Keeps the work in step with what was seen, where a few samples of time lie all over a large binary.
//!
//! Three thousand samples of a compiler pass through 17 MB of its code. One or two of them tell
//! nothing of a function's blocks. So the most sampled functions are decoded, within a budget, and
//! the others keep their samples, costs and lines.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;
use rustc_hash::FxHashSet;

use crate::core::Diagnostic;
use crate::core::diagnostics::plural;

/// The bytes of code that are decoded: this many, and more for each sample in the binary.
const LEAST_BUDGET: u64 = 512 << 10;
const BUDGET_PER_SAMPLE: u64 = 128;

/// The code of the note that some functions were passed over.
pub const SPARSE_SAMPLES: &str = "sparse_samples";

/// Allows functions to be passed over. It is for a run that was asked for no particular binary or
/// table.
#[derive(Resource)]
pub struct MayPassOver;

/// The functions that were seen, and that are not decoded.
#[derive(Resource, Default)]
pub struct PassedOver(pub FxHashSet<FunctionId>);

pub(super) struct SeenFunction {
    pub id: FunctionId,
    pub size: u64,
    pub samples: u64,
}

impl PassedOver {
    pub(super) fn among(mut seen: Vec<SeenFunction>) -> Self {
        let samples = seen
            .iter()
            .map(|function| function.samples)
            .fold(0, u64::saturating_add);
        let mut budget = samples
            .saturating_mul(BUDGET_PER_SAMPLE)
            .saturating_add(LEAST_BUDGET);
        seen.sort_unstable_by_key(|function| {
            (Reverse(function.samples), function.size, function.id)
        });

        let mut functions = seen.into_iter();
        while budget > 0
            && let Some(function) = functions.next()
        {
            budget = budget.saturating_sub(function.size);
        }
        Self(functions.map(|function| function.id).collect())
    }

    pub(super) fn note(&self, file_name: &str) -> Option<Diagnostic> {
        let message = format!(
            "{file_name}: {} with few samples or none were not decoded, and most that no sample hit have no row; \
             `analyze -p FOLDER --tables all` makes it all",
            plural(self.0.len(), "function")
        );
        (!self.0.is_empty())
            .then(|| Diagnostic::note(SPARSE_SAMPLES, message).about(self.0.len(), None))
    }
}
