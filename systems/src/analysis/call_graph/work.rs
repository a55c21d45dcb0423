//! What one binary's world tells the call graph: each function's cost, and how often it called.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, BranchRecord, Counter, DynoStats, Endpoint, Function,
    RecordKind,
};

use crate::binary::Binary;
use crate::code::Code;
use crate::resolve::BoundProfile;
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::Inputs;

#[derive(Resource)]
pub(super) struct BinaryWork {
    pub binary: usize,
    /// The instructions executed in each function, by its address, sorted.
    pub function_costs: Vec<(Address, i64)>,
    /// Sorted.
    pub calls: Vec<CountedCall>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CountedCall {
    /// `None` if the call came from code that is not analysed.
    pub site: Option<Address>,
    pub callee_binary: usize,
    pub callee: Address,
    pub count: i64,
}

pub(super) fn measure(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: Query<(&Function, &Blocks, &DynoStats)>,
    blocks: Query<(&Block, &BlockCounts)>,
    records: Query<(&BranchRecord, &Attachment)>,
    mut commands: Commands,
) {
    let mut work = BinaryWork {
        binary: inputs.binary,
        function_costs: Vec::new(),
        calls: Vec::new(),
    };
    let profile = &inputs.bound.profile;
    for (function, members, stats) in functions {
        let Some(counters) = stats.get() else {
            continue;
        };
        work.function_costs
            .push((function.address, counters[Counter::Instructions]));
        if profile.has_plain_samples() && !profile.paths.has_callers() {
            work.add_direct_calls(
                &binary,
                function,
                blocks.iter_many(members.iter()).matched(),
            );
        }
    }
    for (record, attachment) in records {
        work.add_recorded_call(&inputs.bound, record, attachment);
    }

    work.function_costs.sort_unstable();
    work.calls.sort_unstable();
    commands.insert_resource(work);
}

impl BinaryWork {
    fn add_recorded_call(
        &mut self,
        bound: &BoundProfile,
        record: &BranchRecord,
        attachment: &Attachment,
    ) {
        let is_from_outside =
            record.kind == RecordKind::Branch && self.analyzed_place(bound, record.from).is_none();
        let is_call = matches!(attachment.role(), BranchRole::Call | BranchRole::TailCall);
        if !is_call && !is_from_outside {
            return;
        }
        // Returns and unwinding lead into the middle of a function.
        if let Some((callee_binary, callee)) = self.analyzed_place(bound, record.to)
            && is_entry(&bound.binaries[callee_binary], callee)
        {
            self.calls.push(CountedCall {
                site: record.from.here(),
                callee_binary,
                callee,
                count: record.count,
            });
        }
    }

    /// Plain samples show no calls, so the counts inferred for the blocks stand in.
    fn add_direct_calls<'a>(
        &mut self,
        binary: &Binary,
        function: &Function,
        blocks: impl Iterator<Item = (&'a Block, &'a BlockCounts)>,
    ) {
        let code = Code::decode(binary, function.id);
        for (block, counts) in blocks {
            let count = counts.known_executions().unwrap_or(0);
            for instruction in &code[block.instructions()] {
                if let Some(callee) = instruction.target()
                    && count > 0
                    && callee != function.address
                    && is_entry(binary, callee)
                {
                    self.calls.push(CountedCall {
                        site: Some(instruction.address()),
                        callee_binary: self.binary,
                        callee,
                        count,
                    });
                }
            }
        }
    }

    fn analyzed_place(&self, bound: &BoundProfile, end: Endpoint) -> Option<(usize, Address)> {
        match end {
            Endpoint::Here(address) => Some((self.binary, address)),
            Endpoint::Other { space, offset, .. } => Some((bound.owner(space)?, Address(offset))),
            _ => None,
        }
    }
}

fn is_entry(binary: &Binary, address: Address) -> bool {
    let function = binary.function_at(address);
    function.is_some_and(|function| function.address == address && function.owner == function.id)
}
