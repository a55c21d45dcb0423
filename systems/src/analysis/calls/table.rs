//! The `calls` table.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, AddressSpace, Function, table};

use super::Calls;
use super::callees::Callees;
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::records::Identities;
use crate::binary::Binary;
use crate::count::Quality;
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
        /// The callee's symbol, demangled.
        callee_demangled: Option<&'a str>,
        /// What the callee and its callees cost when called from here, with recursion counted once.
        /// Null if the profile cannot tell, as for a tail call among sampled stacks.
        inclusive_cost: Option<i64>,
    }
}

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
    tables.write_by_function(
        functions,
        |calls| calls.len(),
        |function, calls, rows| {
            for site in calls.chunk_by(|left, right| left.address == right.address) {
                for call in site {
                    let identity = identities.of_endpoint(&binary, call.callee);
                    // Only a link-time address can be joined with the other tables.
                    let callee_address = match identity.space {
                        AddressSpace::Link => identity.address,
                        _ => None,
                    };
                    let callee = callees.find(call.callee);
                    rows.push(&CallRow {
                        address: call.address,
                        caller_address: function.address,
                        callee_address,
                        callee_binary_id: identity.binary_id,
                        callee_name: callee.map(|callee| callees.name(callee)),
                        kind: call.kind.label(),
                        executions: call.evidence.if_known(call.executions),
                        mispredicts: quality.known_mispredicts(call.evidence, call.mispredicts),
                        evidence: call.evidence.label(),
                        callee_demangled: callee.map(|callee| callees.demangled(callee)),
                        inclusive_cost: callees.inclusive_cost(call, site.len() == 1),
                    });
                }
            }
        },
    );
}
