//! Restores calls through a pointer to a PLT stub.
//!
//! In a program that is not position-independent, the address of a library's function is that of
//! the program's stub for it. callgrind folds that stub too, but no instruction names it.

use dynoscope_schemas::{Address, Flow, Instruction, RecordKind};

use super::stubs::StubCalls;
use super::{BinariesBySpace, reported_executions};
use crate::binary::Binary;
use crate::profile::{Location, Record, weight};

/// The stubs that a pointer can lead to.
pub(super) struct PointerStubs<'a>(Vec<PointerStub<'a>>);

struct PointerStub<'a> {
    binary: &'a Binary,
    location: Location,
    /// The function that it stands for.
    name: String,
}

impl<'a> PointerStubs<'a> {
    pub fn find(binaries: &BinariesBySpace<'a>) -> Self {
        let mut stubs = Vec::new();
        for (space, binary) in binaries
            .iter()
            .filter(|(space, _)| *space != Location::link(0).space)
        {
            for address in binary.canonical_stubs() {
                if let Some(stub) = binary.function_at(address) {
                    let name = binary.name(stub.id).trim_end_matches("@PLT").to_owned();
                    let location = Location {
                        space,
                        offset: address.0,
                    };
                    stubs.push(PointerStub {
                        binary,
                        location,
                        name,
                    });
                }
            }
        }
        Self(stubs)
    }

    /// Corrects the records of an indirect call or jump, and pushes those of stubs to `added`.
    pub fn unfold(
        &self,
        binaries: &BinariesBySpace,
        instruction: &Instruction,
        site: &mut [Record],
        added: &mut Vec<Record>,
    ) {
        let transfers = weight(site.iter().filter(|record| has_callee(record)));
        if transfers == 0 || reported_executions(site) <= transfers {
            return;
        }

        let mut has_stub = false;
        let mut lazy_calls = weight(site.iter().filter(|record| is_lazy_call(record)));
        for call in site.iter_mut().filter(|record| has_callee(record)) {
            let Some(stub) = self.leading_to(call.to, binaries) else {
                continue;
            };
            // Each stub is bound once in a process, by whichever call comes first.
            let to_loader = Record {
                to: Location::OUTSIDE,
                count: lazy_calls.min(1),
                ..*call
            };
            lazy_calls -= to_loader.count;

            let folded = [*call, to_loader];
            if let Some(calls) = StubCalls::find(stub.binary, stub.location, &folded) {
                calls.write(&folded, added);
                call.count = 0;
                has_stub = true;
            }
        }

        // callgrind leaves out the jumps that it takes for returns, but never a call.
        if has_stub || instruction.flow() == Flow::IndirectCall {
            for record in site {
                if record.kind == RecordKind::Instruction {
                    record.count = transfers;
                } else if is_lazy_call(record) {
                    record.count = 0;
                }
            }
        }
    }

    /// The stub for a callee. An ifunc's variants have its name within theirs, as in
    /// `__strcmp_avx2`. Without a name to go by, only a sole stub is certain.
    fn leading_to(&self, callee: Location, binaries: &BinariesBySpace) -> Option<&PointerStub<'a>> {
        let mut candidates: Vec<_> = self
            .0
            .iter()
            .filter(|stub| stub.location.space != callee.space)
            .collect();
        let library = binaries.get(callee.space);
        if let Some(library) = library
            && let Some(function) = library.function_at(Address(callee.offset))
        {
            let mut names: Vec<_> = library.aliases(function.id).collect();
            names.push(library.name(function.id));
            let is_named = |stub: &&PointerStub| names.iter().any(|name| name.contains(&stub.name));
            if let Some(stub) = candidates
                .iter()
                .copied()
                .filter(is_named)
                .max_by_key(|stub| stub.name.len())
            {
                return Some(stub);
            }
        }
        candidates.pop().filter(|_| candidates.is_empty())
    }
}

fn has_callee(record: &Record) -> bool {
    record.kind == RecordKind::Branch && record.to != Location::OUTSIDE
}

fn is_lazy_call(record: &Record) -> bool {
    record.kind == RecordKind::Branch && record.to == Location::OUTSIDE
}
