//! Recalls what spans the binaries of a run: the call tree, and the cost of each source line.

use std::cmp::Reverse;
use std::sync::Arc;

use dynoscope_schemas::{Address, Evidence};
use rustc_hash::FxHashMap;

use super::disagreement;
use crate::analysis::call_graph::{GraphOrigin, PathFunction, Site};
use crate::analysis::call_tree::{CallNode, CallTree, SiteSource, ThreadCost};
use crate::analysis::inputs::folder::OutputFolder;
use crate::analysis::own_lines::text::SourceFile;
use crate::analysis::own_lines::{LineCost, LineCosts};
use crate::analysis::source::SourceFrame;
use crate::core::Result;
use crate::tables::stored::RowFilter;
use crate::tables::stored::rows::{label_cells, stored_row};

label_cells!(GraphOrigin);

stored_row! {
    struct StoredNode from "stacks" {
        binary_id: Arc<str>,
        stack_id: u32,
        parent_id: Option<u32>,
        address: Option<Address>,
        self_cost: i64,
        inclusive_cost: i64,
        evidence: Evidence,
        function: Arc<str>,
        inlined: Option<Arc<str>>,
        origin: GraphOrigin,
    }
}

/// Its frames have names, and no files or lines. It has no costs by thread yet.
pub fn call_tree(folder: &OutputFolder) -> Result<CallTree> {
    let mut rows: Vec<StoredNode> = folder.rows(RowFilter::default())?;
    rows.sort_by_key(|row| row.stack_id);

    let mut nodes: Vec<CallNode> = Vec::with_capacity(rows.len());
    let mut sites = SiteIndex::default();
    for (position, row) in (0..).zip(&rows) {
        if row.stack_id != position || row.parent_id >= Some(position) {
            return Err(disagreement(folder, "`stacks` is not a whole tree"));
        }
        nodes.push(CallNode {
            parent: row.parent_id,
            depth: row
                .parent_id
                .map_or(0, |parent| nodes[parent as usize].depth + 1),
            self_cost: row.self_cost,
            inclusive_cost: row.inclusive_cost,
            site: sites.number_of(row),
        });
    }

    let first = rows.first();
    Ok(CallTree {
        nodes,
        thread_costs: Vec::new(),
        sites: sites.sites,
        functions: sites.functions.into(),
        origin: first.map_or(GraphOrigin::Counts, |row| row.origin),
        graph_evidence: first.map_or(Evidence::Estimated, |row| row.evidence),
    })
}

stored_row! {
    struct StoredThreadCost from "thread_stacks" {
        stack_id: u32,
        pid: u32,
        tid: u32,
        self_cost: i64,
    }
}

/// A folder without the table adds none.
pub fn add_thread_costs(folder: &OutputFolder, tree: &mut CallTree) -> Result<()> {
    if !folder.has_table("thread_stacks") {
        return Ok(());
    }
    for row in folder.rows::<StoredThreadCost>(RowFilter::default())? {
        if row.stack_id as usize >= tree.nodes.len() {
            return Err(disagreement(
                folder,
                "`stacks` lacks a node of `thread_stacks`",
            ));
        }
        tree.thread_costs.push(ThreadCost {
            node: row.stack_id,
            thread: (row.pid, row.tid),
            cost: row.self_cost,
        });
    }
    Ok(())
}

/// Gives each function and each site a number when it is first met.
#[derive(Default)]
struct SiteIndex<'a> {
    functions: Vec<PathFunction>,
    sites: Vec<SiteSource>,
    function_numbers: FxHashMap<(&'a str, &'a str), usize>,
    site_numbers: FxHashMap<Site, u32>,
}

impl<'a> SiteIndex<'a> {
    fn number_of(&mut self, row: &'a StoredNode) -> u32 {
        let function = self.function_numbers.entry((&row.binary_id, &row.function));
        let function = *function.or_insert_with(|| {
            self.functions.push(PathFunction::named(
                row.binary_id.clone(),
                row.function.clone(),
            ));
            self.functions.len() - 1
        });
        let site = Site {
            function,
            address: row.address,
        };
        *self.site_numbers.entry(site).or_insert_with(|| {
            let frames = row.frames();
            self.sites.push(SiteSource { site, frames });
            self.sites.len() as u32 - 1
        })
    }
}

impl StoredNode {
    /// The innermost first.
    fn frames(&self) -> Box<[SourceFrame]> {
        let Some(inlined) = &self.inlined else {
            return Box::default();
        };
        let names = inlined.rsplit('\n').chain([&*self.function]);
        names
            .map(|name| SourceFrame::new(Some(name), Arc::default(), None))
            .collect()
    }
}

stored_row! {
    struct StoredLine from "source_lines" {
        binary_id: Arc<str>,
        file: Arc<str>,
        line: Option<u32>,
        function: Option<Arc<str>>,
        is_own: bool,
        self_cost: i64,
        own_cost: i64,
        inclusive_cost: i64,
        evidence: Evidence,
    }
}

stored_row! {
    struct StoredCallee from "source_callees" {
        binary_id: Arc<str>,
        file: Arc<str>,
        line: Option<u32>,
        callee: Arc<str>,
        cost: i64,
    }
}

pub fn line_costs(folder: &OutputFolder) -> Result<LineCosts> {
    let rows: Vec<StoredLine> = folder.rows(RowFilter::default())?;
    let evidence = rows.first().map_or(Evidence::Estimated, |row| row.evidence);

    let mut callees: FxHashMap<_, Vec<(String, i64)>> = FxHashMap::default();
    for row in folder.rows::<StoredCallee>(RowFilter::default())? {
        let of_line = callees
            .entry((row.binary_id, row.file, row.line))
            .or_default();
        of_line.push((row.callee.to_string(), row.cost));
    }

    let mut lines = Vec::with_capacity(rows.len());
    for row in rows {
        let place = (row.binary_id.clone(), row.file.clone(), row.line);
        let mut spent_in = callees.remove(&place).unwrap_or_default();
        spent_in.sort_by_key(|(_, cost)| Reverse(*cost));
        lines.push(LineCost {
            binary_id: row.binary_id,
            file: row.file,
            line: row.line,
            function: row.function,
            is_own: row.is_own,
            self_cost: row.self_cost,
            own_cost: row.own_cost,
            inclusive_cost: row.inclusive_cost,
            spent_in,
        });
    }
    Ok(LineCosts::new(lines, evidence, source_files(folder)?))
}

stored_row! {
    struct StoredFile from "source_files" {
        binary_id: Arc<str>,
        file: Arc<str>,
        text: Arc<str>,
        is_changed: bool,
    }
}

/// A folder without the table has none, as one that was written with `--no-source`.
pub fn source_files(folder: &OutputFolder) -> Result<Vec<SourceFile>> {
    if !folder.has_table("source_files") {
        return Ok(Vec::new());
    }
    let rows: Vec<StoredFile> = folder.rows(RowFilter::default())?;
    let files = rows.into_iter().map(|row| SourceFile {
        binary_id: row.binary_id,
        name: row.file,
        text: row.text.to_string(),
        is_changed: row.is_changed,
    });
    Ok(files.collect())
}
