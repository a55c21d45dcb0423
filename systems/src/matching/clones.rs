//! The copies that a compiler makes of one function, such as `f`, `f.part.0` and `f.constprop.0`.

use std::collections::BTreeMap;

use dynoscope_schemas::{FunctionId, FunctionKind};

use super::names::LastingName;
use crate::binary::Binary;
use crate::code::Code;

/// The functions with one name, but for the suffixes of clones. Never empty.
pub struct CloneFamily {
    pub members: Vec<FunctionId>,
}

impl CloneFamily {
    /// The whole families of some functions. PLT stubs have none.
    pub fn all_of(binary: &Binary, functions: &[FunctionId]) -> Vec<Self> {
        let stem_of = |id| {
            let is_ordinary = binary.function(id).kind == FunctionKind::Function;
            Some(LastingName::of(binary, id).filter(|_| is_ordinary)?.stem)
        };
        let stems = functions.iter().filter_map(|id| stem_of(*id));
        let mut by_stem: BTreeMap<_, Vec<FunctionId>> =
            stems.map(|stem| (stem, Vec::new())).collect();
        for function in binary.functions() {
            if let Some(members) = stem_of(function.id).and_then(|stem| by_stem.get_mut(&stem)) {
                members.push(function.id);
            }
        }
        by_stem
            .into_values()
            .map(|members| Self { members })
            .collect()
    }

    /// The members that no other member calls, and then those that one does. If they all call each
    /// other, the first is taken for the outer one.
    pub fn split_by_calls(&self, binary: &Binary) -> (Vec<FunctionId>, Vec<FunctionId>) {
        let mut called = Vec::new();
        for member in &self.members {
            let code = Code::decode(binary, *member);
            let callees = code
                .iter()
                .filter_map(|one| binary.function_at(one.target()?));
            called.extend(callees.map(|callee| callee.owner).filter(|id| id != member));
        }
        let members = self.members.iter().copied();
        let (mut outer, mut inner): (Vec<_>, Vec<_>) = members.partition(|id| !called.contains(id));
        if outer.is_empty() {
            outer.push(inner.remove(0));
        }
        (outer, inner)
    }
}
