//! What the listing says about an instruction: where it goes, how often, and how predictably.

use std::cmp::Reverse;

use dynoscope_schemas::{Address, EdgeKind, Flow, Instruction};

use super::ShownFunction;
use super::code::{ListedBlock, ListedEdge};
use crate::render::{number, percent};
use crate::results::FunctionExt;

const LISTED_TARGETS: usize = 20;

#[derive(Default)]
pub struct Annotation {
    /// Comments for the instruction's own line.
    pub beside: Vec<String>,
    /// A line for each target of an indirect call or jump.
    pub below: Vec<String>,
}

/// A callee, or a block that an indirect jump went to.
struct ReachedTarget {
    name: String,
    executions: i64,
    mispredicts: i64,
}

/// Annotates the instruction at `position` in a block.
pub fn annotate(function: &ShownFunction, block: &ListedBlock, position: usize) -> Annotation {
    let Some(instruction) = &block.instructions[position].decoded else {
        return Annotation::default();
    };
    let executions = block.instructions[position].executions.unwrap_or(0);
    let is_last = position + 1 == block.instructions.len();
    let edges = if is_last { &block.edges[..] } else { &[] };
    let targets = reached_targets(function, instruction, edges);

    let mut beside = Vec::new();
    if let Some(callee) = direct_callee(function, instruction) {
        beside.push(function.names.function(Some(callee)));
    }
    if !function.quality.counts_executions {
        return Annotation {
            beside,
            below: Vec::new(),
        };
    }

    if instruction.flow() == Flow::Conditional && executions > 0 {
        let of_edges = edges.iter().map(|edge| edge.row.mispredicts.unwrap_or(0));
        let of_tail_call = targets.iter().map(|target| target.mispredicts);
        let mispredicts = of_edges.chain(of_tail_call).fold(0, i64::saturating_add);
        let taken = percent(block.row.taken.unwrap_or(0), executions);
        let mispredicted = mispredicted_share(mispredicts, executions);
        beside.push(format!("{taken} taken{mispredicted}"));
    }

    let mut below = Vec::new();
    if instruction.target().is_none() {
        for target in targets.iter().take(LISTED_TARGETS) {
            below.push(target.describe(executions));
        }
    }
    Annotation { beside, below }
}

/// The target of a direct call, or of a direct jump that leaves the function.
fn direct_callee(function: &ShownFunction, instruction: &Instruction) -> Option<Address> {
    let target = instruction.target()?;
    let holder = function.functions.at(target);
    let stays_inside = holder.is_some_and(|holder| holder.owner() == function.function.address);
    (instruction.flow().is_call() || !stays_inside).then_some(target)
}

/// The most frequent first.
fn reached_targets(
    function: &ShownFunction,
    instruction: &Instruction,
    edges: &[ListedEdge],
) -> Vec<ReachedTarget> {
    let mut targets = Vec::new();
    for call in function.listing.calls_at(instruction.address()) {
        if let Some(executions @ 1..) = call.executions {
            targets.push(ReachedTarget {
                name: function.names.function(function.callee_of(call)),
                executions,
                mispredicts: call.mispredicts.unwrap_or(0),
            });
        }
    }
    for ListedEdge { row: edge, .. } in edges {
        let is_indirect = matches!(edge.kind, EdgeKind::JumpTable | EdgeKind::Observed);
        if is_indirect && let Some(executions @ 1..) = edge.executions {
            targets.push(ReachedTarget {
                name: edge.to_address.to_string(),
                executions,
                mispredicts: edge.mispredicts.unwrap_or(0),
            });
        }
    }
    targets.sort_by(|left, right| left.rank().cmp(&right.rank()));
    targets
}

impl ReachedTarget {
    fn rank(&self) -> impl Ord {
        (Reverse(self.executions), self.mispredicts, &self.name)
    }

    fn describe(&self, site_executions: i64) -> String {
        format!(
            "-> {}: {} ({}{})",
            self.name,
            number(self.executions),
            percent(self.executions, site_executions),
            mispredicted_share(self.mispredicts, site_executions)
        )
    }
}

fn mispredicted_share(mispredicts: i64, executions: i64) -> String {
    if mispredicts > 0 {
        format!(", {} mispredicted", percent(mispredicts, executions))
    } else {
        String::new()
    }
}
