//! Of the indirect jumps without a table, tells those that may stay in the function from tail calls.

use std::ops::Range;

use dynoscope_schemas::{Flow, FunctionKind, Traits};
use rustc_hash::FxHashSet;

use super::body::FunctionBody;

/// How many instructions at the end of a block are searched for an epilogue.
const EPILOGUE_LENGTH: usize = 12;

/// The positions of the jumps that may stay, sorted.
pub fn find(body: &FunctionBody) -> Vec<u32> {
    let lacks_table = |position: usize| {
        body.code[position].flow() == Flow::IndirectJump
            && body.structure.tables_of(position).is_empty()
    };
    if body.function.kind != FunctionKind::Function || !body.indirect_jumps().any(lacks_table) {
        return Vec::new();
    }

    // Such a jump may lead to code that nothing else reaches, or be one more computed goto.
    let blocks = body.block_ranges();
    let has_destination = has_unreachable_code(body, &blocks) || has_shared_table(body);
    let may_stay = |block: &&Range<usize>| {
        let jump = block.end - 1;
        let observed = body
            .observed_jumps
            .binary_search_by_key(&(jump as u32), |edge| edge.source);
        observed.is_ok() || (has_destination && !surely_leaves(body, block))
    };
    (blocks.iter())
        .filter(|block| lacks_table(block.end - 1))
        .filter(may_stay)
        .map(|block| block.end as u32 - 1)
        .collect()
}

/// Whether there is a block, other than padding, to which nothing that is known leads.
fn has_unreachable_code(body: &FunctionBody, blocks: &[Range<usize>]) -> bool {
    (blocks.iter()).any(|block| body.is_unreachable(block) && !body.is_all_padding(block))
}

/// Whether several jumps share a table, as the computed gotos of an interpreter do.
fn has_shared_table(body: &FunctionBody) -> bool {
    let mut addresses = FxHashSet::default();
    (body.structure.tables.iter())
        .filter_map(|table| table.address)
        .any(|address| !addresses.insert(address))
}

/// Whether a block's jump goes through a fixed slot, or follows an epilogue.
fn surely_leaves(body: &FunctionBody, block: &Range<usize>) -> bool {
    let mut last_ones = body.code[block.clone()].iter().rev().take(EPILOGUE_LENGTH);
    body.code[block.end - 1].has(Traits::REFERENCE)
        || last_ones.any(|instruction| body.binary.effect(instruction).shrinks_stack)
}
