//! The call paths of the flame graph, as `tree` prints them: of the whole run, and of each thread.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_systems::core::counts::add_to;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::NameIndex;
use super::run::Run;
use crate::answers::paths::CallPaths;
use crate::answers::paths::outline::{OutlineEntry, OutlineRow, Outliner};

/// A process id and a thread id.
type ThreadId = (i64, i64);

const SMALL_BRANCHES: &str = "[smaller paths]";

/// How many of the costliest threads get paths of their own.
const MAX_THREADS: usize = 32;

/// Its depth, its name, its self cost, the function whose code it is, and whether it is inlined.
type PageFrame = (u32, usize, i64, Option<usize>, bool);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PagePaths {
    /// In depth-first order.
    frames: Vec<PageFrame>,
    /// By `PID-TID`. Empty if there is one thread.
    by_thread: BTreeMap<String, Vec<PageFrame>>,
    names: Vec<(String, String)>,
    least_share: f64,
}

struct FrameMaker<'a> {
    functions: FxHashMap<&'a str, Option<usize>>,
    names: NameIndex<'a>,
}

impl PagePaths {
    pub fn of(run: &Run, tree: &CallPaths, least_share: f64) -> Self {
        let outliner = Outliner::new(tree);
        let mut maker = FrameMaker::new(run, tree);
        let frames = maker.frames(outliner.top_down(None, least_share));
        let mut by_thread = BTreeMap::new();
        for (pid, tid) in costliest_threads(run) {
            let mut costs = vec![0; tree.nodes.len()];
            for part in run
                .thread_costs
                .iter()
                .filter(|part| (part.pid, part.tid) == (pid, tid))
            {
                add_to(&mut costs[part.stack_id as usize], part.self_cost);
            }
            let rows = outliner.top_down_with(costs.into_iter(), None, least_share);
            by_thread.insert(format!("{pid}-{tid}"), maker.frames(rows));
        }
        Self {
            frames,
            by_thread,
            names: maker.names.whole_and_short(),
            least_share,
        }
    }
}

fn costliest_threads(run: &Run) -> Vec<ThreadId> {
    let mut costs: BTreeMap<ThreadId, i64> = BTreeMap::new();
    for part in &run.thread_costs {
        let cost = costs.entry((part.pid, part.tid)).or_default();
        add_to(cost, part.self_cost);
    }
    if costs.len() == 1 {
        return Vec::new();
    }
    let mut threads: Vec<ThreadId> = costs.keys().copied().collect();
    threads.sort_by_key(|thread| Reverse(costs[thread]));
    threads.truncate(MAX_THREADS);
    threads
}

impl<'a> FrameMaker<'a> {
    fn new(run: &Run, tree: &'a CallPaths) -> Self {
        let mut functions = FxHashMap::default();
        for node in &tree.nodes {
            functions
                .entry(tree.function_of(node).name)
                .or_insert_with(|| run.function_of(tree, node));
        }
        Self {
            functions,
            names: NameIndex::default(),
        }
    }

    fn frames(&mut self, rows: Vec<OutlineRow<'a>>) -> Vec<PageFrame> {
        let mut frames = Vec::with_capacity(rows.len());
        let mut functions_on_path: Vec<Option<usize>> = Vec::new();
        for row in rows {
            functions_on_path.truncate(row.depth as usize);
            let (name, cost, is_inlined) = match row.entry {
                OutlineEntry::Function {
                    name, is_inlined, ..
                } => (name, row.self_cost, is_inlined),
                OutlineEntry::Others(_) => (SMALL_BRANCHES, row.inclusive_cost, false),
            };
            let function = if is_inlined {
                functions_on_path.last()
            } else {
                self.functions.get(name)
            };
            let function = function.copied().flatten();
            functions_on_path.push(function);
            frames.push((
                row.depth,
                self.names.number_of(name),
                cost,
                function,
                is_inlined,
            ));
        }
        frames
    }
}
