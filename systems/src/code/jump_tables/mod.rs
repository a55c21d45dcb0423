//! Finds the tables behind a function's indirect jumps, and the entries that belong to each.
//!
//! The slicer tells where a table starts, and often how long it is. Otherwise the table ends at the
//! next symbol or table, or at the first entry that does not look like one of its cases.

mod reader;
mod recovery;
mod trim;

use dynoscope_schemas::Address;
pub use recovery::recover;

/// The targets of a switch or a computed goto.
pub struct JumpTable {
    /// The position of the indirect jump.
    pub jump: usize,
    /// The position of the instruction that loads the entry.
    pub load: usize,
    /// The table's address. It is `None` where the jump's register holds a label's address, with no
    /// table between.
    pub address: Option<Address>,
    pub entry_bytes: u8,
    /// The position of each entry's target, or `None` for a target outside the function.
    pub targets: Vec<Option<u32>>,
    /// The value of the `switch` that leads to the first entry. It is `None` for a computed goto, and
    /// where the code does not tell.
    pub first_value: Option<i64>,
}
