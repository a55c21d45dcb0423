//! The names and costs of callees, in whichever binary the run analyses.

use std::borrow::Cow;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, Endpoint, Evidence, FunctionId};

use super::{Call, CallKind};
use crate::analysis::call_graph::{GraphOrigin, InclusiveCosts};
use crate::core::counts::total;
use crate::resolve::records::Inputs;

/// A binary's index, and one of its functions.
type Callee = (usize, FunctionId);

pub(super) struct Callees<'a> {
    inputs: &'a Inputs,
    inclusive: &'a InclusiveCosts,
    /// By binary and function. Most functions are called from several sites.
    demangled: Vec<OnceLock<Vec<OnceLock<Cow<'a, str>>>>>,
}

impl<'a> Callees<'a> {
    pub fn new(inputs: &'a Inputs, inclusive: &'a InclusiveCosts) -> Self {
        Self {
            inputs,
            inclusive,
            demangled: vec![OnceLock::new(); inputs.bound.binaries.len()],
        }
    }

    pub fn find(&self, callee: Endpoint) -> Option<Callee> {
        let (binary, address) = match callee {
            Endpoint::Here(address) => (self.inputs.binary, address),
            Endpoint::Other { space, offset, .. } => {
                (self.inputs.bound.owner(space)?, Address(offset))
            }
            _ => return None,
        };
        Some((
            binary,
            self.inputs.bound.binaries[binary].function_at(address)?.id,
        ))
    }

    pub fn name(&self, (binary, function): Callee) -> Cow<'a, str> {
        self.inputs.bound.binaries[binary].name(function)
    }

    pub fn demangled(&self, (index, function): Callee) -> &str {
        let binary = &self.inputs.bound.binaries[index];
        let names =
            self.demangled[index].get_or_init(|| vec![OnceLock::new(); binary.functions().len()]);
        names[function.index()].get_or_init(|| binary.demangled(function))
    }

    /// The only target of a site has all of its cost, also where a stub or a tail call led further.
    pub fn inclusive_cost(&self, call: &Call, is_only_target: bool) -> Option<i64> {
        let parts = self
            .inclusive
            .at_site(self.inputs.binary, call.address)
            .iter();
        let mut parts = parts
            .filter(|part| {
                is_only_target || (part.callee.is_some() && part.callee == self.find(call.callee))
            })
            .peekable();
        if parts.peek().is_some() {
            return parts.try_fold(0, |sum, part| Some(total([sum, part.cost?])));
        }

        let never_ran = call.executions == 0
            && matches!(call.evidence, Evidence::Recorded | Evidence::Inferred);
        let leaves_frame = matches!(
            call.kind,
            CallKind::Direct | CallKind::Indirect | CallKind::Plt
        );
        let is_on_no_stack = self.inclusive.origin == GraphOrigin::Stacks && leaves_frame;
        (never_ran || is_on_no_stack).then_some(0)
    }
}
