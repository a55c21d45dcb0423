//! The reasons for which BOLT calls a function non-simple, and the checks for those that no one
//! instruction shows.
//!
//! Each reason is shown to the user, in a sentence about the function.

use super::BoltGraph;

pub(super) const PLT_STUB: &str = "it is a PLT stub";
pub(super) const UNDECODED_BYTES: &str = "it has bytes that do not decode";
pub(super) const LABEL_ADDRESS_TAKEN: &str = "it takes the address of one of its own labels";
pub(super) const AARCH64_JUMP_TABLE: &str =
    "it has a jump table, and BOLT resolves none on AArch64";
pub(super) const COUNTER_BRANCH: &str = "it uses loop or jrcxz";
pub(super) const JUMP_INTO_INSTRUCTION: &str = "it jumps into the middle of an instruction";
pub(super) const INTERNAL_CALL: &str = "it calls into its own middle";
pub(super) const UNKNOWN_JUMP: &str =
    "it has a computed goto, or a jump table that BOLT does not recognise";

const TABLE_ACROSS_PARTS: &str = "a jump table leads into a cold part";
const SPLIT_WITHOUT_RELOCATIONS: &str =
    "it is split into a cold part, and the binary has no relocations";
const ENTRY_WITHOUT_RELOCATIONS: &str =
    "it has a secondary entry, and the binary has no relocations";
const INVALID_PADDING: &str = "it is followed by bytes that are no padding";

/// Looks for the obstacles that depend on a function's other parts, or on how the binary was
/// linked.
///
/// A graph that has an obstacle already keeps it.
pub(super) fn check_parts(graphs: &mut [BoltGraph], has_relocations: bool) {
    let is_split = graphs.len() > 1;
    let has_table_across_parts = is_split && graphs.iter().any(has_table_leaving_part);

    for graph in graphs.iter_mut().filter(|graph| graph.obstacle.is_none()) {
        graph.obstacle = if has_table_across_parts {
            Some(TABLE_ACROSS_PARTS)
        } else if !has_relocations && is_split {
            Some(SPLIT_WITHOUT_RELOCATIONS)
        } else if !has_relocations && has_secondary_entry(graph) {
            Some(ENTRY_WITHOUT_RELOCATIONS)
        } else if has_relocations && has_invalid_padding(graph) {
            Some(INVALID_PADDING)
        } else {
            None
        };
    }
}

fn has_table_leaving_part(graph: &BoltGraph) -> bool {
    let part = graph.part;
    graph
        .tables
        .iter()
        .flat_map(|table| &table.entries)
        .any(|target| !part.contains(*target) && *target != part.end())
}

fn has_secondary_entry(graph: &BoltGraph) -> bool {
    graph.blocks.iter().skip(1).any(|block| block.is_entry)
}

/// Code with neither a symbol nor unwind information is no function to BOLT. On x86-64 it takes
/// such code for bad padding after the function before it.
fn has_invalid_padding(graph: &BoltGraph) -> bool {
    let binary = graph.binary;
    if !binary.is_x86() {
        return false;
    }
    let Some(next) = binary.functions().get(graph.part.id.index() + 1) else {
        return false;
    };

    let is_in_same_section = binary
        .image()
        .section_at(graph.part.address)
        .is_some_and(|section| section.range().contains(&next.address));
    is_in_same_section && binary.symbols_of(next).is_empty() && binary.frame(next).is_none()
}
