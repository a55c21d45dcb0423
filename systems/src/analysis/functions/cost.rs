//! What a function's own instructions cost, in the unit of the profile.

use dynoscope_schemas::{
    Counter, Counters, DynoStats, Function, FunctionKind, FunctionState, Hits, ProfileKind,
};

use crate::count::{FunctionFit, Quality};

/// What is known of the work in one function. A cold part has none, since its parent counts it.
#[derive(Clone, Copy, Default)]
pub struct FunctionCost<'a> {
    pub counters: Option<&'a Counters>,
    /// Plain samples, as observed.
    pub samples: Option<i64>,
    pub self_cost: Option<i64>,
}

impl<'a> FunctionCost<'a> {
    pub fn of(
        function: &Function,
        hits: &Hits,
        stats: Option<&'a DynoStats>,
        fit: Option<&FunctionFit>,
        quality: &Quality,
    ) -> Self {
        if function.kind == FunctionKind::ColdPart {
            return Self::default();
        }

        // A function that never ran is not decoded, and its counters are known all the same.
        let mut counters = stats.and_then(DynoStats::get);
        if counters.is_none() && hits.state == FunctionState::NeverRan {
            counters = Some(&Counters::ZERO);
        }
        let fit = fit.copied().unwrap_or_default();
        if quality.kind != Some(ProfileKind::PlainSamples) {
            let self_cost = counters
                .map(|counters| counters[Counter::Instructions].saturating_add(fit.repetitions));
            return Self {
                counters,
                samples: None,
                self_cost,
            };
        }

        Self {
            counters,
            samples: Some(fit.samples),
            self_cost: (hits.state != FunctionState::Stale).then_some(fit.sampled_cost),
        }
    }
}
