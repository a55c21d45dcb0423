//! All that is shown of one function.

use std::borrow::Cow;
use std::ops::RangeBounds;

use bevy_ecs::world::World;
use dynoscope_schemas::{Address, Counter, DynoStats, Edge, Function, FunctionId, Hits};
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions::FunctionCost;
use dynoscope_systems::analysis::listing::{ListedBlock, ListedInstruction, Listing};
use dynoscope_systems::analysis::source::SourceFrame;
use dynoscope_systems::binary::{Binary, FunctionEntities};
use dynoscope_systems::resolve::Spending;

use crate::render::quality::ProfileQuality;
use crate::render::{cost_text, number_or_unknown};

pub struct ShownFunction<'a> {
    pub binary: &'a Binary,
    pub quality: ProfileQuality,
    pub function: &'a Function,
    pub hits: &'a Hits,
    /// Instructions executed in this function, and in the whole binary.
    pub executed: Option<i64>,
    pub executed_in_binary: i64,
    pub self_cost: Option<i64>,
    pub inclusive: &'a InclusiveCosts,
    pub listing: Listing,
}

impl<'a> ShownFunction<'a> {
    pub fn new(world: &'a World, id: FunctionId, listing: Listing) -> Self {
        let entity = world.entity(world.resource::<FunctionEntities>().get(id));
        let (function, hits, stats) = entity.components::<(&Function, &Hits, &DynoStats)>();
        Self {
            binary: world.resource(),
            quality: ProfileQuality::of(world),
            function,
            hits,
            executed: stats.get().map(|counters| counters[Counter::Instructions]),
            executed_in_binary: world.resource::<Totals>()[Counter::Instructions],
            self_cost: FunctionCost::of(
                function,
                hits,
                Some(stats),
                entity.get(),
                world.resource(),
            )
            .self_cost,
            inclusive: world.resource(),
            listing,
        }
    }

    pub fn inclusive_cost(&self) -> Option<i64> {
        self.inclusive
            .of_function(0, self.function.id, self.self_cost)
    }

    /// The plain samples on a range of addresses.
    pub fn samples_in(&self, addresses: impl RangeBounds<Address>) -> Spending {
        let mut total = Spending::default();
        for (_, spending) in self.listing.samples.range(addresses) {
            total.add(*spending);
        }
        total
    }

    /// What is shown beside an instruction: its cost if the profile tells no counts.
    pub fn weight_of(&self, shown: &ListedInstruction) -> Option<i64> {
        if self.quality.counts_executions {
            return shown.executions;
        }
        let address = shown.instruction.address();
        Some(self.samples_in(address..=address).cost)
    }

    /// As [`Self::weight_of`], for a whole block.
    pub fn weight_of_block(&self, block: &ListedBlock) -> Option<i64> {
        if self.quality.counts_executions {
            return block.counts.known_executions();
        }
        let costs = block
            .instructions
            .iter()
            .filter_map(|shown| self.weight_of(shown));
        Some(costs.fold(0, i64::saturating_add))
    }

    pub fn weight_text(&self, weight: Option<i64>) -> String {
        match (self.quality.instead_of_counts(), weight) {
            (Some(_), Some(0)) => String::new(),
            (Some(columns), Some(cost)) => cost_text(cost, &columns.unit),
            _ => number_or_unknown(weight),
        }
    }

    pub fn demangled(&self) -> Cow<'a, str> {
        self.binary.demangled(self.function.id)
    }

    /// The innermost source line of an instruction.
    pub fn frame_at(&self, address: Address) -> Option<&SourceFrame> {
        let frame = self.listing.lines.as_ref()?.at(address)?.frames.first()?;
        frame.line().is_some().then_some(frame)
    }

    /// The weight that stands for full heat: that of the hottest block, but at least 1.
    pub fn full_heat(&self) -> i64 {
        let weights = self
            .listing
            .blocks
            .iter()
            .filter_map(|block| self.weight_of_block(block));
        weights.fold(1, i64::max)
    }

    pub fn target_of(&self, edge: &Edge) -> Address {
        self.listing.blocks[edge.to as usize].address
    }
}
