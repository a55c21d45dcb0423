//! Marks the counts of a profile that was carried over from another build as the estimates that
//! they are.

use dynoscope_schemas::{Evidence, FunctionId, FunctionState, Hits};

use super::counter::FunctionToCount;
use super::function::CountsByFunction;
use super::silent::DOUBTED;
use crate::profile::Profile;

/// The other build says nothing of a function that it did not have.
pub fn doubt_new_functions(profile: &Profile, hits: &mut [Hits]) {
    let carried = profile.carried.as_ref();
    for (id, hits) in (0..).map(FunctionId).zip(hits) {
        let did_not_run = carried.is_some_and(|carried| carried.never_ran.contains(&id));
        if hits.state == FunctionState::NeverRan && !did_not_run {
            *hits = DOUBTED;
        }
    }
}

pub fn mark_as_estimates(functions: &mut [FunctionToCount], counts: &mut CountsByFunction) {
    let weaken = |evidence: &mut Evidence| {
        if *evidence != Evidence::Unknown {
            *evidence = Evidence::Estimated;
        }
    };
    for edge in functions
        .iter_mut()
        .flat_map(|function| &mut function.edges.0)
    {
        weaken(&mut edge.evidence);
    }
    counts.change_evidence(weaken);
}
