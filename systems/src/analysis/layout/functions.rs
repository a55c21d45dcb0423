//! Orders the functions that ran, from the calls between them.
//!
//! A linker moves a cold part by itself, so one that ran is a function here, and a jump to it or
//! from it is a call.

use std::collections::BTreeMap;
use std::ops::Deref;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, FunctionId, FunctionKind};

use super::cdsort;
use super::chains::{Piece, Transfer};
use super::counted::{CountedFunction, CountedFunctions};
use crate::analysis::calls::Calls;
use crate::binary::Binary;

/// The functions and cold parts that ran, in their proposed order.
#[derive(Resource, Default, Debug)]
pub struct FunctionLayout(Vec<FunctionId>);

impl Deref for FunctionLayout {
    type Target = [FunctionId];

    fn deref(&self) -> &[FunctionId] {
        &self.0
    }
}

/// What one function adds to the call graph.
#[derive(Default)]
struct Activity {
    /// Its parts that ran. The function has its entries, and a cold part gets them from its calls.
    entries: BTreeMap<FunctionId, f64>,
    calls: Vec<PartCall>,
}

/// All the calls from one part to another.
struct PartCall {
    caller: FunctionId,
    callee: FunctionId,
    count: f64,
    /// The sum of each call's distance from the caller's start.
    offsets: f64,
}

pub fn order_functions(
    binary: Res<Binary>,
    functions: CountedFunctions,
    calls: Query<&Calls>,
    mut layout: ResMut<FunctionLayout>,
) {
    let activities = functions
        .par_map(|function| activity_of(&binary, function, calls.get(function.entity).ok()));

    let mut entries: BTreeMap<FunctionId, f64> = BTreeMap::new();
    for activity in &activities {
        entries.extend(&activity.entries);
        // No sample need have hit a callee.
        for call in &activity.calls {
            entries.entry(call.callee).or_default();
        }
    }
    let ids: Vec<FunctionId> = entries.keys().copied().collect();
    let index_of = |id| ids.partition_point(|listed| *listed < id);

    let pieces = entries.iter().map(|(id, count)| Piece {
        size: binary.function(*id).size.max(1).into(),
        count: *count,
    });
    let all_calls = activities.iter().flat_map(|activity| &activity.calls);
    let transfers = all_calls.map(|call| Transfer {
        from: index_of(call.caller),
        offset: (call.offsets / call.count) as u64,
        to: index_of(call.callee),
        count: call.count,
    });
    let order = cdsort::order(pieces.collect(), transfers.collect());
    layout.0 = order.into_iter().map(|index| ids[index]).collect();
}

fn activity_of(binary: &Binary, function: &CountedFunction, calls: Option<&Calls>) -> Activity {
    let id = function.function.id;
    let mut activity = Activity::default();
    let entries = function.hits.count.unwrap_or(0).max(1);
    activity.entries.insert(id, entries as f64);

    for call in calls.into_iter().flat_map(|calls| calls.iter()) {
        if let Some(callee) = call.callee.here() {
            activity.add_call(binary, call.address, callee, call.executions);
        }
    }
    if binary.parts(id).count() > 1 {
        activity.add_cold_parts(binary, function);
    }
    activity.sum_calls();
    activity
}

impl Activity {
    fn add_cold_parts(&mut self, binary: &Binary, function: &CountedFunction) {
        for counted in function.blocks.iter().filter(|block| block.has_run()) {
            if let Some(part) = binary.function_at(counted.block.address) {
                self.entries.entry(part.id).or_default();
            }
        }
        for edge in function.edges.iter() {
            let from = function.blocks[edge.from as usize].block.last_address();
            let to = function.blocks[edge.to as usize].block.address;
            self.add_call(binary, from, to, edge.executions);
        }
    }

    fn add_call(&mut self, binary: &Binary, from: Address, to: Address, count: i64) {
        if count > 0
            && let Some(caller) = binary.function_at(from)
            && let Some(callee) = binary.function_at(to)
            && caller.id != callee.id
            && matches!(callee.kind, FunctionKind::Function | FunctionKind::ColdPart)
        {
            self.entries.entry(caller.id).or_default();
            self.calls.push(PartCall {
                caller: caller.id,
                callee: callee.id,
                count: count as f64,
                offsets: count as f64 * (from - caller.address) as f64,
            });
        }
    }

    fn sum_calls(&mut self) {
        self.calls.sort_by_key(|call| (call.caller, call.callee));
        self.calls.dedup_by(|later, earlier| {
            let is_same = (later.caller, later.callee) == (earlier.caller, earlier.callee);
            if is_same {
                earlier.count += later.count;
                earlier.offsets += later.offsets;
            }
            is_same
        });
    }
}
