//! Resolves a function's indirect jumps in rounds, then settles the length of each table.

use dynoscope_schemas::{Address, Flow, Function, Instruction, Traits};

use super::reader::{JumpTableReader, UNLIMITED_ROOM};
use super::{JumpTable, trim};
use crate::binary::Binary;
use crate::code::instructions::Code;
use crate::code::predecessors::{InstructionEdge, Predecessors};
use crate::code::slice::{SlicedValue, Slicer, TableRead};

/// The function's tables, sorted by the position of their jump. `edges` holds every other transfer
/// of control inside the function that is no fall-through.
pub fn recover(
    binary: &Binary,
    function: &Function,
    code: &Code,
    edges: &[InstructionEdge],
) -> Vec<JumpTable> {
    let jumps: Vec<usize> = (0..code.len())
        .filter(|&position| may_use_table(&code[position]))
        .collect();
    if jumps.is_empty() || falls_through_to_end(code) {
        return Vec::new();
    }

    let direct_flow = Predecessors::new(code, edges);
    let mut recovery = TableRecovery {
        reader: JumpTableReader {
            binary,
            function,
            code,
        },
        slicer: Slicer::new(binary, code, direct_flow.clone()),
    };
    let drafts = recovery.resolve_in_rounds(jumps);

    let starts = TableStarts::new(&drafts);
    let mut tables: Vec<JumpTable> = drafts
        .into_iter()
        .filter_map(|draft| recovery.finish(draft, &starts, &direct_flow))
        .collect();
    tables.sort_by_key(|table| table.jump);
    tables
}

/// A jump through a slot at a fixed address has no index.
fn may_use_table(instruction: &Instruction) -> bool {
    instruction.flow() == Flow::IndirectJump && !instruction.has(Traits::REFERENCE)
}

/// Whether control can fall through from the first instruction to the last. Such code has no cases.
fn falls_through_to_end(code: &[Instruction]) -> bool {
    let before_last = &code[..code.len().saturating_sub(1)];
    before_last
        .iter()
        .all(|instruction| instruction.flow().continues())
}

/// A table as first read, which may be too long.
struct DraftTable {
    table: JumpTable,
    /// How the jump reads the table, or `None` for a jump straight to a label.
    read: Option<TableRead>,
}

struct TableRecovery<'a> {
    reader: JumpTableReader<'a>,
    slicer: Slicer<'a>,
}

impl TableRecovery<'_> {
    /// Tries the jumps until a round finds nothing new. A table's cases hold further jumps, whose
    /// registers can only be traced once the cases have predecessors.
    fn resolve_in_rounds(&mut self, mut unresolved: Vec<usize>) -> Vec<DraftTable> {
        let mut drafts = Vec::new();
        loop {
            let known = drafts.len();
            unresolved.retain(|&jump| !self.resolve(jump, &mut drafts));
            if drafts.len() == known {
                return drafts;
            }

            let starts = TableStarts::new(&drafts);
            let edges = certain_edges(&drafts[known..], &starts);
            self.slicer.add_edges(&edges);
        }
    }

    /// Adds the tables of one jump to `drafts`, and returns whether it has any.
    fn resolve(&mut self, jump: usize, drafts: &mut Vec<DraftTable>) -> bool {
        let known = drafts.len();
        for destination in self.slicer.destinations(jump) {
            if let Some(draft) = self.draft(jump, destination) {
                drafts.push(draft);
            }
        }
        drafts.len() > known
    }

    fn draft(&mut self, jump: usize, destination: SlicedValue) -> Option<DraftTable> {
        match destination {
            SlicedValue::Constant(label) => Some(DraftTable {
                table: self.reader.label(jump, Address(label))?,
                read: None,
            }),
            SlicedValue::Read(read) => {
                let bound = self.slicer.index_bound(read.index);
                Some(DraftTable {
                    table: self.reader.table(jump, read, bound, UNLIMITED_ROOM)?,
                    read: Some(read),
                })
            }
        }
    }

    /// Reads a table again, now that all paths to it and the starts of all tables are known.
    fn finish(
        &mut self,
        draft: DraftTable,
        starts: &TableStarts,
        direct_flow: &Predecessors,
    ) -> Option<JumpTable> {
        let Some(read) = draft.read else {
            return Some(draft.table);
        };

        let bound = self.slicer.index_bound(read.index);
        let room = starts.room_for(&draft.table);
        let mut table = self.reader.table(draft.table.jump, read, bound, room)?;
        let is_checked = bound.is_some_and(|bound| bound.is_checked);
        if !is_checked {
            trim::unchecked_table(&mut table, read, &self.reader, direct_flow);
        }
        if self.reader.is_switch(read, is_checked) {
            table.first_value = self.slicer.first_value(read.index, table.targets.len());
        }
        Some(table)
    }
}

/// The edges from each jump to its cases. A table that is too long would add false predecessors, so
/// only the entries before the next table count.
fn certain_edges(drafts: &[DraftTable], starts: &TableStarts) -> Vec<InstructionEdge> {
    let mut edges = Vec::new();
    for DraftTable { table, .. } in drafts {
        let targets = table.targets.iter().take(starts.room_for(table)).flatten();
        edges.extend(targets.map(|&target| InstructionEdge::new(table.jump, target as usize)));
    }
    edges
}

/// The sorted addresses of a function's tables.
struct TableStarts(Vec<Address>);

impl TableStarts {
    fn new(drafts: &[DraftTable]) -> Self {
        let mut starts: Vec<Address> = drafts
            .iter()
            .filter_map(|draft| draft.table.address)
            .collect();
        starts.sort_unstable();
        Self(starts)
    }

    /// How many entries of a table fit before the next table.
    fn room_for(&self, table: &JumpTable) -> usize {
        let Some(address) = table.address else {
            return UNLIMITED_ROOM;
        };
        let next = self.0.partition_point(|start| *start <= address);
        match self.0.get(next) {
            Some(&next_start) => ((next_start - address) / u64::from(table.entry_bytes)) as usize,
            None => UNLIMITED_ROOM,
        }
    }
}
