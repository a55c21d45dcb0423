//! Answers single questions about BOLT's view of a function, for callers that do not walk its graph
//! themselves.

use dynoscope_schemas::{Address, Traits};

use super::{BoltGraph, Exit};
use crate::binary::Binary;
use crate::code::Code;

/// The addresses of the first instruction and the branch of each block, by the block's number in a
/// YAML profile.
///
/// Returns `None` unless the function has `count` blocks, as the profile says.
pub fn numbered_blocks(
    binary: &Binary,
    function: Address,
    count: u32,
) -> Option<Vec<(Address, Address)>> {
    inspect_graph_at(binary, function, |graph| {
        let blocks = (0..graph.blocks.len())
            .map(|block| (graph.start_of(block), graph.branch_address(block)));
        // By the time BOLT writes a profile, it may have appended a block for each conditional tail
        // call.
        let tail_call_blocks = graph
            .exits
            .iter()
            .zip(graph.code)
            .filter(|(exit, _)| **exit == Exit::ConditionalTailCall)
            .map(|(_, branch)| (branch.address(), branch.address()));
        let numbered: Vec<_> = blocks.chain(tail_call_blocks).collect();

        let count = count as usize;
        let is_expected_count = count == graph.blocks.len() || count == numbered.len();
        is_expected_count.then_some(numbered)
    })
}

/// The address of the table that BOLT calls `JUMP_TABLE/<function>.<number>`.
pub fn table_address(binary: &Binary, function: Address, number: usize) -> Option<Address> {
    inspect_graph_at(binary, function, |graph| {
        graph.tables.get(number).map(|table| table.address)
    })
}

/// Whether a callee meets the conditions of BOLT's `--icp-inline`.
pub fn is_inlinable(binary: &Binary, callee: Address) -> bool {
    inspect_graph_at(binary, callee, |graph| Some(can_inline(graph))).unwrap_or(false)
}

fn can_inline(graph: &BoltGraph) -> bool {
    let is_entered_only_at_start = graph
        .blocks
        .iter()
        .skip(1)
        .all(|block| !block.is_entry && !block.is_landing_pad);
    if graph.obstacle.is_some() || !graph.tables.is_empty() || !is_entered_only_at_start {
        return false;
    }
    is_leaf(graph) || !has_unwind_instructions(graph)
}

fn is_leaf(graph: &BoltGraph) -> bool {
    let has_call = graph
        .code
        .iter()
        .any(|instruction| instruction.flow().is_call());
    let has_tail_call = graph
        .exits
        .iter()
        .any(|exit| matches!(exit, Exit::TailCall | Exit::ConditionalTailCall));
    !has_call && !has_tail_call
}

fn has_unwind_instructions(graph: &BoltGraph) -> bool {
    let frame = graph.binary.frame(graph.part);
    frame.is_some_and(|frame| frame.has_instructions)
}

/// Why BOLT cannot promote the indirect call or jump at `site`, going by the code alone.
///
/// `graphs` are those of the site's function. `by_target` says whether `--icp-jt-targets` is given.
pub fn promotion_obstacle(graphs: &[BoltGraph], site: Address, by_target: bool) -> Option<String> {
    let (graph, index) = graphs
        .iter()
        .find_map(|graph| Some((graph, graph.position_of(site)?)))?;

    if !graph.binary.is_x86() {
        return Some("BOLT 22 cannot promote on AArch64".to_owned());
    }
    if let Some(reason) = graph.obstacle {
        return Some(format!("BOLT cannot follow this function: {reason}"));
    }
    let reason = match *graph.exits.get(index)? {
        Exit::Table(_) if by_target => return None,
        Exit::Table(table) if graph.tables[table].is_relative => {
            "BOLT promotes a position-independent jump table only with --icp-jt-targets"
        }
        Exit::Table(table) if graph.tables[table].load != index => {
            "BOLT promotes a table whose entry is loaded before the jump only with --icp-jt-targets"
        }
        Exit::Table(_) => return None,
        _ if graph.code[index].has(Traits::REFERENCE) => {
            "BOLT promotes no call that reads its callee straight from a global pointer"
        }
        _ => return None,
    };
    Some(reason.to_owned())
}

/// Decodes the function at an address, and calls `inspect` with the graph of the part that holds
/// the address.
fn inspect_graph_at<T>(
    binary: &Binary,
    address: Address,
    inspect: impl FnOnce(&BoltGraph) -> Option<T>,
) -> Option<T> {
    let part = binary.function_at(address)?;
    let code = Code::decode(binary, part.owner);
    let graphs = BoltGraph::of_parts(binary, binary.function(part.owner), &code, None, &[]);
    let graph = graphs.iter().find(|graph| graph.part.id == part.id)?;
    inspect(graph)
}
