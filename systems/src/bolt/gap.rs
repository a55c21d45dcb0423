//! What BOLT's view leaves out: the functions that ran, and of which it counts nothing.

use std::collections::BTreeMap;

use dynoscope_schemas::FunctionId;

use super::view::{BoltFunction, BoltView};
use crate::binary::Binary;

const STALE: &str = "a record does not fit BOLT's graph, so it calls the profile stale";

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
