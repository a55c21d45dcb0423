//! Walks the call tree, and charges each node to the lines on its path.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bevy_ecs::prelude::*;
use rustc_hash::FxHashMap;

use super::ownership::Ownership;
use super::text::SourceFile;
use super::{LineCost, LineCosts, SourceOptions, SourceReader};
use crate::analysis::call_graph::PathFunction;
use crate::analysis::call_tree::{CallNode, CallTree, Payers, SiteSource};
use crate::analysis::source::SourceFrame;
use crate::binary::Binary;
use crate::core::Diagnostics;
use crate::core::counts::add_to;
use crate::core::path_tree::OnPath;
use crate::resolve::records::RunInputs;

/// The lines of one site's inline chain, as positions in the list of all lines.
struct SiteLines<'a> {
    /// The innermost first.
    lines: Vec<usize>,
    payer: Option<Payer<'a>>,
    /// The frame of the payer's line.
    own_frame: Option<&'a SourceFrame>,
}

/// The innermost own line of a path, and what it is in the middle of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Payer<'a> {
    line: usize,
    work: Work<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work<'a> {
    Itself,
    /// The outermost library function that is inlined into the line.
    Inlined(&'a str),
    /// The library function that is really called, by the line or by what is inlined into it.
    Called(usize),
}

struct LineIndex<'a> {
    binaries: &'a [Binary],
    ownership: Ownership<'a>,
    lines: Vec<LineCost>,
    files: FxHashMap<(usize, &'a str), FileLines>,
}

struct FileLines {
    name: Arc<str>,
    is_own: bool,
    positions: FxHashMap<Option<u32>, usize>,
}

pub(super) fn charge_lines(
    inputs: Res<RunInputs>,
    tree: Res<CallTree>,
    options: Res<SourceOptions>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let mut index = LineIndex {
        binaries: &inputs.bound.binaries,
        ownership: Ownership::new(&options, &tree),
        lines: Vec::new(),
        files: FxHashMap::default(),
    };
    let sites: Vec<SiteLines> = tree
        .sites
        .iter()
        .map(|site| index.lines_of(site, &tree))
        .collect();

    charge_self_and_inclusive(&tree, &sites, &mut index.lines);
    let payers = find_payers(&tree, &sites);
    for (line, part) in own_parts(&tree, &sites, &payers, |node| node.self_cost) {
        (index.lines[line].own_cost, index.lines[line].spent_in) = part;
    }
    if tree.has_waits {
        for (line, part) in own_parts(&tree, &sites, &payers, |node| node.self_wait) {
            (index.lines[line].own_wait, index.lines[line].waited_in) = part;
        }
    }
    commands.insert_resource(payers);

    let mut reader = options.reader();
    let own_files = index.read_own_files(&mut reader);
    if let Some(message) = reader.withheld()
        && !options.omits_text
    {
        diagnostics.warn("source_left_out", message);
    }
    commands.insert_resource(LineCosts::new(index.lines, &tree, own_files));
}

fn charge_self_and_inclusive(tree: &CallTree, sites: &[SiteLines], lines: &mut [LineCost]) {
    let mut on_path = OnPath::default();
    for node in tree.nodes() {
        on_path.visit(node.depth);
        let chain = &sites[node.site as usize].lines;
        if let Some(innermost) = chain.first() {
            add_to(&mut lines[*innermost].self_cost, node.self_cost);
        }
        for line in chain {
            if on_path.enter(node.depth, *line) {
                add_to(&mut lines[*line].inclusive_cost, node.inclusive_cost);
            }
        }
    }
}

fn find_payers(tree: &CallTree, sites: &[SiteLines]) -> Payers {
    let mut paying_sites: Vec<Option<u32>> = Vec::with_capacity(tree.nodes().len());
    let mut is_idle = false;
    for node in tree.nodes() {
        if node.parent.is_none() {
            is_idle = tree.function_name(node) == PathFunction::IDLE;
        }
        let own_frame = sites[node.site as usize].own_frame.filter(|_| !is_idle);
        let own = own_frame.map(|_| node.site);
        paying_sites.push(own.or_else(|| paying_sites[node.parent? as usize]));
    }
    Payers {
        own_frames: sites.iter().map(|site| site.own_frame.cloned()).collect(),
        sites: paying_sites,
    }
}

