//! Straight runs, worked out from counts for a profile that recorded none.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, CountSteps, EdgeKind, Edges, Function,
};

use crate::code::Code;

/// Runs, as first instruction, last instruction and count, that add up to the counts of a finished world.
/// A run ends at each call, and spans blocks as far as fall-throughs carry it.
pub(crate) fn runs_from_counts(world: &mut World) -> Vec<(Address, Address, i64)> {
    let mut runs = Vec::new();
    for (code, members, edges, steps) in world
        .query_filtered::<(&Code, &Blocks, &Edges, &CountSteps), With<Function>>()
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
