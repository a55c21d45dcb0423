//! Finds the data inside executable sections, from data symbols and AArch64's mapping symbols.

use std::ops::Range;

use dynoscope_schemas::Address;

use super::table::{ElfSymbolTable, Symbol, SymbolKind, symbols_within};
use crate::binary::image::Image;

/// On AArch64, `$x` marks the start of code and `$d` the start of data. Either may have a suffix.
pub fn is_mapping_symbol(name: &[u8]) -> bool {
    matches!(name, [b'$', b'x' | b'd'] | [b'$', b'x' | b'd', b'.', ..])
}

/// Returns disjoint ranges in address order. Both lists of symbols must be in address order.
pub fn find(
    image: &Image,
    table: &ElfSymbolTable,
    symbols: &[Symbol],
    mapping_symbols: &[Symbol],
) -> Vec<Range<Address>> {
    let mut ranges = Vec::new();
    for region in image.executable_regions() {
        let code = region.range;

        let markers = symbols_within(mapping_symbols, code.clone());
        for (index, marker) in markers.iter().enumerate() {
            if table.name(marker).starts_with(b"$d") {
                let end = markers.get(index + 1).map_or(code.end, |next| next.address);
                ranges.push(marker.address..end);
            }
        }

        for symbol in symbols_within(symbols, code.clone()) {
            if symbol.kind == SymbolKind::Data {
                let size = symbol.size.min(code.end - symbol.address);
                ranges.push(symbol.address..symbol.address + size);
            }
        }
    }
    merge_touching(ranges)
}

fn merge_touching(mut ranges: Vec<Range<Address>>) -> Vec<Range<Address>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}
