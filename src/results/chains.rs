//! The source lines at each address.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{FrameRow, LineRow, SourceLineRow};
use dynoscope_systems::analysis::own_lines::LineKey;
use dynoscope_systems::analysis::own_lines::payers::SiteFrame;
use dynoscope_systems::core::Result;
use rustc_hash::FxHashMap;

use super::Results;

/// The inline chains of every binary, with each frame's line as a position in `source_lines`.
#[derive(Default)]
pub struct Chains<'r> {
    /// By binary and start, the end of a range and its frames, innermost first.
    ranges: BTreeMap<(Arc<str>, Address), (Address, Vec<SiteFrame<'r>>)>,
}

impl<'r> Chains<'r> {
    /// `is_own` is given a position among the `rows`, each of which comes with its `binary_id`.
    pub fn read<'a>(
        results: &'r Results,
        rows: impl Iterator<Item = (&'a Arc<str>, &'a SourceLineRow<'a>)>,
        is_own: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let mut positions = FxHashMap::default();
        let mut any_without_line = FxHashMap::default();
        for (position, (id, row)) in rows.enumerate() {
            positions.insert(
                (&**id, row.file, LineKey::new(row.line, row.function)),
                position,
            );
            if row.line.is_none() {
                any_without_line.insert((&**id, row.file, row.line), position);
            }
        }
        let mut ranges = BTreeMap::new();
        results.for_each(|id, range: LineRow| {
            let end = Address(range.address.0.saturating_add(range.size as u64));
            ranges.insert((id.clone(), range.address), (end, Vec::new()));
        })?;

        // A range's frames are stored from the outermost on. One that cost nothing has no lines.
        results.for_each(|id, frame: FrameRow| {
            let key = LineKey::new(frame.line, frame.function);
            // A folder may have one row for all of a file's code with no line.
            let lumped = || any_without_line.get(&(&**id, frame.file, frame.line));
            if let Some(line) = positions.get(&(&**id, frame.file, key)).or_else(lumped)
                && let Some((_, frames)) = ranges.get_mut(&(id.clone(), frame.address))
            {
                let frame = SiteFrame {
                    line: *line,
                    is_own: is_own(*line),
                    function: frame.function,
                };
                frames.insert(0, frame);
            }
        })?;
        Ok(Self { ranges })
    }

    pub fn at(&self, binary_id: &Arc<str>, address: Address) -> Option<&[SiteFrame<'r>]> {
        let before = self
            .ranges
            .range(..=(binary_id.clone(), address))
            .next_back();
        let ((id, _), (end, frames)) = before?;
        (id == binary_id && address < *end).then_some(frames)
    }
}
