//! Silent functions: those that were entered, but have no records from inside.
//!
//! BOLT's instrumentation skips the functions that it cannot follow. Their counts are unknown, and
//! so is whether the functions that they call ever ran.

use std::cmp::Reverse;
use std::ops::Range;

use dynoscope_schemas::{
    Address, Evidence, Function, FunctionId, FunctionKind, FunctionState, Hits, ProfileKind,
};

use super::counter::FunctionToCount;
use super::function::{CountsByFunction, FunctionCounts};
use super::quality::Quality;
use crate::binary::Binary;
use crate::code::Code;
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics};
use crate::profile::{Profile, callgrind};

/// The hits of a function that a silent one may have called.
pub const DOUBTED: Hits = Hits::new(None, FunctionState::Unknown);

pub fn find_silent_functions(hits: &[Hits]) -> Vec<FunctionId> {
    let ids = (0..).map(FunctionId);
    ids.zip(hits)
        .filter(|(_, hits)| hits.state == FunctionState::Unknown)
        .map(|(id, _)| id)
        .collect()
}

/// A function that only silent ones call has no records either, so it must not pass for one that
/// never ran.
pub fn doubt_callees(binary: &Binary, silent: &[FunctionId], hits: &mut [Hits]) {
    let mut pending = silent.to_vec();
    while let Some(caller) = pending.pop() {
        let code = Code::decode(binary, caller);
        let callees = code
            .iter()
            .filter_map(|instruction| binary.function_at(instruction.target()?));
        for callee in callees {
            let callee_hits = &mut hits[callee.owner.index()];
            if callee_hits.state == FunctionState::NeverRan {
                *callee_hits = DOUBTED;
                pending.push(callee.owner);
            }
        }
    }
}

/// Takes back each `never_ran` that the profile as a whole cannot prove.
pub fn doubt_unproven(
    binary: &Binary,
    profile: &Profile,
    counts: &CountsByFunction,
    hits: &mut [Hits],
) {
    let is_incomplete = profile.is_incomplete() || counts.has_unrecorded_retpoline();
    let placed_code = text_if_all_else_is_unplaced(binary, profile, hits);

    for (function, hits) in binary.functions().iter().zip(hits) {
        let is_unplaced = placed_code
            .as_ref()
            .is_some_and(|text| is_outside(text, function));
        if hits.state == FunctionState::NeverRan && (is_incomplete || is_unplaced) {
            *hits = DOUBTED;
        }
    }
}

/// callgrind ties only `.text` to its file. If nothing else is seen to run, the rest may just not
/// have been placed.
fn text_if_all_else_is_unplaced(
    binary: &Binary,
    profile: &Profile,
    hits: &[Hits],
) -> Option<Range<Address>> {
    if profile.event() != Some(callgrind::EVENT) {
        return None;
    }
    let text = binary.image().section(".text")?.range();
    let mut functions = binary.functions().iter();
    let is_placed = functions
        .any(|function| is_outside(&text, function) && hits[function.id.index()].has_run());
    (!is_placed).then_some(text)
}

fn is_outside(text: &Range<Address>, function: &Function) -> bool {
    function.kind == FunctionKind::Function && !text.contains(&function.address)
}

/// Turns the zeros of the doubted functions' blocks and edges into unknowns.
pub fn forget_doubted_counts(
    functions: &mut [FunctionToCount],
    hits: &[Hits],
    counts: &mut CountsByFunction,
) {
    for function in functions {
        if hits[function.id.index()] == DOUBTED {
            let unknown = FunctionCounts::zero(DOUBTED, Evidence::Unknown, function.edges);
            counts.insert(function.id, Box::new(unknown));
        }
    }
}

pub fn report_unrecorded_retpolines(binary: &Binary, diagnostics: &Diagnostics) {
    let message = format!(
        "{}: the profile leaves out returns, and with them where retpolines led, so functions \
         called through pointers may count too little; use the recording that it was made from",
        binary.file_name()
    );
    diagnostics.add(Diagnostic::warning("unknown_counts", message));
}

pub fn report(
    binary: &Binary,
    mut silent: Vec<FunctionId>,
    hits: &[Hits],
    quality: &Quality,
    diagnostics: &Diagnostics,
) {
    if silent.is_empty() {
        return;
    }
    silent.sort_by_key(|id| Reverse(hits[id.index()].count));
    let cause = if quality.is_carried {
        "would be called, but had no counts in the recorded build"
    } else {
        "ran with records missing from inside"
    };
    let message = format!(
        "{}: {} {cause}, so their counts are unknown and the totals leave them out: {}",
        binary.file_name(),
        plural(silent.len(), "function"),
        some_of(silent.iter().map(|id| binary.name(*id)))
    );

    // In a sampled profile it only means that the newest entry of a branch stack led there.
    let diagnostic = match quality.kind {
        Some(ProfileKind::Exact) => Diagnostic::warning("unknown_counts", message),
        _ => Diagnostic::note("unknown_counts", message),
    };
    diagnostics.add(diagnostic.about(silent.len(), None));
}
