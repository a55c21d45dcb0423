//! Adds YAML profiles up as they stand, keeping the hashes and instruction counts that records do
//! not hold.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use super::document::{Document, YamlBlock, YamlBranch, YamlFunction};
use crate::core::{Error, Result};

const UNLIKE_REMEDY: &str = "merge only like profiles of one build";

/// Functions by their id and name.
type FunctionsById = BTreeMap<(u32, String), YamlFunction>;

impl Document {
    /// Adds another profile of the same binary, which was read from `path`.
    pub fn add(&mut self, other: Self, path: &Path) -> Result<()> {
        if other.header.profile_flags != self.header.profile_flags
            || other.header.profile_events != self.header.profile_events
        {
            let cause = "its kind or event differs from that of the profiles before it";
            return Err(Error::in_file(path, cause, UNLIKE_REMEDY));
        }

        let mut totals: FunctionsById = self
            .functions
            .drain(..)
            .map(|function| ((function.id, function.name.clone()), function))
            .collect();
        for function in other.functions {
            if differs_from_earlier(&function, &totals) {
                let cause = format!(
                    "function {} differs from that in the profiles before it",
                    function.name
                );
                return Err(Error::in_file(path, cause, UNLIKE_REMEDY));
            }
            let key = (function.id, function.name.clone());
            add_function(totals.entry(key).or_default(), function);
        }
        self.functions = totals.into_values().collect();
        Ok(())
    }
}

/// Whether the function's id already stands for other code.
fn differs_from_earlier(function: &YamlFunction, totals: &FunctionsById) -> bool {
    let lowest_key = (function.id, String::new());
    match totals.range(lowest_key..).next() {
        Some((_, earlier)) if earlier.id == function.id => {
            earlier.name != function.name
                || earlier.hash != function.hash
                || earlier.block_count != function.block_count
        }
        _ => false,
    }
}

fn add_function(total: &mut YamlFunction, function: YamlFunction) {
    let mut blocks = mem::take(&mut total.blocks);
    blocks.extend(function.blocks);
    merge_equal_keys(&mut blocks, |block| block.id, add_block);

    *total = YamlFunction {
        executions: total.executions.saturating_add(function.executions),
        external_entries: total
            .external_entries
            .saturating_add(function.external_entries),
        blocks,
        ..function
    };
}

fn add_block(total: &mut YamlBlock, block: &mut YamlBlock) {
    total.executions = total.executions.saturating_add(block.executions);
    total.samples = total.samples.saturating_add(block.samples);
    add_branch_lists(&mut total.calls, &mut block.calls);
    add_branch_lists(&mut total.successors, &mut block.successors);
}

fn add_branch_lists(totals: &mut Vec<YamlBranch>, branches: &mut Vec<YamlBranch>) {
    totals.append(branches);
    merge_equal_keys(totals, branch_sort_key, |total, branch| {
        total.count = total.count.saturating_add(branch.count);
        total.mispredicts = total.mispredicts.saturating_add(branch.mispredicts);
    });
}

fn branch_sort_key(branch: &YamlBranch) -> [u32; 4] {
    [
        branch.target_block,
        branch.call_offset,
        branch.callee,
        branch.entry_point,
    ]
}

/// Sorts the items by key, and folds each into the first that has the same key.
fn merge_equal_keys<T, K: Ord>(
    items: &mut Vec<T>,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, &mut T),
) {
    items.sort_by_key(&key);
    items.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier);
        if is_same {
            add(earlier, later);
        }
        is_same
    });
}
