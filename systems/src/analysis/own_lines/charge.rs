//! Walks the call tree, and charges each node to the lines on its path.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use rustc_hash::FxHashMap;

use super::payers::{self, PathNode, PathSite, SiteFrame};
use super::run_files::RunFiles;
use super::{LineCost, LineCosts, SourceOptions};
use crate::analysis::call_graph::PathFunction;
use crate::analysis::call_tree::{CallNode, CallTree, Payers, SiteSource};
use crate::analysis::source::SourceFrame;
use crate::core::Diagnostics;
use crate::core::counts::add_to;
use crate::core::path_tree::OnPath;
use crate::resolve::records::RunInputs;

struct LineIndex<'a> {
    run_files: &'a RunFiles<'a>,
    lines: Vec<LineCost>,
    files: FxHashMap<(usize, &'a str), FileLines<'a>>,
}

struct FileLines<'a> {
    is_own: bool,
    positions: FxHashMap<LineKey<'a>, usize>,
}

/// Tells the lines of a file apart. Code with no line is kept apart for each function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LineKey<'a> {
    Line(i64),
    NoLine(Option<&'a str>),
}

impl<'a> LineKey<'a> {
    pub fn new(line: Option<i64>, function: Option<&'a str>) -> Self {
        line.map_or(Self::NoLine(function), Self::Line)
    }
}

pub(super) fn charge_lines(
    inputs: Res<RunInputs>,
    tree: Res<CallTree>,
    options: Res<SourceOptions>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let run_files = RunFiles::of(&tree, &inputs.bound.binaries, &options);
    let mut index = LineIndex {
        run_files: &run_files,
        lines: Vec::new(),
        files: FxHashMap::default(),
    };
    let sites: Vec<PathSite> = tree
        .sites
        .iter()
        .map(|site| index.path_site(site, &tree))
        .collect();
    let mut lines = index.lines;
    charge_self_and_inclusive(&tree, &sites, &mut lines);

    let nodes = tree.nodes().iter().map(path_node);
    let mut charges = payers::charge(&sites, nodes, |function| tree.functions[function].name());
    for (position, line) in lines.iter_mut().enumerate() {
        line.pay(position, &mut charges);
    }
    let own_frame =
        |(source, site): (&SiteSource, &PathSite)| Some(source.frames()[site.own_depth()?].clone());
    commands.insert_resource(Payers {
        own_frames: tree.sites.iter().zip(&sites).map(own_frame).collect(),
        sites: charges.paying_sites,
    });

    let mut reader = options.reader();
    let mut own_files = Vec::new();
    if !options.omits_text {
        own_files = run_files.read_own(&mut reader);
    }
    if let Some(message) = reader.withheld() {
        diagnostics.warn("source_left_out", message);
    }
    commands.insert_resource(LineCosts::new(
        lines,
        tree.graph_evidence,
        tree.has_waits,
        own_files,
    ));
}

fn path_node(node: &CallNode) -> PathNode {
    PathNode {
        parent: node.parent,
        site: node.site,
        self_cost: node.self_cost,
        self_wait: node.self_wait,
    }
}

fn charge_self_and_inclusive(tree: &CallTree, sites: &[PathSite], lines: &mut [LineCost]) {
    let mut on_path = OnPath::default();
    for node in tree.nodes() {
        on_path.visit(node.depth);
        let chain = &sites[node.site as usize].frames;
        if let Some(innermost) = chain.first() {
            add_to(&mut lines[innermost.line].self_cost, node.self_cost);
        }
        for frame in chain {
            if on_path.enter(node.depth, frame.line) {
                add_to(&mut lines[frame.line].inclusive_cost, node.inclusive_cost);
            }
        }
    }
}

impl<'a> LineIndex<'a> {
    fn path_site(&mut self, site: &'a SiteSource, tree: &CallTree) -> PathSite<'a> {
        let function = &tree.functions[site.site.function];
        let mut frames = Vec::new();
        if let Some(binary) = function.analyzed {
            let chain = site.frames().iter();
            frames.extend(chain.map(|frame| self.site_frame(binary, &function.binary_id, frame)));
        }
        PathSite {
            function: site.site.function,
            frames,
            is_idle: function.code.is_none() && function.name() == PathFunction::IDLE,
        }
    }

    fn site_frame(
        &mut self,
        binary: usize,
        binary_id: &Arc<str>,
        frame: &'a SourceFrame,
    ) -> SiteFrame<'a> {
        let file = self
            .files
            .entry((binary, frame.file()))
            .or_insert_with(|| FileLines {
                is_own: self.run_files.is_own(binary, frame.file()),
                positions: FxHashMap::default(),
            });
        let key = LineKey::new(frame.line().map(i64::from), frame.function());
        let line = *file.positions.entry(key).or_insert_with(|| {
            self.lines.push(LineCost {
                binary_id: binary_id.clone(),
                file: frame.compiled_file().name.clone(),
                line: frame.line(),
                function: frame.shared_function(),
                is_own: file.is_own,
                ..LineCost::default()
            });
            self.lines.len() - 1
        });
        SiteFrame {
            line,
            is_own: file.is_own,
            function: frame.function(),
        }
    }
}
