//! Which rows of a stored table to read.

use std::ops::Range;

use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

/// A row must meet each condition that is given.
#[derive(Clone, Copy, Default)]
pub struct RowFilter<'a> {
    /// A column, and its text.
    pub text: Option<(&'a str, &'a str)>,
    /// A column, and sorted, disjoint ranges of which one holds its number.
    pub number: Option<(&'a str, &'a [Range<u64>])>,
}

impl<'a> RowFilter<'a> {
    pub(super) fn columns(self) -> impl Iterator<Item = &'a str> {
        let text = self.text.map(|(column, _)| column);
        let number = self.number.map(|(column, _)| column);
        text.into_iter().chain(number)
    }

    pub(super) fn binary_id(self) -> Option<&'a str> {
        let (column, text) = self.text?;
        (column == "binary_id").then_some(text)
    }

    /// Whether a row group's statistics show that it has no such row.
    pub(super) fn excludes(self, group: &RowGroupMetaData) -> bool {
        self.excludes_by_text(group) == Some(true) || self.excludes_by_number(group) == Some(true)
    }

    fn excludes_by_text(self, group: &RowGroupMetaData) -> Option<bool> {
        let (column, text) = self.text?;
        let Statistics::ByteArray(bounds) = statistics_of(group, column)? else {
            return None;
        };
        let held = bounds.min_opt()?.data()..=bounds.max_opt()?.data();
        Some(!held.contains(&text.as_bytes()))
    }

    fn excludes_by_number(self, group: &RowGroupMetaData) -> Option<bool> {
        let (column, ranges) = self.number?;
        let Statistics::Int64(bounds) = statistics_of(group, column)? else {
            return None;
        };
        // Signed and unsigned bounds agree unless the top bit is set.
        let least = u64::try_from(*bounds.min_opt()?).ok()?;
        let greatest = u64::try_from(*bounds.max_opt()?).ok()?;
        Some(!overlap(ranges, least, greatest))
    }
}

/// Whether the ranges hold any number from `least` to `greatest`.
pub(super) fn overlap(ranges: &[Range<u64>], least: u64, greatest: u64) -> bool {
    let next = ranges.partition_point(|range| range.end <= least);
    ranges
        .get(next)
        .is_some_and(|range| range.start <= greatest)
}

fn statistics_of<'a>(group: &'a RowGroupMetaData, column: &str) -> Option<&'a Statistics> {
    let mut chunks = group.columns().iter();
    let chunk = chunks.find(|chunk| chunk.column_descr().name() == column)?;
    chunk.statistics()
}
