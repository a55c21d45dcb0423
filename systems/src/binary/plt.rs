//! Splits a PLT section into stubs, named after the slots that they jump through.

use std::ops::Range;

use dynoscope_schemas::{Address, Architecture, Flow, Instruction, Traits};

use rustc_hash::FxHashMap;

use super::image::Section;
use super::relocations::{Relocations, Slot};
use super::{Image, Symbols};
use crate::isa::{self, Operation, Place};

pub fn is_plt(section: &Section) -> bool {
    let name = section
        .name
        .strip_prefix(".bolt.org")
        .unwrap_or(&section.name);
    matches!(
        name,
        ".plt" | ".plt.sec" | ".plt.got" | ".plt.bnd" | ".iplt"
    )
}

/// Each stub's start and name. Code without a slot of its own, such as the lazy-binding header, is named after the section.
pub fn stubs(
    image: &Image,
    symbols: &Symbols,
    relocations: &Relocations,
    section: &Section,
    range: Range<Address>,
) -> Vec<(Address, String)> {
    let mut code = Vec::new();
    isa::of(image.architecture).sweep(image.bytes_in(range.clone()), range.start, &mut code);
    let jumps = code
        .iter()
        .enumerate()
        .filter(|(_, instruction)| instruction.flow() == Flow::IndirectJump);
    let mut stubs = vec![(range.start, section.name.clone())];
    let mut uses = FxHashMap::<String, u32>::default();
    for (index, _) in jumps {
        let Some(name) = slot_of(image, &code[..=index]).and_then(|slot| {
            match relocations.slot(image, slot)? {
                Slot::Symbol(name, _) => Some(String::from_utf8_lossy(name).into_owned()),
                Slot::Resolver(resolver) => Some(
                    match symbols
                        .at(resolver)
                        .iter()
                        .min_by_key(|it| symbols.name(it).len())
                    {
                        Some(symbol) => symbols.text(symbol).into_owned(),
                        None => format!("ifunc_{:x}", resolver.0),
                    },
                ),
                Slot::Address(_) => None,
            }
        }) else {
            continue;
        };
        // A stub starts after the jump and the padding that end the one before.
        let is_inside =
            |earlier: &&Instruction| earlier.flow().continues() && !earlier.has(Traits::NOP);
        let start = code[..index]
            .iter()
            .rev()
            .take_while(is_inside)
            .last()
            .unwrap_or(&code[index])
            .address();
        stubs.pop_if(|(earlier, _)| *earlier == start);
        // A static program can have two stubs for one ifunc, and a profile must tell them apart.
        let earlier = uses
            .entry(name.clone())
            .and_modify(|count| *count += 1)
            .or_insert(0);
        stubs.push((
            start,
            if *earlier == 0 {
                name + "@PLT"
            } else {
                format!("{name}.{earlier}@PLT")
            },
        ));
    }
    stubs
}

/// The slot that the last of these instructions jumps through.
fn slot_of(image: &Image, code: &[Instruction]) -> Option<Address> {
    if image.architecture == Architecture::X86_64 {
        return code.last()?.reference();
    }
    let operation = |it: &Instruction| {
        isa::of(image.architecture)
            .effect(image.bytes_at(it.address()), it.address())
            .operation
    };
    let mut earlier = code.iter().rev().take(6).map(operation);
    let offset = earlier.find_map(|operation| match operation {
        Operation::Copy {
            from: Place::Memory(memory),
            ..
        } => Some(memory.displacement),
        _ => None,
    })?;
    match earlier.next()? {
        Operation::Sum { terms, .. } if terms.base.is_none() => {
            Some(Address(terms.displacement as u64) + offset as u64)
        }
        _ => None,
    }
}
