//! A folder's call tree, read back: which of it lies in the scope, and which own line pays for it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::{Scope, StoredFunctions};
use crate::analysis::inputs::folder::OutputFolder;
use crate::core::counts::total;
use crate::core::{Error, Result};

pub(super) struct StoredPaths {
    /// A parent comes before its children.
    pub nodes: Vec<PathNode>,
    /// Whether a function in the scope is called, on some path, under another.
    pub nests_scope: bool,
}

pub(super) struct PathNode {
    pub parent: Option<usize>,
    pub function: PathName,
    /// Its binary and address, if it is in one that was analysed.
    place: Option<(usize, u64)>,
    pub self_cost: i64,
    pub is_in_scope: bool,
}

pub(super) enum PathName {
    /// A position among the [`StoredFunctions`].
    Function(usize),
    Label(String),
}

/// A line of the user's own source.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OwnLine {
    pub file: String,
    pub function: String,
    pub line: Option<i64>,
}

impl StoredPaths {
    /// `None` if the folder has no call tree.
    pub fn read(
        folder: &OutputFolder,
        functions: &StoredFunctions,
        scope: &Scope,
    ) -> Result<Option<Self>> {
        if !folder.has_table("stacks") {
            return Ok(None);
        }
        let columns = [
            "stack_id",
            "parent_id",
            "address",
            "function_address",
            "label",
            "self_cost",
        ];
        let table = folder.table("stacks", &columns)?;
        let binary_ids = table.texts("binary_id")?;
        let ids = table.numbers("stack_id")?;
        let parents = table.numbers("parent_id")?;
        let addresses = table.numbers("address")?;
        let function_addresses = table.numbers("function_address")?;
        let labels = table.texts("label")?;
        let costs = table.numbers("self_cost")?;
        let mut rows: Vec<usize> = (0..table.rows()).collect();
        rows.sort_unstable_by_key(|row| ids.int(*row));

        let mut paths = Self {
            nodes: Vec::with_capacity(rows.len()),
            nests_scope: false,
        };
        // By node: the outermost function of the scope on its path.
        let mut outermost: Vec<Option<usize>> = Vec::with_capacity(rows.len());
        for (position, row) in rows.into_iter().enumerate() {
            let parent = parents.int(row).map(|parent| parent as usize);
            if ids.int(row) != Some(position as i64) || parent >= Some(position) {
                return Err(Error::in_file(
                    folder.path,
                    "its table `stacks` lacks rows",
                    "analyse again",
                ));
            }
            let binary = folder.binary_index(binary_ids.text(row));
            let function = match labels.get(row) {
                Some(_) => None,
                None => functions.position_at(binary, function_addresses.address(row)),
            };

            let own = function.filter(|function| functions.all[*function].is_in_scope);
            let outer = parent.and_then(|parent| outermost[parent]);
            paths.nests_scope |= own.is_some() && outer.is_some() && own != outer;
            outermost.push(outer.or(own));
            paths.nodes.push(PathNode {
                parent,
                function: match function {
                    Some(function) => PathName::Function(function),
                    None => PathName::Label(labels.text(row).to_owned()),
                },
                place: function.map(|_| (binary, addresses.address(row))),
                self_cost: costs.int(row).unwrap_or(0),
                is_in_scope: scope.is_whole_run() || outer.or(own).is_some(),
            });
        }
        Ok(Some(paths))
    }

    pub fn cost_in_scope(&self) -> i64 {
        let in_scope = self.nodes.iter().filter(|node| node.is_in_scope);
        total(in_scope.map(|node| node.self_cost))
    }

    /// The own cost that each line has inside the scope. `None` if the folder has no lines.
    pub fn own_costs(&self, folder: &OutputFolder) -> Result<Option<BTreeMap<OwnLine, i64>>> {
        if !["source_lines", "lines", "frames"]
            .iter()
            .all(|name| folder.has_table(name))
        {
            return Ok(None);
        }
        let ranges = OwnRanges::read(folder)?;
        let mut payers: Vec<Option<&OwnLine>> = Vec::with_capacity(self.nodes.len());
        let mut costs: BTreeMap<&OwnLine, i64> = BTreeMap::new();
        for node in &self.nodes {
            let own = node.place.and_then(|place| ranges.line_at(place));
            let payer = own.or_else(|| payers[node.parent?]);
            payers.push(payer);
            if let Some(payer) = payer.filter(|_| node.is_in_scope && node.self_cost > 0) {
                let cost = costs.entry(payer).or_default();
                *cost = cost.saturating_add(node.self_cost);
            }
        }
        let owned = costs.into_iter().map(|(line, cost)| (line.clone(), cost));
        Ok(Some(owned.collect()))
    }
}

/// The ranges of code that have a line of the user's own in their inline chain.
struct OwnRanges {
    /// By binary and start: the size, and the innermost such line.
    ranges: BTreeMap<(usize, u64), (u64, OwnLine)>,
}

impl OwnRanges {
    fn read(folder: &OutputFolder) -> Result<Self> {
        let source_lines = folder.table("source_lines", &["file", "is_own"])?;
        let files = source_lines.texts("file")?;
        let is_own = source_lines.numbers("is_own")?;
        let own_rows = (0..source_lines.rows()).filter(|row| is_own.int(*row) == Some(1));
        let own_files: FxHashSet<&str> = own_rows.map(|row| files.text(row)).collect();

        let frames = folder.table("frames", &["address", "depth", "function", "file", "line"])?;
        let binary_ids = frames.texts("binary_id")?;
        let addresses = frames.numbers("address")?;
        let depths = frames.numbers("depth")?;
        let functions = frames.texts("function")?;
        let files = frames.texts("file")?;
        let numbers = frames.numbers("line")?;
        let mut innermost: FxHashMap<(usize, u64), usize> = FxHashMap::default();
        for row in (0..frames.rows()).filter(|row| own_files.contains(files.text(*row))) {
            let start = (
                folder.binary_index(binary_ids.text(row)),
                addresses.address(row),
            );
            let known = innermost.entry(start).or_insert(row);
            if depths.int(row) > depths.int(*known) {
                *known = row;
            }
        }

        let lines = folder.table("lines", &["address", "size"])?;
        let binary_ids = lines.texts("binary_id")?;
        let addresses = lines.numbers("address")?;
        let sizes = lines.numbers("size")?;
        let mut ranges = BTreeMap::new();
        for row in 0..lines.rows() {
            let start = (
                folder.binary_index(binary_ids.text(row)),
                addresses.address(row),
            );
            if let Some(&frame) = innermost.get(&start) {
                let line = OwnLine {
                    file: files.text(frame).to_owned(),
                    function: functions.text(frame).to_owned(),
                    line: numbers.int(frame),
                };
                ranges.insert(start, (sizes.amount(row), line));
            }
        }
        Ok(Self { ranges })
    }

    fn line_at(&self, (binary, address): (usize, u64)) -> Option<&OwnLine> {
        let mut before = self.ranges.range((binary, 0)..=(binary, address));
        let ((_, start), (size, line)) = before.next_back()?;
        (address - start < *size).then_some(line)
    }
}
