//! What each block of a function cost, in the unit of the profile.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, BranchRecord, CountSteps, FunctionId, FunctionState,
    Hits, ProfileKind, RecordKind,
};

use super::dyno;
use crate::binary::FunctionEntities;
use crate::core::counts::add_to;
use crate::count::{FunctionFit, Quality};
use crate::resolve::attachment::Attachment;
use crate::resolve::records::FunctionRecords;

/// Works out the self costs of blocks. They add up to that of their function.
#[derive(SystemParam)]
pub struct BlockCosts<'w, 's> {
    quality: Res<'w, Quality>,
    entities: Res<'w, FunctionEntities>,
    functions: Query<'w, 's, (&'static Blocks, &'static CountSteps, &'static Hits)>,
    recorded: Query<'w, 's, (&'static FunctionRecords, &'static FunctionFit)>,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
}

impl BlockCosts<'_, '_> {
    /// In the order of the function's [`Blocks`]; `None` where the profile cannot tell.
    pub fn of(&self, function: FunctionId) -> Vec<Option<i64>> {
        let entity = self.entities.get(function);
        let Ok((members, steps, hits)) = self.functions.get(entity) else {
            return Vec::new();
        };
        let is_sampled = self.quality.kind == Some(ProfileKind::PlainSamples);
        let mut ends = Vec::with_capacity(members.len());
        let mut costs = Vec::with_capacity(members.len());
        for (position, (block, shape, counts)) in
            self.blocks.iter_many(members.iter()).matched().enumerate()
        {
            ends.push(block.instructions().end);
            costs.push(if is_sampled {
                (hits.state != FunctionState::Stale).then_some(0)
            } else {
                let executed = dyno::executed(shape, counts, steps.of_block(position), |mix| {
                    mix.instructions
                });
                counts.evidence.if_known(executed)
            });
        }

        // The cost of a sample is its period, and that of a counted instruction its further passes.
        if let Ok((records, fit)) = self.recorded.get(entity)
            && (fit.sampled_cost > 0 || fit.repetitions > 0)
        {
            for (record, attachment) in self.records.iter_many(&records.leaving).matched() {
                if matches!(record.kind, RecordKind::Sample | RecordKind::Instruction)
                    && let Some(instruction) = attachment.source_in(function)
                    && let Some(Some(cost)) =
                        costs.get_mut(ends.partition_point(|end| *end <= instruction))
                {
                    add_to(cost, record.cost);
                }
            }
        }
        costs
    }
}
