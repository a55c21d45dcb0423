//! Reads a table's entries from the binary, for as long as they can be targets of the jump.

use dynoscope_schemas::{Address, Function};

use super::JumpTable;
use crate::binary::{Binary, Slot};
use crate::code::instructions::Code;
use crate::code::slice::{IndexBound, TableRead};
use crate::core::limits;

/// The room for a table that no other is known to follow.
pub const UNLIMITED_ROOM: usize = usize::MAX;

/// Entries of fewer bytes reach only a short way, so nearly any value leads into the function.
pub const WIDE_ENTRY_BYTES: u8 = 4;
const POINTER_BYTES: u8 = 8;

/// Reads the tables of one function.
pub struct JumpTableReader<'a> {
    pub binary: &'a Binary,
    pub function: &'a Function,
    pub code: &'a Code,
}

/// What is known of a table's length before its entries are read.
struct TableExtent {
    max_entries: u64,
    /// A comparison checks the index.
    is_checked: bool,
    /// A data symbol covers the table.
    has_symbol: bool,
}

impl JumpTableReader<'_> {
    /// A table of one entry, for a jump to a constant address. A jump to the function's start is a
    /// tail call, and has none.
    pub fn label(&self, jump: usize, label: Address) -> Option<JumpTable> {
        let target = self.code.position_of(label).filter(|target| *target != 0)?;
        Some(JumpTable {
            jump,
            load: jump,
            address: None,
            entry_bytes: POINTER_BYTES,
            targets: vec![Some(target as u32)],
            first_value: None,
        })
    }

    /// Reads at most `room` entries. The result is `None` if no entry leads into the function past
    /// its start, as with a table of functions.
    pub fn table(
        &self,
        jump: usize,
        read: TableRead,
        bound: Option<IndexBound>,
        room: usize,
    ) -> Option<JumpTable> {
        let extent = self.extent(read, bound, room);
        let mut targets = Vec::new();
        for index in 0..extent.max_entries {
            let Some(target) = self.target_of_entry(read, entry_address(read, index)) else {
                break;
            };
            let position = self.code.position_of(target);
            if position.is_none() && !self.allows_outside_target(target, index, read, &extent) {
                break;
            }
            targets.push(position.map(|position| position as u32));
        }

        if !targets.iter().flatten().any(|&target| target > 0) {
            return None;
        }
        Some(JumpTable {
            jump,
            load: read.load,
            address: Some(read.table),
            entry_bytes: read.entry.bytes,
            targets,
            first_value: None,
        })
    }

    /// Whether the compiler made the table for a `switch`. That of a computed goto is a variable, so
    /// it has a symbol. In a stripped binary it shows as pointers whose index is not checked.
    pub fn is_switch(&self, read: TableRead, is_checked: bool) -> bool {
        if self.binary.symbols().data_at(read.table).is_some() {
            return false;
        }
        is_checked || read.entry.bytes < POINTER_BYTES || !self.binary.is_stripped()
    }

    fn extent(&self, read: TableRead, bound: Option<IndexBound>, room: usize) -> TableExtent {
        let symbols = self.binary.symbols();
        let symbol = symbols.data_at(read.table);
        let is_checked = bound.is_some_and(|bound| bound.is_checked);
        let end = match symbol {
            Some(symbol) => Some(symbol.address + symbol.size),
            None if is_checked => None,
            None => symbols.next_after(read.table),
        };

        let mut max_entries = room.min(limits::JUMP_TABLE_ENTRIES) as u64;
        if let Some(bound) = bound {
            max_entries = max_entries.min(bound.most.saturating_add(1));
        }
        if let Some(end) = end {
            max_entries = max_entries.min((end - read.table) / u64::from(read.entry.bytes));
        }

        TableExtent {
            max_entries,
            is_checked,
            has_symbol: symbol.is_some(),
        }
    }

    /// Whether an entry belongs to the table although it leads to no instruction of the function.
    fn allows_outside_target(
        &self,
        target: Address,
        index: u64,
        read: TableRead,
        extent: &TableExtent,
    ) -> bool {
        // Compilers send the cases that cannot occur to the function's end.
        let mut parts = self.binary.parts(self.function.id);
        let is_function_end = parts.any(|part| part.end() == target);
        let is_hole = extent.has_symbol && target == Address(0);
        if is_function_end || is_hole {
            return true;
        }

        // In a stripped binary a cold part passes for a separate function, but linkers put it
        // before the hot code.
        let may_be_cold_part = self.binary.is_stripped()
            && read.entry.bytes >= WIDE_ENTRY_BYTES
            && index > 0
            && target < self.function.address;
        (extent.is_checked || may_be_cold_part) && self.is_in_other_function(target)
    }

    pub fn is_in_other_function(&self, address: Address) -> bool {
        self.binary
            .function_at(address)
            .is_some_and(|function| function.owner != self.function.id)
    }

    /// Where the jump goes when it loads the entry at an address.
    pub fn target_of_entry(&self, read: TableRead, address: Address) -> Option<Address> {
        let value = if read.entry.bytes >= POINTER_BYTES {
            // A pointer may be filled in by a relocation.
            let pointer = self.binary.slot(address).and_then(Slot::address)?;
            pointer.0
        } else {
            let value = self.binary.image().read(address, read.entry.bytes)?;
            if read.entry.signed {
                sign_extend(value, read.entry.bytes)
            } else {
                value
            }
        };
        Some(Address(read.base) + value.wrapping_shl(read.shift))
    }
}

pub fn entry_address(read: TableRead, index: u64) -> Address {
    read.table + index * u64::from(read.entry.bytes)
}

fn sign_extend(value: u64, bytes: u8) -> u64 {
    let unused_bits = u64::BITS - 8 * u32::from(bytes.max(1));
    ((value << unused_bits) as i64 >> unused_bits) as u64
}
