//! The instructions, calls and entries of the functions that ran, gathered from their entities.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Address, Function, FunctionId, Hits};

use crate::analysis::calls::{Call, Calls};
use crate::count::DecodedCode;

#[derive(Default)]
pub struct Executed {
    /// In address order. Those that never ran are among them.
    pub instructions: Vec<CountedInstruction>,
    pub calls: Vec<Call>,
    /// The address of each function, and how often it was entered.
    pub entries: Vec<(Address, i64)>,
}

pub struct CountedInstruction {
    pub address: Address,
    pub size: u8,
    pub executions: i64,
}

impl Executed {
    pub fn addresses(&self) -> Vec<Address> {
        let instructions = self.instructions.iter();
        instructions.map(|counted| counted.address).collect()
    }

    pub fn position_of(&self, address: Address) -> Option<usize> {
        self.instructions
            .binary_search_by_key(&address, |counted| counted.address)
            .ok()
    }
}

#[derive(SystemParam)]
pub struct ExecutedCode<'w, 's> {
    functions: Query<'w, 's, (&'static Function, &'static Hits, &'static Calls)>,
    decoded: DecodedCode<'w, 's>,
}

impl ExecutedCode<'_, '_> {
    pub fn gather(&self) -> Executed {
        let mut executed = Executed::default();
        for (function, hits, calls) in &self.functions {
            let counted = self.counted(function.id);
            if counted.iter().all(|counted| counted.executions == 0) {
                continue;
            }
            executed.instructions.extend(counted);
            executed
                .calls
                .extend(calls.iter().filter(|call| call.executions > 0));
            executed
                .entries
                .push((function.address, hits.count.unwrap_or(0)));
        }
        executed
            .instructions
            .sort_unstable_by_key(|counted| counted.address);
        executed
    }

    /// Those whose count is known.
    fn counted(&self, id: FunctionId) -> Vec<CountedInstruction> {
        let counted = self.decoded.counted(id);
        counted
            .iter()
            .filter_map(|(instruction, executions)| {
                Some(CountedInstruction {
                    address: instruction.address(),
                    size: instruction.size(),
                    executions: executions.get()?,
                })
            })
            .collect()
    }
}
