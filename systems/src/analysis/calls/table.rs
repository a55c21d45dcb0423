//! The `calls` table.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, AddressSpace, Endpoint, Function, table};

use super::Calls;
use crate::analysis::records::Identities;
use crate::binary::Binary;
use crate::count::Quality;
use crate::resolve::BoundProfile;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

table! {
    /// A call site and one of its targets.
    pub struct CallRow<'a> as "calls" {
        /// The call or jump instruction.
        address: Address,
        /// The function that holds it.
        caller_address: Address,
        /// Where it goes, in the callee's binary; through the PLT, the stub. Null if unknown.
        callee_address: Option<Address>,
        /// The callee's binary. Null if the profile does not say.
        callee_binary_id: Option<&'a str>,
        /// The callee's symbol.
        callee_name: Option<Cow<'a, str>>,
        /// `direct`, `indirect`, `plt`, `tail`, `indirect_tail`, or `stub` for the jump of a PLT
        /// stub or veneer.
        kind: &'static str,
        /// How often this site went to this target.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
    }
}

pub fn write_calls(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: Query<(&Function, &Calls)>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let identities = Identities::new(&inputs.bound);
    tables.write_by_function(
        functions,
        |calls| calls.len(),
        |function, calls, rows| {
            for call in calls.iter() {
                let callee = identities.of_endpoint(&binary, call.callee);
                // Only a link-time address can be joined with the other tables.
                let callee_address = match callee.space {
                    AddressSpace::Link => callee.address,
                    _ => None,
                };
                rows.push(&CallRow {
                    address: call.address,
                    caller_address: function.address,
                    callee_address,
                    callee_binary_id: callee.binary_id,
                    callee_name: callee_name(&binary, &inputs.bound, call.callee),
                    kind: call.kind.label(),
                    executions: call.evidence.if_known(call.executions),
                    mispredicts: quality.known_mispredicts(call.evidence, call.mispredicts),
                    evidence: call.evidence.label(),
                });
            }
        },
    );
}

/// The callee's symbol, if it lies in this binary or in another that the run analyses.
fn callee_name<'a>(
    binary: &'a Binary,
    bound: &'a BoundProfile,
    callee: Endpoint,
) -> Option<Cow<'a, str>> {
    match callee {
        Endpoint::Here(address) => name_at(binary, address),
        Endpoint::Other { space, offset, .. } => {
            name_at(&bound.binaries[bound.owner(space)?], Address(offset))
        }
        _ => None,
    }
}

fn name_at(binary: &Binary, address: Address) -> Option<Cow<'_, str>> {
    Some(binary.name(binary.function_at(address)?.id))
}
