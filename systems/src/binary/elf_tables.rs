//! Reads ELF's arrays of fixed-size entries, and its string tables, in place.

use crate::core::limits;

/// As many whole entries as a table's bytes hold.
pub fn entries<T: object::Pod>(table: &[u8]) -> &[T] {
    let count = table.len() / size_of::<T>();
    object::slice_from_bytes(table, count).map_or(&[], |(entries, _)| entries)
}

/// The string at an offset in a string table; empty if the offset is out of range.
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(limits::NAME_LENGTH)];
    let length = memchr::memchr(0, rest).unwrap_or(rest.len());
    &rest[..length]
}
