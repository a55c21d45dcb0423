//! Counts one function from its branches, runs or instruction counts.
//!
//! The records of each basis are tallied on the instructions that they name (`observe`), and the
//! counts of the other instructions follow (`propagate`). The bases are then added up, and blocks
//! and edges take their counts from their instructions (`blocks`, `edges`). A run without blocks
//! takes only the `sums`.

mod balance;
mod blocks;
mod catches;
mod counts;
mod edges;
mod instruction;
mod observe;
mod profile;
mod propagate;
mod spans;
mod sums;
mod unfinished;

use std::mem;

use dynoscope_schemas::{
    Basis, CountSteps, Edges, Evidence, Flow, FunctionKind, FunctionState, Hits, ProfileKind,
};

pub use self::balance::{BalanceByBasis, FlowBalance};
pub use self::counts::{CountsByFunction, FunctionCounts};
use self::instruction::InstructionCounts;
pub use self::instruction::increase;
pub use self::profile::{
    AttachedRecord, BasisSet, FunctionProfile, LostCalls, ShapedBlock, is_silent,
};
pub use self::spans::Span;
use self::unfinished::Unfinished;
use crate::core::counts::total;
use crate::resolve::attachment::BranchRole;

/// Counts by instruction, in buffers that a worker reuses from one function to the next.
#[derive(Default)]
pub struct CountBuffers {
    all_bases: Vec<InstructionCounts>,
    one_basis: Vec<InstructionCounts>,
}

/// Counts a function that has at least one instruction. Writes its edges, and adds to `steps`.
pub fn count(
    profile: &FunctionProfile,
    edges: &mut Edges,
    steps: &mut CountSteps,
    buffers: &mut CountBuffers,
) -> FunctionCounts {
    let (balances, unfinished) = count_instructions(profile, buffers);
    let instructions = &buffers.all_bases;

    let (hits, evidence) = hits_and_evidence(profile, instructions);
    let mut function_counts = FunctionCounts::zero(hits, evidence, edges);
    if evidence == Evidence::Unknown {
        return function_counts;
    }
    function_counts.balances = balances;
    function_counts.unfinished = unfinished;
    function_counts.spans = spans::that_ran(profile, instructions);

    if profile.blocks.is_empty() {
        function_counts.sums = sums::add_up(profile, instructions, &function_counts.spans);
    } else {
        let mut block_counts = blocks::count_blocks(profile, instructions, evidence, steps);
        edges::count_edges(profile, instructions, &mut block_counts, edges);
        function_counts.set_blocks(profile.blocks, block_counts);
    }

    if !profile.is_sampled() {
        // Instrumentation misses the calls from functions that BOLT cannot follow, but not the
        // executions that they led to.
        let inferred_hits = instructions[0].executions - loops_to_entry(profile, instructions);
        function_counts.hits.count = hits.count.max(Some(inferred_hits));
    }
    function_counts
}

/// What a profile of this kind tells of a function that no record shows running.
pub fn untouched_function(kind: ProfileKind) -> (Hits, Evidence) {
    if kind == ProfileKind::Exact {
        let hits = Hits::new(Some(0), FunctionState::NeverRan);
        (hits, Evidence::Inferred)
    } else {
        (Hits::new(None, FunctionState::NotSeen), Evidence::Unknown)
    }
}

/// Counts each basis on its own, and leaves their sum in `buffers.all_bases`.
fn count_instructions(
    profile: &FunctionProfile,
    buffers: &mut CountBuffers,
) -> (BalanceByBasis, Unfinished) {
    let CountBuffers {
        all_bases,
        one_basis,
    } = buffers;
    let mut balances = BalanceByBasis::default();
    let mut unfinished = Unfinished::default();

    all_bases.clear();
    for basis in profile.bases.iter() {
        one_basis.clear();
        one_basis.resize(profile.code.len(), InstructionCounts::default());
        observe::tally_records(profile, basis, one_basis);
        if basis == Basis::Flow {
            increase(&mut one_basis[0].branches_in, profile.run_ins);
        }
        propagate::propagate(profile, basis, one_basis);

        balances[basis as usize] = FlowBalance::measure(profile, one_basis);
        if basis == Basis::Flow {
            unfinished = Unfinished::measure(profile, one_basis);
        }

        if all_bases.is_empty() {
            mem::swap(all_bases, one_basis);
        } else {
            for (sum, counts) in all_bases.iter_mut().zip(one_basis.iter()) {
                sum.add(counts);
            }
        }
    }

    // A function with only memory records has no basis.
    all_bases.resize(profile.code.len(), InstructionCounts::default());
    (balances, unfinished)
}

/// The function's recorded hits and state, and the evidence that its counts have by default.
fn hits_and_evidence(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
) -> (Hits, Evidence) {
    let recorded_hits = profile.recorded_hits();
    let is_unrecorded = profile.is_silent && !can_run_unrecorded(profile, instructions);
    if is_unrecorded || has_unrecorded_jump(profile, instructions) {
        let hits = Hits::new(Some(recorded_hits), FunctionState::Unknown);
        return (hits, Evidence::Unknown);
    }

    let has_run = instructions.iter().any(|counts| counts.executions > 0);
    if !has_run && recorded_hits == 0 {
        return untouched_function(profile.kind);
    }

    let evidence = if profile.is_sampled() {
        Evidence::Estimated
    } else if profile.bases.contains(Basis::Flow) || profile.is_silent {
        Evidence::Inferred
    } else {
        Evidence::Recorded
    };
    (Hits::new(Some(recorded_hits), FunctionState::Ran), evidence)
}

/// Whether an indirect jump within the function ran, and the profile cannot say where it went.
fn has_unrecorded_jump(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> bool {
    profile.recorded_kinds.lacks_some_jumps
        && (profile.structure.inner_indirect_jumps())
            .map(|jump| &instructions[jump])
            .any(|jump| jump.executions > 0 && jump.branches_out == 0)
}

/// Whether a silent function can have run as counted and left no record, so that none is missing.
fn can_run_unrecorded(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> bool {
    let is_stub = profile.binary.function(profile.function).kind != FunctionKind::Function;
    let recorded_kinds = profile.recorded_kinds;
    let covers_all_functions = recorded_kinds.returns || recorded_kinds.outside_returns;

    (0..instructions.len())
        .filter(|&position| instructions[position].executions != 0)
        .all(|position| match profile.flow_at(position) {
            Flow::Call | Flow::IndirectCall => false,
            Flow::Jump | Flow::IndirectJump => is_stub,
            Flow::Conditional => covers_all_functions,
            _ => true,
        })
}

/// How often the function branched back to its first instruction, which is no hit.
fn loops_to_entry(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> i64 {
    let direct = (profile.structure.jumps_to_entry.iter())
        .map(|&jump| instructions[jump as usize].times_taken());
    let indirect = profile.records.iter().filter(|(_, attachment)| {
        attachment.role == BranchRole::Jump
            && attachment.target_in(profile.function) == Some(0)
            && (attachment.source_in(profile.function))
                .is_some_and(|jump| profile.code[jump].flow() == Flow::IndirectJump)
    });
    total(direct.chain(indirect.map(|(record, _)| record.count)))
}
