//! Recalls what a better layout would save.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_schemas::{Address, FunctionId};

use super::Recall;
use crate::analysis::layout::{Change, Footprint, FunctionGain, LayoutGain};
use crate::core::Result;
use crate::tables::stored::rows::stored_row;

stored_row! {
    struct StoredGain from "layout_gains" {
        address: Address,
        branches_taken_before: i64,
        branches_taken: i64,
        unconditional_branches_before: i64,
        unconditional_branches: i64,
        cache_lines_before: i64,
        cache_lines: i64,
        cold_bytes: u64,
    }
}

stored_row! {
    struct StoredFootprint from "layout_footprint" {
        pages_before: i64,
        pages_by_function_order: i64,
        pages: i64,
        cache_lines_before: i64,
        cache_lines_by_function_order: i64,
        cache_lines: i64,
    }
}

stored_row! {
    struct StoredSkip from "bolt_skipped" {
        address: Address,
        reason: Arc<str>,
    }
}

impl Recall<'_> {
    /// Gives the world its [`LayoutGain`].
    pub fn add_layout_gain(&mut self) -> Result<()> {
        let functions = self.function_gains()?;
        let Some(row) = self.rows::<StoredFootprint>()?.pop() else {
            return Err(self.disagreement("`layout_footprint` lacks a binary of `binaries`"));
        };
        let footprint = |pages, cache_lines| Footprint { pages, cache_lines };
        let gain = LayoutGain {
            after: self.counters_in("layout_dyno_stats")?,
            footprint_before: footprint(row.pages_before, row.cache_lines_before),
            footprint_after_function_order: footprint(
                row.pages_by_function_order,
                row.cache_lines_by_function_order,
            ),
            footprint_after: footprint(row.pages, row.cache_lines),
            functions,
        };
        self.world.insert_resource(gain);
        Ok(())
    }

    /// The functions that llvm-bolt leaves as they are, each with the reason.
    pub fn skipped_by_bolt(&self) -> Result<BTreeMap<FunctionId, String>> {
        let mut skipped = BTreeMap::new();
        for row in self.rows::<StoredSkip>()? {
            let id = self.function_at(row.address, "bolt_skipped")?;
            skipped.insert(id, row.reason.to_string());
        }
        Ok(skipped)
    }

    fn function_gains(&self) -> Result<Vec<FunctionGain>> {
        let change = |before, after| Change { before, after };
        let mut gains = Vec::new();
        for row in self.rows::<StoredGain>()? {
            gains.push(FunctionGain {
                id: self.function_at(row.address, "layout_gains")?,
                branches_taken: change(row.branches_taken_before, row.branches_taken),
                unconditional_branches: change(
                    row.unconditional_branches_before,
                    row.unconditional_branches,
                ),
                cache_lines: change(row.cache_lines_before, row.cache_lines),
                cold_bytes: row.cold_bytes,
            });
        }
        gains.sort_by_key(|gain| gain.id);
        Ok(gains)
    }
}
