//! Puts a function's blocks together, with their instructions and edges.

use dynoscope_schemas::{
    Address, BlockCounts, Edge, EdgeKind, Flow, Function, Instruction, Traits,
};
use rustc_hash::FxHashMap;

use super::Disagreement;
use super::rows::{FunctionRows, StoredBlock, StoredInstruction};
use crate::analysis::listing::{ListedBlock, ListedInstruction};
use crate::isa::Isa;

const LONGEST_INSTRUCTION: u32 = 15;

/// The function's own blocks come first, and then those of its cold parts.
pub fn assemble(
    function: &Function,
    isa: &dyn Isa,
    rows: &FunctionRows,
) -> Result<Vec<ListedBlock>, Disagreement> {
    let mut stored: Vec<&StoredBlock> = rows.blocks.iter().collect();
    stored.sort_by_key(|row| !function.contains(row.address));
    let mut blocks: Vec<ListedBlock> = stored.iter().map(|row| empty_block(row)).collect();

    // A block is found by its first instruction and by its last.
    let mut positions: FxHashMap<Address, u32> = FxHashMap::default();
    for (position, row) in (0..).zip(stored) {
        positions.extend([(row.address, position), (row.last_address, position)]);
    }
    let position_of = |address| {
        positions
            .get(&address)
            .copied()
            .ok_or("`blocks` lacks a block")
    };

    for row in &rows.instructions {
        let listed = decode(row, rows, isa).or_else(|| from_text(row, rows));
        let listed = listed.ok_or("`code` lacks an instruction of `instructions`")?;
        blocks[position_of(row.block_address)? as usize]
            .instructions
            .push(listed);
    }
    for row in &rows.edges {
        let mut edge = Edge::new(
            position_of(row.from_address)?,
            position_of(row.to_address)?,
            row.kind,
        );
        edge.evidence = row.evidence;
        edge.executions = row.executions.unwrap_or(0);
        edge.mispredicts = row.mispredicts.unwrap_or(0);
        blocks[edge.from as usize].edges.push(edge);
    }
    for block in &mut blocks {
        block.edges.sort_by_key(rank);
    }
    Ok(blocks)
}

fn empty_block(row: &StoredBlock) -> ListedBlock {
    let mut counts = BlockCounts::whole(row.executions.unwrap_or(0), row.evidence);
    counts.taken = row.taken.unwrap_or(0);
    ListedBlock {
        address: row.address,
        counts,
        loop_depth: row.loop_depth,
        instructions: Vec::new(),
        edges: Vec::new(),
    }
}

fn decode(
    row: &StoredInstruction,
    rows: &FunctionRows,
    isa: &dyn Isa,
) -> Option<ListedInstruction> {
    let part = rows.code.iter().rfind(|part| part.address <= row.address)?;
    let bytes = part.bytes.get((row.address - part.address) as usize..)?;
    let mut decoded = Vec::new();
    isa.sweep(bytes.get(..row.size as usize)?, row.address, &mut decoded);
    Some(ListedInstruction {
        instruction: *decoded.first()?,
        text: isa.text(bytes, row.address),
        executions: row.executions,
    })
}

/// Text does not tell where control goes.
fn from_text(row: &StoredInstruction, rows: &FunctionRows) -> Option<ListedInstruction> {
    let position = rows
        .texts
        .binary_search_by_key(&row.address, |text| text.address)
        .ok()?;
    let size = row.size.min(LONGEST_INSTRUCTION) as u8;
    let opcode = 0;
    Some(ListedInstruction {
        instruction: Instruction::new(
            row.address,
            size,
            Flow::Next,
            Traits::UNDECODED,
            opcode,
            row.address,
        ),
        text: rows.texts[position].text.to_string(),
        executions: row.executions,
    })
}

/// The order in which a block's edges are found: its branch, the next block, and then the others.
fn rank(edge: &Edge) -> (u8, u32) {
    let class = match edge.kind {
        EdgeKind::Taken | EdgeKind::Jump => 0,
        EdgeKind::FallThrough => 1,
        _ => 2,
    };
    (class, edge.to)
}
