//! The call paths of the flame graph, as `tree` prints them.

use anyhow::Result;
use serde::Serialize;

use super::names::{NameIndex, PageName};
use super::run::Run;
use crate::answers::charges::{PathDetails, WaitKind};
use crate::answers::paths::CallPaths;
use crate::answers::paths::flames::{Amounts, FlameOutline, Flames};
use crate::answers::timeline::Timeline;

const SMALL_BRANCHES: &str = "[smaller paths]";

/// A run's paths, with their lines, their waits and their samples.
pub struct Tree<'a> {
    pub(super) paths: &'a CallPaths<'a>,
    pub(super) details: PathDetails<'a>,
    /// `None` if no part of the run can be chosen.
    pub timeline: Option<Timeline>,
}

/// How far back its parent is, or 0; its name; whether it is inlined; the function and the binary
/// whose code it is; its self cost and wait; its costliest line; and the line that calls it.
type PageFrame = (
    u32,
    usize,
    bool,
    Option<usize>,
    Option<usize>,
    i64,
    i64,
    Option<usize>,
    Option<usize>,
);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PagePaths {
    frames: Vec<PageFrame>,
    names: Vec<PageName>,
    least_share: f64,
}

impl<'a> Tree<'a> {
    /// `None` if the folder has no paths.
    pub fn read(run: &'a Run) -> Result<Option<Self>> {
        let Some(paths) = &run.paths else {
            return Ok(None);
        };
        Ok(Some(Self {
            paths,
            details: PathDetails::read(run.results, paths, &run.chains)?,
            timeline: Timeline::read(run.results, &run.facts, paths)?,
        }))
    }

    /// Without the waits of idle threads.
    pub fn outline(&self) -> FlameOutline<'a> {
        let details = &self.details;
        let waits = details.self_waits.iter().zip(&details.wait_kinds);
        let nodes = self.paths.nodes.iter().zip(waits);
        let spent: Vec<Amounts> = nodes
            .map(|(node, (wait, kind))| Amounts {
                cost: node.self_cost,
                wait: if *kind == WaitKind::Idle { 0 } else { *wait },
            })
            .collect();
        FlameOutline::new(self.paths, &spent, |site, depth| {
            let mut outermost_first = details.chains[site as usize].iter().rev();
            Some(outermost_first.nth(depth)?.line)
        })
    }
}

impl PagePaths {
    pub fn of(run: &Run, tree: &Tree, flames: &Flames, least_share: f64) -> Self {
        let mut names = NameIndex::default();
        let mut frames = Vec::with_capacity(flames.frames.len());
        for (position, frame) in (0..).zip(&flames.frames) {
            let host = &tree.paths.functions[frame.host];
            frames.push((
                frame.parent.map_or(0, |parent| position - parent),
                names.number_of(frame.name.unwrap_or(SMALL_BRANCHES)),
                frame.is_inlined,
                frame.name.and(run.function_of(host)),
                run.place_of_function(host),
                frame.spent.cost,
                frame.spent.wait,
                frame.line,
                frame.calling_line,
            ));
        }
        Self {
            frames,
            names: names.page_names(),
            least_share,
        }
    }
}
