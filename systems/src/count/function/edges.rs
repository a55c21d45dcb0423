//! Edge counts: direct edges from the block counts, indirect ones from their records, and
//! exceptions from what is left over at each landing pad.

use dynoscope_schemas::{
    BlockCounts, BranchRecord, Edge, EdgeKind, Edges, Evidence, Flow, RecordKind,
};

use super::instruction::{InstructionCounts, increase};
use super::profile::FunctionProfile;
use crate::resolve::attachment::{Attachment, BranchRole};

/// Also adds to `block_counts` what only records tell: mispredicts, and indirect tail calls.
pub fn count_edges(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    block_counts: &mut [BlockCounts],
    edges: &mut Edges,
) {
    count_direct_edges(profile, instructions, block_counts, edges);
    for (record, attachment) in profile.records {
        if matches!(record.kind, RecordKind::Branch | RecordKind::Instruction) {
            add_record(profile, record, attachment, block_counts, edges);
        }
    }
    if !profile.structure.throws.is_empty() {
        count_exceptions(profile, instructions, edges);
    }
}

fn count_direct_edges(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    block_counts: &[BlockCounts],
    edges: &mut Edges,
) {
    for edge in &mut edges.0 {
        let source = edge.from as usize;
        edge.executions = match edge.kind {
            EdgeKind::FallThrough => instructions[profile.blocks[source].last_position()].onward,
            EdgeKind::Taken => block_counts[source].taken,
            EdgeKind::Jump => block_counts[source].completions,
            _ => 0,
        };
    }
}

fn add_record(
    profile: &FunctionProfile,
    record: &BranchRecord,
    attachment: &Attachment,
    block_counts: &mut [BlockCounts],
    edges: &mut Edges,
) {
    let Some(source) = attachment.source_in(profile.function) else {
        return;
    };
    let block = profile.block_containing(source);
    let flow = profile.code[source].flow();

    increase(&mut block_counts[block].mispredicts, record.mispredicts);
    if profile.is_indirect_tail_call(source, attachment) {
        increase(&mut block_counts[block].taken, record.count);
    }

    if source == profile.blocks[block].last_position()
        && let Some(edge) = recorded_edge(profile, attachment, block, flow, edges)
    {
        increase(&mut edge.mispredicts, record.mispredicts);
        if flow == Flow::IndirectJump {
            increase(&mut edge.executions, record.count);
        }
        edge.evidence = if profile.is_sampled() {
            Evidence::Estimated
        } else {
            Evidence::Recorded
        };
    }
}

/// The edge that a record stands for. Its source is the last instruction of `block`, with `flow`.
fn recorded_edge<'a>(
    profile: &FunctionProfile,
    attachment: &Attachment,
    block: usize,
    flow: Flow,
    edges: &'a mut Edges,
) -> Option<&'a mut Edge> {
    let leaving = edges_from(edges, block);
    match attachment.role {
        BranchRole::Jump if flow == Flow::IndirectJump => {
            let target = profile.block_containing(attachment.target_in(profile.function)?);
            // An indirect jump's edges are in the order of their targets.
            let first = leaving.partition_point(|edge| (edge.to as usize) < target);
            leaving
                .get_mut(first)
                .filter(|edge| edge.to as usize == target)
        }
        BranchRole::Jump => leaving
            .iter_mut()
            .find(|edge| matches!(edge.kind, EdgeKind::Taken | EdgeKind::Jump)),
        BranchRole::FallThrough => leaving
            .iter_mut()
            .find(|edge| edge.kind == EdgeKind::FallThrough),
        // This is how callgrind gives the mispredictions of a branch that was never taken.
        BranchRole::None if flow == Flow::Conditional => leaving
            .iter_mut()
            .find(|edge| edge.kind == EdgeKind::FallThrough),
        _ => None,
    }
}

/// What a landing pad ran beyond its ordinary predecessors came from the calls that did not return.
fn count_exceptions(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    edges: &mut Edges,
) {
    let mut unexplained = unexplained_executions(profile, instructions, edges);
    for throw in &profile.structure.throws {
        let call_block = profile.block_containing(throw.source as usize);
        let pad_block = profile.block_containing(throw.target as usize);
        let Some(edge) = edges_from(edges, call_block)
            .iter_mut()
            .find(|edge| edge.to as usize == pad_block && edge.kind == EdgeKind::Exception)
        else {
            continue;
        };

        let call_counts = &instructions[throw.source as usize];
        let not_returned = call_counts.executions - call_counts.onward;
        let thrown = not_returned.clamp(0, unexplained[pad_block]);
        unexplained[pad_block] -= thrown;
        increase(&mut edge.executions, thrown);
        edge.evidence = if profile.is_sampled() {
            Evidence::Estimated
        } else {
            Evidence::Inferred
        };
    }
}

/// By block: its executions, less those of the edges into it.
fn unexplained_executions(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    edges: &Edges,
) -> Vec<i64> {
    let mut unexplained: Vec<i64> = profile
        .blocks
        .iter()
        .map(|block| instructions[block.instructions().start].executions)
        .collect();
    for edge in edges.iter() {
        let executions = &mut unexplained[edge.to as usize];
        *executions = (*executions - edge.executions).max(0);
    }
    unexplained
}

fn edges_from(edges: &mut Edges, block: usize) -> &mut [Edge] {
    let first = edges.partition_point(|edge| (edge.from as usize) < block);
    let later = &mut edges.0[first..];
    // Nearly every block has one edge or two, which need no search.
    let has_few = later.get(2).is_none_or(|edge| edge.from as usize != block);
    let searched = if has_few {
        later.len().min(2)
    } else {
        later.len()
    };
    let length = later[..searched].partition_point(|edge| edge.from as usize == block);
    &mut later[..length]
}
