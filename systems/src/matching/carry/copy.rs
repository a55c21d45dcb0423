//! Copies the counts of a function whose code is the same but for addresses and padding.

use dynoscope_schemas::EdgeKind;

use super::old::OldFunction;
use super::places::{FunctionPlaces, Place};
use super::records::{NewCounts, RecordWriter};
use super::shape::{self, is_padding};
use crate::binary::Binary;
use crate::cfg::Graph;
use crate::core::counts::{add_to, total};
use crate::profile::Location;

pub fn places_if_same(
    old_binary: &Binary,
    old: &OldFunction,
    new_binary: &Binary,
    new: &Graph,
) -> Option<FunctionPlaces> {
    let old_code = &old.graph.code;
    if shape::in_order(old_binary, old_code).ne(shape::in_order(new_binary, &new.code)) {
        return None;
    }

    // Padding goes to the padding in its place if there is some, and else to what follows.
    let mut next = 0;
    let mut places = Vec::with_capacity(old_code.len());
    for instruction in old_code.iter() {
        if !is_padding(instruction) {
            next += new.code[next..]
                .iter()
                .take_while(|one| is_padding(one))
                .count();
        }
        let counterpart = new.code.get(next).or(new.code.last())?;
        places.push(Place::certain(instruction.address(), counterpart.address()));
        if next < new.code.len() && is_padding(instruction) == is_padding(counterpart) {
            next += 1;
        }
    }
    Some(FunctionPlaces {
        places,
        is_copy: true,
    })
}

pub fn counts(old: &OldFunction, new: &Graph, writer: &RecordWriter) -> NewCounts {
    let mut counts = NewCounts::zero(new);
    let position_of = |address| new.code.position_of(writer.places.of(address)?.new);
    // What arrives at each new instruction if it is padding, which may be new.
    let mut arrivals = vec![0; new.code.len() + 1];
    arrivals[0] = old.executions[0];

    for (block, (extent, _)) in old.graph.blocks.iter().enumerate() {
        for index in extent.instructions() {
            let instruction = &old.graph.code[index];
            if !is_padding(instruction)
                && let Some(position) = position_of(instruction.address())
            {
                counts.executions[position] = old.executions[index];
                counts.repetitions[position] = writer.repetitions_at(instruction.address());
                arrivals[position + 1] = onward(old, block, index);
            }
        }
    }

    let mut unplaced_mispredicts: Vec<i64> =
        old.block_counts.iter().map(|of| of.mispredicts).collect();
    let is_branch = |kind| !matches!(kind, EdgeKind::FallThrough | EdgeKind::Exception);
    for edge in old.graph.edges.iter().filter(|edge| is_branch(edge.kind)) {
        let source = old.graph.blocks[edge.from as usize].0.last_address();
        let target = old.graph.blocks[edge.to as usize].0.address;
        let (Some(source), Some(target)) = (position_of(source), position_of(target)) else {
            continue;
        };
        let encoded = new.code[source]
            .target()
            .and_then(|at| new.code.position_of(at));
        let target = encoded.unwrap_or(target);
        add_to(&mut arrivals[target], edge.executions);
        let target = Location::link(new.code[target].address().0);
        counts.add_branch(&new.code[source], target, edge.executions, edge.mispredicts);
        unplaced_mispredicts[edge.from as usize] -= edge.mispredicts;
    }
    for call in &old.calls {
        if let Some(site) = position_of(call.address).map(|position| &new.code[position]) {
            let callee = writer.callee(site, call.callee);
            counts.add_branch(site, callee, call.executions, call.mispredicts);
            unplaced_mispredicts[call.block as usize] -= call.mispredicts;
        }
    }
    for ((block, _), mispredicts) in old.graph.blocks.iter().zip(unplaced_mispredicts) {
        if let Some(last) = position_of(block.last_address()) {
            add_to(&mut counts.mispredicts[last], mispredicts.max(0));
        }
    }

    count_padding(new, arrivals, &mut counts);
    counts
}

/// How often the instruction after the one at `index` followed it.
fn onward(old: &OldFunction, block: usize, index: usize) -> i64 {
    if index + 1 < old.graph.blocks[block].0.instructions().end {
        return old.executions[index + 1];
    }
    let leaving = old.graph.edges.leaving(block).iter();
    let falling = leaving.filter(|edge| edge.kind == EdgeKind::FallThrough);
    total(falling.map(|edge| edge.executions))
}

fn count_padding(new: &Graph, mut arrivals: Vec<i64>, counts: &mut NewCounts) {
    for (position, instruction) in new.code.iter().enumerate() {
        if is_padding(instruction) {
            let executions = arrivals[position];
            counts.executions[position] = executions;
            add_to(&mut arrivals[position + 1], executions);
        }
    }
}
