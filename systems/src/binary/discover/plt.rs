//! Splits a PLT section into stubs, named after the slots that they jump through.

use std::ops::Range;

use dynoscope_schemas::{Address, Architecture, Flow, Instruction, Traits};
use rustc_hash::FxHashMap;

use super::FunctionFinder;
use super::candidates::{FunctionCandidate, NameSource, UNKNOWN_SIZE};
use crate::binary::image::{Image, Section};
use crate::binary::relocations::Slot;
use crate::isa::{self, Operation, Place};

/// How many instructions of an AArch64 stub are searched for its slot, back from its jump.
const AARCH64_STUB_LENGTH: usize = 6;

pub fn is_plt(section: &Section) -> bool {
    let name = section.name.as_str();
    let name_before_bolt = name.strip_prefix(".bolt.org").unwrap_or(name);
    matches!(
        name_before_bolt,
        ".plt" | ".plt.sec" | ".plt.got" | ".plt.bnd" | ".iplt"
    )
}

impl FunctionFinder<'_> {
    /// Returns a candidate for each stub. Code without a slot of its own, such as the lazy-binding
    /// header, is named after the section.
    pub(super) fn plt_stubs(
        &self,
        section: &Section,
        range: &Range<Address>,
    ) -> Vec<FunctionCandidate> {
        let mut code = Vec::new();
        let bytes = self.image.bytes_in(range.clone());
        isa::of(self.image.architecture).sweep(bytes, range.start, &mut code);

        let mut stubs = vec![stub_candidate(range.start, section.name.clone())];
        let mut stub_counts = FxHashMap::default();
        for (index, jump) in code.iter().enumerate() {
            if jump.flow() != Flow::IndirectJump {
                continue;
            }
            let Some(target) = self.plt_target_name(&code[..=index]) else {
                continue;
            };

            let start = stub_start(&code[..index], jump);
            // In a section without a header, the first stub replaces the one named after it.
            stubs.pop_if(|previous| previous.start == start);
            stubs.push(stub_candidate(start, stub_name(target, &mut stub_counts)));
        }
        stubs
    }

    /// The name of the function that the last instruction of `code` jumps to through a slot.
    fn plt_target_name(&self, code: &[Instruction]) -> Option<String> {
        let slot_address = if self.image.architecture == Architecture::X86_64 {
            code.last()?.reference()?
        } else {
            aarch64_slot_address(self.image, code)?
        };
        match self.relocations.slot(self.image, slot_address)? {
            Slot::Symbol(name, _) => Some(String::from_utf8_lossy(name).into_owned()),
            Slot::Resolver(resolver) => Some(self.ifunc_name(resolver)),
            Slot::Address(_) => None,
        }
    }

    /// An ifunc takes the shortest name of those at its resolver.
    fn ifunc_name(&self, resolver: Address) -> String {
        let aliases = self.symbols.at(resolver).iter();
        match aliases.min_by_key(|alias| self.symbols.name(alias).len()) {
            Some(symbol) => self.symbols.text(symbol).into_owned(),
            None => format!("ifunc_{:x}", resolver.0),
        }
    }
}

fn stub_candidate(start: Address, name: String) -> FunctionCandidate {
    FunctionCandidate {
        start,
        size: UNKNOWN_SIZE,
        name: NameSource::Synthetic(name.into()),
    }
}

/// A stub starts after the jump and the padding that end the stub before it.
fn stub_start(preceding: &[Instruction], jump: &Instruction) -> Address {
    let body = preceding
        .iter()
        .rev()
        .take_while(|instruction| instruction.flow().continues() && !instruction.has(Traits::NOP));
    body.last().unwrap_or(jump).address()
}

/// Later stubs for one target are numbered: a static program can have two for one ifunc, and a
/// profile must tell them apart.
fn stub_name(target: String, stub_counts: &mut FxHashMap<String, u32>) -> String {
    let count = stub_counts.entry(target.clone()).or_default();
    let earlier_stubs = *count;
    *count += 1;

    if earlier_stubs == 0 {
        target + "@PLT"
    } else {
        format!("{target}.{earlier_stubs}@PLT")
    }
}

/// An AArch64 stub finds the page of its slot with `adrp`, and then loads from an offset in it.
fn aarch64_slot_address(image: &Image, code: &[Instruction]) -> Option<Address> {
    let isa = isa::of(image.architecture);
    let stub_backwards = code.iter().rev().take(AARCH64_STUB_LENGTH);
    let mut operations = stub_backwards.map(|instruction| {
        let address = instruction.address();
        isa.effect(image.bytes_at(address), address).operation
    });

    let offset = operations.find_map(|operation| match operation {
        Operation::Copy {
            from: Place::Memory(memory),
            ..
        } => Some(memory.displacement),
        _ => None,
    })?;
    let page = match operations.next()? {
        Operation::Sum { terms, .. } if terms.base.is_none() => terms.displacement,
        _ => return None,
    };
    Some(Address(page as u64) + offset as u64)
}
