//! Leaves out the blocks that counting would find never ran.
//!
//! Counts spread from an instruction that a record names to its neighbours, but never past one that
//! does not continue, such as a jump. So a *stretch* between two of those counts 0 throughout,
//! unless a record names an instruction in it, or it starts the function or a handler.

use std::ops::Range;

use dynoscope_schemas::Address;

use crate::code::{Code, Structure};

/// Of all the function's `blocks`, those in a stretch that can get a count.
pub fn reached_blocks(
    blocks: &[Range<usize>],
    code: &Code,
    structure: &Structure,
    recorded: &[Address],
) -> Vec<Range<usize>> {
    let mut is_reached = vec![false; code.len()];
    let named = recorded
        .iter()
        .filter_map(|address| code.position_of(*address));
    for position in named.chain(structure.handlers()) {
        is_reached[position] = true;
    }

    let mut reached = Vec::with_capacity(blocks.len());
    for stretch in blocks.chunk_by(|block, _| code[block.end - 1].flow().continues()) {
        let start = stretch[0].start;
        let end = stretch[stretch.len() - 1].end;
        if start == 0 || is_reached[start..end].contains(&true) {
            reached.extend_from_slice(stretch);
        }
    }
    reached
}
