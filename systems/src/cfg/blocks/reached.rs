//! Leaves out the blocks that counting would find never ran.
//!
//! Counts spread from an instruction that a record names to its neighbours, but never past one that
//! does not continue, such as a jump. So a *stretch* between two of those counts 0 throughout,
//! unless a record names an instruction in it or it starts the function.

use std::ops::Range;

use dynoscope_schemas::Address;

use crate::code::Code;

/// Of all the function's `blocks`, those in a stretch that can get a count.
pub fn reached_blocks(
    blocks: &[Range<usize>],
    code: &Code,
    recorded: &[Address],
) -> Vec<Range<usize>> {
    let mut is_recorded = vec![false; code.len()];
    for position in recorded
        .iter()
        .filter_map(|address| code.position_of(*address))
    {
        is_recorded[position] = true;
    }

    let mut reached = Vec::with_capacity(blocks.len());
    for stretch in blocks.chunk_by(|block, _| code[block.end - 1].flow().continues()) {
        let start = stretch[0].start;
        let end = stretch[stretch.len() - 1].end;
        if start == 0 || is_recorded[start..end].contains(&true) {
            reached.extend_from_slice(stretch);
        }
    }
    reached
}