/// By line: all that it pays, and each library function's part of that, the largest first.
fn own_parts(
    tree: &CallTree,
    sites: &[SiteLines],
    payers: &Payers,
    amount_of: impl Fn(&CallNode) -> i64,
) -> FxHashMap<usize, (i64, Vec<(String, i64)>)> {
    let mut costs: FxHashMap<Payer, i64> = FxHashMap::default();
    // By node: the library function that its payer called, if the node lies in or below that.
    let mut callees: Vec<Option<usize>> = Vec::with_capacity(tree.nodes().len());
    for (node, paying_site) in tree.nodes().iter().zip(&payers.sites) {
        let mut callee = None;
        if let Some(parent) = node.parent
            && *paying_site != Some(node.site)
        {
            callee =
                callees[parent as usize].or(Some(tree.sites[node.site as usize].site.function));
        }
        callees.push(callee.filter(|_| paying_site.is_some()));

        let payer = paying_site.and_then(|site| sites[site as usize].payer);
        let payer = payer.map(|payer| Payer {
            work: callee.map_or(payer.work, Work::Called),
            ..payer
        });
        if let Some(payer) = payer
            && amount_of(node) > 0
        {
            add_to(costs.entry(payer).or_default(), amount_of(node));
        }
    }

    let mut parts: FxHashMap<usize, (i64, Vec<_>)> = FxHashMap::default();
    let mut by_name: BTreeMap<(usize, String), i64> = BTreeMap::new();
    for (payer, cost) in costs {
        add_to(&mut parts.entry(payer.line).or_default().0, cost);
        let name = match payer.work {
            Work::Itself => continue,
            Work::Inlined(name) => name.to_owned(),
            Work::Called(function) => tree.functions[function].name_past_stub(),
        };
        add_to(by_name.entry((payer.line, name)).or_default(), cost);
    }
    for ((line, name), cost) in by_name {
        parts.entry(line).or_default().1.push((name, cost));
    }
    for (_, callees) in parts.values_mut() {
        callees.sort_by_key(|(_, cost)| Reverse(*cost));
    }
    parts
}

impl<'a> LineIndex<'a> {
    fn lines_of(&mut self, site: &'a SiteSource, tree: &CallTree) -> SiteLines<'a> {
        let function = &tree.functions[site.site.function];
        let mut lines = Vec::new();
        if let Some(binary) = function.analyzed {
            lines.extend(
                site.frames()
                    .iter()
                    .map(|frame| self.position_of(binary, &function.binary_id, frame)),
            );
        }

        let own_depth = lines.iter().position(|line| self.lines[*line].is_own);
        let payer = own_depth.map(|depth| {
            let inlined = site.frames()[..depth]
                .last()
                .and_then(SourceFrame::function);
            Payer {
                line: lines[depth],
                work: inlined.map_or(Work::Itself, Work::Inlined),
            }
        });
        SiteLines {
            lines,
            payer,
            own_frame: own_depth.map(|depth| &site.frames()[depth]),
        }
    }

    fn position_of(
        &mut self,
        binary: usize,
        binary_id: &Arc<str>,
        frame: &'a SourceFrame,
    ) -> usize {
        let file = self
            .files
            .entry((binary, frame.file()))
            .or_insert_with(|| FileLines {
                name: frame.file().into(),
                is_own: self.ownership.is_own(&self.binaries[binary], frame.file()),
                positions: FxHashMap::default(),
            });
        *file.positions.entry(frame.line()).or_insert_with(|| {
            self.lines.push(LineCost {
                binary_id: binary_id.clone(),
                file: file.name.clone(),
                line: frame.line(),
                function: frame.function().map(Arc::from),
                is_own: file.is_own,
                ..LineCost::default()
            });
            self.lines.len() - 1
        })
    }

    fn read_own_files(&self, reader: &mut SourceReader) -> Vec<SourceFile> {
        let own = self.files.iter().filter(|(_, file)| file.is_own);
        let sorted: BTreeSet<(usize, &str)> = own.map(|(key, _)| *key).collect();
        sorted
            .into_iter()
            .filter_map(|(binary, file)| self.ownership.read(&self.binaries[binary], file, reader))
            .collect()
    }
}
