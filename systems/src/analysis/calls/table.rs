//! The `calls` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::CallRow;
use dynoscope_schemas::{AddressSpace, Function};

use super::callees::Callees;
use super::{Call, Calls};
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::records::Identities;
use crate::binary::Binary;
use crate::count::Quality;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

pub fn write_calls(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: Query<(&Function, &Calls)>,
    quality: Res<Quality>,
    inclusive: Res<InclusiveCosts>,
    tables: Res<Tables>,
) {
    let identities = Identities::new(&inputs.bound);
    let callees = Callees::new(&inputs, &inclusive);
    // A question about a function needs the calls to it too.
    let is_wanted = |function: &Function, call: &Call| {
        let callee = || binary.function_at(call.callee.here()?);
        tables.is_in_focus(function.id)
            || callee().is_some_and(|callee| tables.is_in_focus(callee.id))
    };
    let functions = functions
        .iter()
        .filter(|(function, calls)| calls.iter().any(|call| is_wanted(function, call)));

    tables.without_focus().write_by_function(
        functions,
        |calls| calls.len(),
        |function, calls, rows| {
            for site in calls.chunk_by(|left, right| left.address == right.address) {
                for call in site.iter().filter(|call| is_wanted(function, call)) {
                    let identity = identities.of_endpoint(&binary, call.callee);
                    // Only a link-time address can be joined with the other tables.
                    let callee_address = match identity.space {
                        AddressSpace::Link => identity.address,
                        _ => None,
                    };
                    let callee = callees.find(call.callee);
                    let evidence = quality.evidence_of(call.evidence, call.executions);
                    rows.push(&CallRow {
                        address: call.address,
                        caller_address: function.address,
                        callee_address,
                        callee_binary_id: identity.binary_id,
                        callee_name: callee.map(|callee| callees.name(callee)),
                        kind: call.kind.label(),
                        executions: evidence.if_known(call.executions),
                        mispredicts: quality.known_mispredicts(evidence, call.mispredicts),
                        evidence,
                        callee_demangled: callee.map(|callee| callees.demangled(callee)),
                        inclusive_cost: callees.inclusive_cost(call, site.len() == 1),
                    });
                }
            }
        },
    );
}
