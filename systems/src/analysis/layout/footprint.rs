//! How many pages and cache lines hold code that ran.

use std::ops::Range;

use dynoscope_schemas::{Address, FunctionId};
use rustc_hash::FxHashMap;

use crate::binary::Binary;

const PAGE_SIZE: u64 = 4096;
const CACHE_LINE_SIZE: u64 = 64;
/// What compilers align functions to.
const FUNCTION_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub pages: i64,
    pub cache_lines: i64,
}

impl Footprint {
    /// Of ranges of addresses that do not overlap.
    pub(super) fn of(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        Self {
            pages: units_touched(&ranges, PAGE_SIZE),
            cache_lines: units_touched(&ranges, CACHE_LINE_SIZE),
        }
    }
}

fn units_touched(sorted_ranges: &[Range<u64>], unit: u64) -> i64 {
    let mut touched = 0;
    let mut counted_up_to = 0;
    for range in sorted_ranges {
        let first = (range.start / unit).max(counted_up_to);
        counted_up_to = range.end.div_ceil(unit).max(first);
        touched += counted_up_to - first;
    }
    touched as i64
}

/// Where functions of these sizes would lie, one after the other.
pub fn packed(sizes: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    let mut end: u64 = 0;
    for size in sizes {
        let start = end.next_multiple_of(FUNCTION_ALIGNMENT);
        end = start + size;
        ranges.push(start..end);
    }
    ranges
}

/// Where ranges of code would lie if a linker put their functions, whole, in this order.
pub fn moved(binary: &Binary, order: &[FunctionId], code: &[Range<u64>]) -> Vec<Range<u64>> {
    let sizes = order.iter().map(|id| binary.function(*id).size.into());
    let starts = packed(sizes).into_iter().map(|range| range.start);
    let start_of: FxHashMap<FunctionId, u64> = order.iter().copied().zip(starts).collect();

    let move_range = |range: &Range<u64>| {
        let function = binary.function_at(Address(range.start))?;
        let start = start_of.get(&function.id)? + (range.start - function.address.0);
        Some(start..start + (range.end - range.start))
    };
    code.iter().filter_map(move_range).collect()
}

#[cfg(test)]
mod tests {
    use super::Footprint;

    #[test]
    fn a_line_that_two_ranges_share_counts_once() {
        // Lines 0, then 0 and 1, then 63 and 64, which starts the second page.
        let footprint = Footprint::of(vec![4090..4097, 0..10, 60..128]);
        assert_eq!((footprint.cache_lines, footprint.pages), (4, 2));
    }
}
