//! Charges the paths again, for another choice of what is the user's own source, or for only some of
//! them. It needs only the tables, since the binaries are often built again by then.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use dynoscope_schemas::Evidence;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{
    CompiledFileRow, FrameRow, FunctionRow, LineRow, SourceLineRow, StackRow,
};
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::analysis::own_lines::payers::{self, PathNode, PathSite, SiteFrame};
use dynoscope_systems::analysis::own_lines::{LineCost, LineCosts, SourceFile};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::diagnostics::lock;
use dynoscope_systems::tables::{KeptTable, Wanted};
use rustc_hash::FxHashMap;

use super::{Chains, Filed, Functions, Question, Results, Sources};

#[derive(Default)]
struct Paths<'r> {
    sites: Vec<PathSite<'r>>,
    nodes: Vec<PathNode>,
    /// By [`PathSite::function`].
    names: Vec<Cow<'r, str>>,
}

impl Results {
    /// Adds what [`Self::recharge`] and [`Self::narrow_lines`] read, besides the tables that they
    /// replace.
    pub fn add_recharging(mut question: Question) -> Question {
        let stacks = Wanted::of::<StackRow>().without(["own_file", "own_line", "own_function"]);
        let functions = Wanted::of::<FunctionRow>()
            .without(["file", "line", "key"])
            .without(Functions::counter_columns());
        let is_replaced = |wanted: &Wanted| [stacks.table, functions.table].contains(&wanted.table);
        question.tables.retain(|wanted| !is_replaced(wanted));
        question
            .reads_part(stacks)
            .reads::<FrameRow>()
            .reads::<CompiledFileRow>()
            .reads_part(Wanted::columns_of::<LineRow>(&["address", "size"]))
            .reads_part(functions)
    }

    /// Makes the files in `folders` the user's own, in `source_lines`, `source_callees` and
    /// `source_files`. Returns a warning if any text is withheld.
    pub fn recharge(&self, folders: &[PathBuf]) -> Result<Option<String>> {
        let rows = self.all::<SourceLineRow>()?;
        let names = BTreeSet::from_iter(rows.iter().map(|(id, row)| (id.clone(), row.file)));
        let mut sources = Sources::new(self, &names, folders)?;
        let mut lines: Vec<LineCost> = rows
            .iter()
            .map(|(id, row)| uncharged(id, row, sources.is_in_folders(id, row.file)))
            .collect();

        self.charge(&rows, &mut lines, |_| true)?;

        let mut own = names;
        own.retain(|(binary_id, name)| sources.is_in_folders(binary_id, name));
        let files = own.into_iter().filter_map(|(binary_id, name)| {
            Some(SourceFile {
                contents: sources.text(&binary_id, name)?,
                binary_id,
                name: name.into(),
            })
        });
        let costs = with_evidence_of(&rows, lines, files.collect());

        self.replace(costs.line_rows())?;
        self.replace(costs.callee_rows())?;
        self.replace(costs.file_rows())?;
        Ok(sources.reader.withheld())
    }

    /// Leaves in the own costs of `source_lines` and in `source_callees` only what some nodes of
    /// `stacks` spent themselves. `nodes` says of each whether it counts.
    pub fn narrow_lines(&self, nodes: &[bool]) -> Result<()> {
        let rows = self.all::<SourceLineRow>()?;
        let lines = rows.iter().map(|(id, row)| uncharged(id, row, row.is_own));
        let mut lines: Vec<LineCost> = lines.collect();
        self.charge(&rows, &mut lines, |node| nodes[node])?;

        let costs = with_evidence_of(&rows, lines, Vec::new());
        self.replace(costs.line_rows())?;
        self.replace(costs.callee_rows())
    }

    fn charge(
        &self,
        rows: &[Filed<SourceLineRow>],
        lines: &mut [LineCost],
        counts: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let filed = rows.iter().map(|(id, row)| (id, row));
        let chains = Chains::read(self, filed, |line| lines[line].is_own)?;
        let mut paths = Paths::read(self, &chains)?;
        for (position, node) in paths.nodes.iter_mut().enumerate() {
            if !counts(position) {
                (node.self_cost, node.self_wait) = (0, 0);
            }
        }
        let nodes = paths.nodes.iter().copied();
        let mut charges = payers::charge(&paths.sites, nodes, |function| &paths.names[function]);
        for (position, line) in lines.iter_mut().enumerate() {
            line.pay(position, &mut charges);
        }
        Ok(())
    }

    fn replace<'a, R: Row>(&self, rows: impl Iterator<Item = (&'a Arc<str>, R)>) -> Result<()> {
        let mut rows: Vec<Filed<R>> = rows.map(|(id, row)| (id.clone(), row)).collect();
        rows.sort_by(|left, right| left.0.cmp(&right.0));
        lock(&self.kept).insert(R::declaration().name, KeptTable::of(&rows)?);
        Ok(())
    }
}

fn with_evidence_of(
    rows: &[Filed<SourceLineRow>],
    lines: Vec<LineCost>,
    files: Vec<SourceFile>,
) -> LineCosts {
    let first = rows.first().map(|(_, row)| row);
    let evidence = first.map_or(Evidence::Estimated, |row| row.evidence);
    let has_waits = first.is_some_and(|row| row.own_wait.is_some());
    LineCosts::new(lines, evidence, has_waits, files)
}

fn uncharged(binary_id: &Arc<str>, row: &SourceLineRow, is_own: bool) -> LineCost {
    let mut line = LineCost::default();
    line.binary_id = binary_id.clone();
    line.file = row.file.into();
    line.line = row.line.map(|line| line as u32);
    line.function = row.function.map(Arc::from);
    line.is_own = is_own;
    line.self_cost = row.self_cost;
    line.inclusive_cost = row.inclusive_cost;
    line
}

impl<'r> Paths<'r> {
    fn read(results: &'r Results, chains: &Chains<'r>) -> Result<Self> {
        let functions = Functions::read_all(results)?;
        let mut stacks = results.all::<StackRow>()?;
        stacks.sort_unstable_by_key(|(_, node)| node.stack_id);

        let mut paths = Self::default();
        let mut sites = FxHashMap::default();
        for (position, (binary_id, node)) in (0..).zip(&stacks) {
            if node.stack_id != position
                || node
                    .parent_id
                    .is_some_and(|id| !(0..position).contains(&id))
            {
                return Err(results.disagreement("`stacks` is not a whole tree"));
            }
            let site = *sites
                .entry((binary_id, node.address, node.function))
                .or_insert_with(|| {
                    // Unlike `stacks`, `functions` adds nothing to a name that several share.
                    let row = results.binary_index(binary_id).zip(node.function_address);
                    let row = row.and_then(|(binary, at)| functions[binary].starting_at(at));
                    let name = row.map_or(node.label.unwrap_or(node.function).into(), |row| {
                        row.demangled.clone()
                    });
                    let frames = node.address.and_then(|at| chains.at(binary_id, at));
                    paths.add_site(name, frames.unwrap_or_default())
                });
            paths.nodes.push(PathNode {
                parent: node.parent_id.map(|id| id as u32),
                site,
                self_cost: node.self_cost,
                self_wait: node.self_wait.unwrap_or(0),
            });
        }
        Ok(paths)
    }

    fn add_site(&mut self, function: Cow<'r, str>, frames: &[SiteFrame<'r>]) -> u32 {
        self.sites.push(PathSite {
            function: self.names.len(),
            frames: frames.to_vec(),
            is_idle: function == PathFunction::IDLE,
        });
        self.names.push(function);
        self.sites.len() as u32 - 1
    }
}
