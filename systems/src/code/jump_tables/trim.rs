//! Guesses where a table ends when no comparison checks its index.
//!
//! The guesses rest on *stray* entries, which lead to the function's start or into the middle of
//! straight-line code. A real case rarely starts there.

use dynoscope_schemas::{Flow, Traits};

use super::JumpTable;
use super::reader::{JumpTableReader, WIDE_ENTRY_BYTES, entry_address};
use crate::code::predecessors::Predecessors;
use crate::code::slice::TableRead;

/// No table is trimmed to fewer entries than this.
const MIN_ENTRIES: usize = 2;
/// Stray entries at most this far apart are taken for garbage.
const MAX_STRAY_DISTANCE: usize = 3;
/// This many entries from the start of the garbage are searched for one that must be kept.
const LOOKAHEAD_ENTRIES: usize = 4;

/// Drops the entries that seem to lie past the table's end. `direct_flow` holds no table's edges.
pub fn unchecked_table(
    table: &mut JumpTable,
    read: TableRead,
    reader: &JumpTableReader,
    direct_flow: &Predecessors,
) {
    let entries = UncheckedEntries {
        targets: &table.targets,
        reader,
        direct_flow,
    };
    let is_relative_to_table = read.base == read.table.0;
    let end = if table.entry_bytes < WIDE_ENTRY_BYTES {
        entries.end_of_narrow_table()
    } else if is_relative_to_table {
        entries.start_of_neighbouring_table(read)
    } else {
        None
    };

    if let Some(end) = end {
        table.targets.truncate(end);
    }
}

/// The entries of one table, with what is needed to judge them. Methods take an entry's index.
struct UncheckedEntries<'a> {
    targets: &'a [Option<u32>],
    reader: &'a JumpTableReader<'a>,
    direct_flow: &'a Predecessors<'a>,
}

impl UncheckedEntries<'_> {
    /// Nearly any narrow entry gives an address in the function. So the table ends where strays
    /// begin, unless an entry just after that is the only way to its target.
    fn end_of_narrow_table(&self) -> Option<usize> {
        let garbage = self.start_of_garbage()?;
        let lookahead = garbage..self.targets.len().min(garbage + LOOKAHEAD_ENTRIES);
        let end = match lookahead.rev().find(|&index| self.is_only_way_in(index)) {
            Some(last_needed) => last_needed + 1,
            None => garbage,
        };
        Some(end.max(MIN_ENTRIES))
    }

    /// The first stray with a new target that is either the last stray or close to a different one.
    /// A case that the one before falls into looks stray too, but such cases are few.
    fn start_of_garbage(&self) -> Option<usize> {
        let mut strays = (0..self.targets.len())
            .filter(|&index| self.is_stray(index))
            .peekable();
        while let Some(stray) = strays.next() {
            let is_last_or_clustered = strays.peek().is_none_or(|&next| {
                next - stray <= MAX_STRAY_DISTANCE && self.targets[next] != self.targets[stray]
            });
            if is_last_or_clustered && self.has_new_target(stray) {
                return Some(stray);
            }
        }
        None
    }

    /// The first stray that leads into another function when it is read as the first entry of a
    /// table. That function's table starts there.
    fn start_of_neighbouring_table(&self, read: TableRead) -> Option<usize> {
        (MIN_ENTRIES..self.targets.len())
            .find(|&index| self.is_stray(index) && self.starts_other_table(index, read))
    }

    fn starts_other_table(&self, index: usize, read: TableRead) -> bool {
        let address = entry_address(read, index as u64);
        let as_first_entry = TableRead {
            base: address.0,
            ..read
        };
        self.reader
            .target_of_entry(as_first_entry, address)
            .is_some_and(|target| self.reader.is_in_other_function(target))
    }

    fn is_stray(&self, index: usize) -> bool {
        match self.position_of_target(index) {
            None => false,
            Some(0) => true,
            Some(target) => {
                let previous = &self.reader.code[target - 1];
                let is_straight_line = previous.flow() == Flow::Next && !previous.has(Traits::NOP);
                is_straight_line && !self.direct_flow.is_target(target)
            }
        }
    }

    /// Whether no fall-through, direct jump or earlier entry leads to the entry's target.
    fn is_only_way_in(&self, index: usize) -> bool {
        let Some(target) = self.position_of_target(index) else {
            return false;
        };
        target > 0
            && !self.direct_flow.is_target(target)
            && !self.reader.code[target - 1].flow().continues()
            && self.has_new_target(index)
    }

    fn has_new_target(&self, index: usize) -> bool {
        !self.targets[..index].contains(&self.targets[index])
    }

    fn position_of_target(&self, index: usize) -> Option<usize> {
        self.targets[index].map(|target| target as usize)
    }
}
