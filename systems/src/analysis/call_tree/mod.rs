//! The call tree of a whole run, down to single instructions or source lines.

mod assemble;
mod build;
mod copy;
mod expansion;
mod leaves;
mod lines;
mod names;
mod samples;
mod split;
mod tables;
mod unfold;

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{SampleRow, StackRow, ThreadRow, ThreadStackRow};
use dynoscope_schemas::{Address, Evidence, View};

use self::lines::BinaryLines;
use self::tables::{write_stacks, write_thread_stacks, write_threads};
use super::call_graph::{GraphOrigin, PathFunction, Site};
use super::source::{SourceFrame, SourceLines};
use crate::core::counts::total;
use crate::core::{Engine, Stage};
use crate::profile::ThreadId;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<CallTree>()
        .add_pass(Stage::Analyze, CallTreeSystems, lines::collect)
        .gather::<BinaryLines>()
        .add_run_pass(CallTreeSystems, build::build_tree)
        .add_run_table::<StackRow>(write_stacks)
        .reads_only_for::<Payers>(&["own_file", "own_line", "own_function"])
        .add_run_table::<ThreadStackRow>(write_thread_stacks)
        .add_run_table::<SampleRow>(samples::write_samples)
        .add_view(View::new(
            "inlined_functions",
            &["stacks", "lines", "frames", "profiles"],
            include_str!("inlined_functions.sql"),
        ))
        .offer(threads_plugin);
}

fn threads_plugin(engine: &mut Engine) {
    engine.add_run_table::<ThreadRow>(write_threads);
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallTreeSystems;

/// Every call path of the run that cost something or waited, across binaries.
#[derive(Resource)]
pub struct CallTree {
    pub(crate) nodes: Vec<CallNode>,
    /// Empty unless the paths are those of plain samples.
    #[doc(hidden)]
    pub thread_costs: Vec<ThreadCost>,
    /// By node of the profile's stacks, its position in `nodes`, if the timeline has it.
    stack_nodes: Vec<Option<u32>>,
    pub(crate) has_waits: bool,
    pub(crate) sites: Vec<SiteSource>,
    pub(crate) functions: Arc<[PathFunction]>,
    #[doc(hidden)]
    pub origin: GraphOrigin,
    /// That of the costs of functions and lines, which callgrind measures, unlike those of paths.
    pub(crate) graph_evidence: Evidence,
}

/// A call, or code that cost something itself, on one path.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallNode {
    /// The position of the call that led here; `None` for a root.
    pub parent: Option<u32>,
    /// 0 for a root.
    pub depth: u32,
    /// What was spent here, in the profile's unit.
    pub self_cost: i64,
    /// Its self cost plus its children's inclusive costs.
    pub inclusive_cost: i64,
    /// The nanoseconds for which threads were off the CPU here; 0 if waits were not recorded.
    pub self_wait: i64,
    /// Its self wait plus its children's inclusive waits.
    pub inclusive_wait: i64,
    /// Its function's paths are known, but not how each divides among the lines.
    pub(crate) is_apportioned: bool,
    /// An index into [`CallTree::sites`].
    pub(crate) site: u32,
}

/// One thread's part of a node's self cost.
pub struct ThreadCost {
    pub node: u32,
    pub thread: ThreadId,
    pub cost: i64,
}

pub(crate) struct SiteSource {
    pub site: Site,
    /// Its function's lines, and the position of its range among them.
    range: Option<(SourceLines, usize)>,
}

impl SiteSource {
    /// The innermost first.
    pub fn frames(&self) -> &[SourceFrame] {
        match &self.range {
            Some((lines, position)) => &lines[*position].frames,
            None => &[],
        }
    }
}

/// For each node of the [`CallTree`], the innermost line of the user's own source on its path.
#[derive(Resource)]
pub struct Payers {
    /// By site.
    pub(crate) own_frames: Vec<Option<SourceFrame>>,
    /// By node: the site of its payer.
    pub(crate) sites: Vec<Option<u32>>,
}

impl Payers {
    /// That of the node at a position.
    pub fn of(&self, node: usize) -> Option<&SourceFrame> {
        self.own_frames[self.sites[node]? as usize].as_ref()
    }
}

impl CallTree {
    /// In depth-first order, with the costliest of siblings first.
    pub fn nodes(&self) -> &[CallNode] {
        &self.nodes
    }

    /// The sum of all self costs.
    pub fn total_cost(&self) -> i64 {
        total(self.roots().map(|root| root.inclusive_cost))
    }

    /// `Recorded` if the paths were sampled or followed, and otherwise `Estimated`.
    pub fn evidence(&self) -> Evidence {
        if matches!(self.origin, GraphOrigin::Stacks | GraphOrigin::Exact) {
            self.graph_evidence
        } else {
            Evidence::Estimated
        }
    }

    /// The demangled name of a node's function, or a label such as `[kernel]`.
    pub fn function_name(&self, node: &CallNode) -> &str {
        self.function_of(node).name()
    }

    /// The `binary_id` of a node's code.
    pub fn binary_id(&self, node: &CallNode) -> &str {
        &self.function_of(node).binary_id
    }

    /// A node's link-time address; `None` for a label.
    pub fn address(&self, node: &CallNode) -> Option<Address> {
        self.sites[node.site as usize].site.address
    }

    /// A node's inline chain, the innermost frame first. Empty without debug information.
    pub fn frames(&self, node: &CallNode) -> &[SourceFrame] {
        self.sites[node.site as usize].frames()
    }

    pub(crate) fn function_of(&self, node: &CallNode) -> &PathFunction {
        &self.functions[self.sites[node.site as usize].site.function]
    }

    /// The names of a site's function, and then of those inlined into it.
    pub(crate) fn names_at<'a>(&'a self, site: &'a SiteSource) -> impl Iterator<Item = &'a str> {
        let inlined = site.frames().iter().rev().skip(1);
        let outermost = self.functions[site.site.function].name();
        [outermost]
            .into_iter()
            .chain(inlined.map(|frame| frame.function().unwrap_or("[inlined]")))
    }

    /// A node, and then each of its ancestors.
    pub(crate) fn path_up<'a>(&'a self, node: &'a CallNode) -> impl Iterator<Item = &'a CallNode> {
        std::iter::successors(Some(node), |node| Some(&self.nodes[node.parent? as usize]))
    }

    fn roots(&self) -> impl Iterator<Item = &CallNode> {
        self.nodes.iter().filter(|node| node.parent.is_none())
    }
}
