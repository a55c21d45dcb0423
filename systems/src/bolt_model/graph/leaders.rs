//! Finds the leaders: the instructions that start a block because control can arrive there from
//! elsewhere.

use bitflags::bitflags;
use dynoscope_schemas::{Address, BranchRecord, Flow, Instruction, RecordKind};

use super::BoltGraph;
use crate::code::Structure;

bitflags! {
    /// Whether an instruction is a leader, and of what kind. Entries and landing pads are leaders
    /// too.
    #[derive(Clone, Copy)]
    pub(super) struct LeaderMarks: u8 {
        const LEADER = 1;
        const ENTRY = 1 << 1;
        const LANDING_PAD = 1 << 2;
    }
}

impl BoltGraph<'_> {
    /// Marks every leader but the targets of the part's direct jumps, which `marks` must hold
    /// already.
    pub(super) fn mark_leaders(
        &self,
        strict: Option<&Structure>,
        records: &[&BranchRecord],
        marks: &mut [LeaderMarks],
    ) {
        self.mark_table_targets(marks);
        if let Some(structure) = strict {
            self.mark_strict_table_targets(structure, marks);
        }
        self.mark_entries_from_other_parts(marks);
        self.mark_named_entries(marks);
        self.mark_landing_pads(marks);
        // This step comes last, since it looks for the leaders that no other step explains.
        self.mark_unnamed_entries(records, marks);
    }

    fn mark_table_targets(&self, marks: &mut [LeaderMarks]) {
        for table in &self.tables {
            for target in &table.entries {
                self.mark(*target, LeaderMarks::LEADER, marks);
            }
        }
    }

    /// The tables that dynoscope resolved stand in for those that BOLT finds only with `--strict`.
    fn mark_strict_table_targets(&self, structure: &Structure, marks: &mut [LeaderMarks]) {
        for table in &structure.tables {
            for target in table.targets.iter().flatten() {
                let address = self.function_code[*target as usize].address();
                self.mark(address, LeaderMarks::LEADER, marks);
            }
        }
    }

    fn mark_entries_from_other_parts(&self, marks: &mut [LeaderMarks]) {
        let before = &self.function_code[..self.first_index];
        let after = &self.function_code[self.first_index + self.code.len()..];
        for target in before.iter().chain(after).filter_map(Instruction::target) {
            self.mark(target, LeaderMarks::ENTRY, marks);
        }
    }

    /// The part's start is an entry, and so is each symbol in it except for a local label, which
    /// has no size.
    fn mark_named_entries(&self, marks: &mut [LeaderMarks]) {
        self.mark(self.part.address, LeaderMarks::ENTRY, marks);
        for symbol in self.binary.symbols_in(self.part) {
            if !symbol.is_local || symbol.size > 0 {
                self.mark(symbol.address, LeaderMarks::ENTRY, marks);
            }
        }
    }

    /// A call in any part of the function can have its landing pad in this one.
    fn mark_landing_pads(&self, marks: &mut [LeaderMarks]) {
        for part in self.binary.parts(self.part.owner) {
            for call_site in self.binary.call_sites(part) {
                self.mark(call_site.landing_pad, LeaderMarks::LANDING_PAD, marks);
            }
        }
    }

    /// BOLT finds jumps into a function's middle by decoding the whole binary. The profile shows
    /// those that matter: as the jump itself, or as a fall-through into a block that nothing in
    /// this function explains.
    fn mark_unnamed_entries(&self, records: &[&BranchRecord], marks: &mut [LeaderMarks]) {
        for record in records {
            if record.kind != RecordKind::Branch {
                continue;
            }
            let (Some(from), Some(to)) = (record.from.here(), record.to.here()) else {
                continue;
            };
            let Some(index) = self.position_of(to).filter(|index| *index > 0) else {
                continue;
            };

            let previous = &self.code[index - 1];
            let is_entry = if self.part.contains(from) {
                let is_fall_through = from == previous.address() && previous.flow() == Flow::Next;
                is_fall_through && marks[index].is_empty() && self.tables.is_empty()
            } else {
                !previous.flow().is_call() && self.is_direct_transfer(from, to)
            };
            if is_entry {
                marks[index] |= LeaderMarks::LEADER | LeaderMarks::ENTRY;
            }
        }
    }

    fn is_direct_transfer(&self, from: Address, to: Address) -> bool {
        self.binary
            .decode_at(from)
            .is_some_and(|instruction| instruction.target() == Some(to))
    }

    /// Marks the instruction at an address as a leader of some kind, if this part has an
    /// instruction there.
    fn mark(&self, address: Address, kind: LeaderMarks, marks: &mut [LeaderMarks]) {
        if let Some(index) = self.position_of(address) {
            marks[index] |= LeaderMarks::LEADER | kind;
        }
    }
}
