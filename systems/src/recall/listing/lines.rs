//! Puts the source lines of a function's code together.

use std::cmp::Reverse;

use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

use super::Disagreement;
use super::rows::{StoredFrame, StoredRange};
use crate::analysis::source::{LineRange, SourceFrame, SourceLines};

/// `None` without debug information. Without `frames`, each range has only its innermost line.
pub fn assemble(
    rows: Vec<StoredRange>,
    frames: Option<Vec<StoredFrame>>,
) -> Result<Option<SourceLines>, Disagreement> {
    let mut chains = frames.map(chains_by_address);
    let mut ranges = Vec::with_capacity(rows.len());
    for row in rows {
        let frames = match &mut chains {
            Some(chains) => chains
                .remove(&row.address)
                .ok_or("`frames` lacks a range of `lines`")?,
            None => vec![SourceFrame::new(None, row.file, row.line)],
        };
        ranges.push(LineRange {
            address: row.address,
            size: row.size,
            frames: frames.into(),
        });
    }
    Ok((!ranges.is_empty()).then(|| SourceLines(ranges.into())))
}

/// Each has its innermost frame first.
fn chains_by_address(mut rows: Vec<StoredFrame>) -> FxHashMap<Address, Vec<SourceFrame>> {
    rows.sort_by_key(|row| Reverse(row.depth));
    let mut chains: FxHashMap<Address, Vec<SourceFrame>> = FxHashMap::default();
    for row in rows {
        let frame = SourceFrame::new(row.function.as_deref(), row.file, row.line);
        chains.entry(row.address).or_default().push(frame);
    }
    chains
}
