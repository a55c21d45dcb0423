//! What BOLT's view leaves out: the functions that ran, and of which it counts nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::{Counter, FunctionId};

use super::view::{BoltFunction, BoltView};
use crate::analysis::dyno::FunctionCounters;
use crate::binary::Binary;

const STALE: &str = "a record does not fit BOLT's graph, so it calls the profile stale";

pub struct BoltGap {
    /// BOLT's own total.
    pub instructions_counted: i64,
    /// The hottest first.
    pub left_out: Vec<LeftOutFunction>,
}

pub struct LeftOutFunction {
    pub id: FunctionId,
    /// How many it really executed.
    pub instructions: i64,
    pub reason: &'static str,
}

impl BoltGap {
    pub fn between(true_counts: &[FunctionCounters], view: &BoltView, binary: &Binary) -> Self {
        let reasons = skipped_functions(view, binary);
        let mut left_out = Vec::new();
        for function in true_counts {
            let instructions = function.counters[Counter::Instructions];
            if let Some(reason) = reasons.get(&function.id)
                && instructions > 0
            {
                left_out.push(LeftOutFunction {
                    id: function.id,
                    instructions,
                    reason,
                });
            }
        }
        left_out.sort_by_key(|function| (Reverse(function.instructions), function.id));

        Self {
            instructions_counted: view.totals[Counter::Instructions],
            left_out,
        }
    }

    pub fn instructions_left_out(&self) -> i64 {
        let counts = self.left_out.iter().map(|function| function.instructions);
        counts.fold(0, i64::saturating_add)
    }
}

/// The functions that BOLT neither counts nor optimizes, each with the reason.
pub fn skipped_functions(view: &BoltView, binary: &Binary) -> BTreeMap<FunctionId, &'static str> {
    view.functions
        .iter()
        .filter(|function| binary.function(function.id).owner == function.id)
        .filter_map(|function| Some((function.id, reason_to_skip(function)?)))
        .collect()
}

fn reason_to_skip(function: &BoltFunction) -> Option<&'static str> {
    function.obstacle.or(function.is_stale.then_some(STALE))
}
