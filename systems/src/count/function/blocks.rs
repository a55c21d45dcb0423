//! Block counts from instruction counts, and the steps where a count changes inside a block.

use dynoscope_schemas::{BlockCounts, CountStep, CountSteps, Evidence, Flow};

use super::instruction::InstructionCounts;
use super::profile::{FunctionProfile, ShapedBlock};
use crate::code::mix_of;

/// The counts of each block, with `evidence` unless a record gives better. Adds to `steps`.
pub fn count_blocks(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    evidence: Evidence,
    steps: &mut CountSteps,
) -> Vec<BlockCounts> {
    let mut block_counts = Vec::with_capacity(profile.blocks.len());
    for (index, block) in profile.blocks.iter().enumerate() {
        add_steps(profile, instructions, index, steps);
        block_counts.push(count_block(profile, instructions, block, evidence));
    }
    block_counts
}

/// Adds a step for each instruction of a block whose count differs from that of the one before.
fn add_steps(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    block_index: usize,
    steps: &mut CountSteps,
) {
    let block = &profile.blocks[block_index];
    let positions = block.instructions();
    let mut rest = block.shape.mix;
    let mut rest_start = positions.start;
    for position in positions.start + 1..positions.end {
        let executions = instructions[position].executions;
        if executions == instructions[position - 1].executions {
            continue;
        }
        rest = rest - mix_of(profile.binary, &profile.code[rest_start..position]);
        rest_start = position;
        steps.0.push(CountStep {
            block: block_index as u32,
            instruction: position as u32,
            executions,
            rest,
        });
    }
}

fn count_block(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    block: &ShapedBlock,
    evidence: Evidence,
) -> BlockCounts {
    let in_block = &instructions[block.instructions()];
    let last = &instructions[block.last_position()];
    let last_flow = profile.code[block.last_position()].flow();

    let mut counts = BlockCounts::whole(in_block[0].executions, evidence);
    counts.completions = last.executions;
    if last_flow == Flow::Conditional {
        counts.taken = last.times_taken();
    }
    if evidence == Evidence::Inferred && counts.executions > 0 && is_recorded(in_block, last_flow) {
        counts.evidence = Evidence::Recorded;
    }
    counts
}

/// Whether the records of one of a block's instructions state the block's count outright.
fn is_recorded(in_block: &[InstructionCounts], last_flow: Flow) -> bool {
    let executions = in_block[0].executions;
    if last_flow == Flow::Conditional {
        // A record of the taken side alone leaves the other to inference.
        let branch = &in_block[in_block.len() - 1];
        branch.has_fall_through_record() && branch.executions == executions
    } else {
        let first_recorded = in_block.iter().find(|counts| counts.has_record());
        first_recorded.is_some_and(|counts| counts.executions == executions)
    }
}
