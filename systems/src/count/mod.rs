//! From records to counts: attaches each record to instructions, then works out what the records leave unsaid.

mod attach;
pub mod calls;
mod cells;
mod circulation;
mod fit;
mod function;
mod infer;
mod samples;
mod unwinding;

pub use attach::Attachment;
pub(crate) use attach::Role;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Block, BlockCounts, Blocks, EdgeKind, Edges, Function, Steps};
pub(crate) use fit::LEAST_FIT;
pub use fit::{Fit, Force, FunctionFit, Tally};
pub use infer::Quality;
pub(crate) use infer::infer;
pub use samples::SAMPLE_SCALE;

use crate::cfg::{self, Code};
use crate::{Diagnostic, Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .require(attach_plugin)
        .accompany::<Blocks, Steps>()
        .insert_resource(Quality::default())
        .insert_resource(cfg::WantBlocks);
    engine.add_systems(Stage::Infer, infer);
}

/// Checks the records against the code, and no more.
pub fn attach_plugin(engine: &mut Engine) {
    engine
        .require(cfg::plugin)
        .accompany::<Blocks, FunctionFit>()
        .insert_resource(Fit::default());
    engine.add_systems(Stage::Attach, (attach::attach, fit::judge).chain());
}

pub(crate) fn saturated() -> Diagnostic {
    Diagnostic::warning(
        "saturated",
        "some counts passed 2^63-1 and were saturated there; check the profile's counts",
    )
}

/// Shares `total` out in proportion to `weights`, in whole numbers that add up to it unless all weights are 0.
pub(crate) fn apportion(total: i64, weights: &[i64]) -> Vec<i64> {
    let (mut left, mut weight_left) = (
        i128::from(total),
        weights
            .iter()
            .map(|weight| i128::from(*weight))
            .sum::<i128>(),
    );
    let share = |weight: &i64| {
        let share = (left * i128::from(*weight) + weight_left / 2)
            .checked_div(weight_left)
            .unwrap_or(0);
        (left, weight_left) = (left - share, weight_left - i128::from(*weight));
        share as i64
    };
    weights.iter().map(share).collect()
}

/// Runs, as first instruction, last instruction and count, that add up to the counts of a finished world.
/// A run ends at each call, and spans blocks as far as fall-throughs carry it.
pub(crate) fn runs_from_counts(world: &mut World) -> Vec<(Address, Address, i64)> {
    let mut runs = Vec::new();
    for (code, members, edges, steps) in world
        .query_filtered::<(&Code, &Blocks, &Edges, &Steps), With<Function>>()
        .iter(world)
    {
        let mut open: Vec<(Address, i64)> = Vec::new();
        let mut running = 0;
        for (index, entity) in members.iter().enumerate().filter(|_| !code.is_empty()) {
            let (Some(block), Some(counts)) =
                (world.get::<Block>(entity), world.get::<BlockCounts>(entity))
            else {
                continue;
            };
            let fall_through = edges
                .leaving(index)
                .iter()
                .find(|edge| edge.kind == EdgeKind::FallThrough);
            for at in block.instructions() {
                let executions = steps.executions_at(index, counts, at).unwrap_or(0);
                open.extend(
                    (executions > running).then(|| (code[at].address(), executions - running)),
                );
                running = running.max(executions);
                let onward = match at + 1 == block.instructions().end {
                    _ if code[at].flow().is_call() => 0,
                    true => fall_through.map_or(0, |edge| edge.executions),
                    false => steps.executions_at(index, counts, at + 1).unwrap_or(0),
                };
                while let Some((first, count)) = open.last_mut().filter(|_| running > onward) {
                    let ending = (running - onward).min(*count);
                    runs.push((*first, code[at].address(), ending));
                    (*count, running) = (*count - ending, running - ending);
                    open.pop_if(|(_, count)| *count == 0);
                }
            }
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    #[test]
    fn apportioned_shares_add_up() {
        assert_eq!(super::apportion(10, &[1, 1, 1]), [3, 4, 3]);
        assert_eq!(super::apportion(i64::MAX, &[i64::MAX, 0]), [i64::MAX, 0]);
        assert_eq!(super::apportion(5, &[0, 0]), [0, 0]);
    }
}
