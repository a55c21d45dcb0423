//! Addresses, as the report reads them from tables and writes them for the page.

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::stored::StoredTable;
use serde::{Serialize, Serializer};

/// An address in one of a folder's binaries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressInBinary {
    /// The index in [`OutputFolder::binaries`].
    pub binary: usize,
    pub address: u64,
}

/// An address that is written as hexadecimal text, since JavaScript's numbers cannot hold them all.
pub struct HexAddress(pub u64);

impl Serialize for HexAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:x}", self.0))
    }
}

/// Reads a column of addresses, each with the binary that its row belongs to.
pub fn read_addresses(
    folder: &OutputFolder,
    table: &StoredTable,
    column: &str,
) -> Result<Vec<AddressInBinary>> {
    let binary_ids = table.texts("binary_id")?;
    let addresses = table.numbers(column)?;
    Ok((0..table.rows())
        .map(|row| AddressInBinary {
            binary: folder.binary_index(binary_ids.text(row)),
            address: addresses.address(row),
        })
        .collect())
}
