//! Places the instructions of a binary that BOLT rewrote in its original, by BOLT's own note.

use dynoscope_schemas::{Address, Function, FunctionId, FunctionKind, Instruction};

use super::old::OldFunction;
use super::pairing::Pairing;
use super::places::{FunctionPlaces, Place};
use crate::binary::Binary;
use crate::cfg::Graph;
use crate::core::Result;
use crate::resolve::translation::{Fragment, Translation};

/// The note of `old`, if BOLT made that from `new`.
pub fn note_between(old: &Binary, new: &Binary) -> Result<Option<Translation>> {
    // BOLT changes the last bit of the build id. Without ids, each function's entries are checked.
    let without_last_digit = |binary: &Binary| {
        let id = binary.image().build_id.as_ref()?;
        Some(id[..id.len().saturating_sub(1)].to_owned())
    };
    if new.image().is_bolt_output() || without_last_digit(old) != without_last_digit(new) {
        return Ok(None);
    }
    Translation::of(old)
}

pub struct Translator<'a> {
    pub translation: &'a Translation,
    pub old: &'a Binary,
    pub new: &'a Binary,
    pub pairing: &'a Pairing,
}

impl Translator<'_> {
    /// The function that a rewritten one came from, even if that is a fragment with no known parent.
    pub fn original_of(&self, old: FunctionId) -> Option<FunctionId> {
        let (_, original) = self.fragment_at(self.old.function(old).address)?;
        Some(original.owner)
    }

    /// `None` unless the note covers the functions, and fits the new code.
    pub fn places(&self, olds: &[&OldFunction], new: &Graph) -> Option<FunctionPlaces> {
        let mut places = Vec::new();
        for old in olds {
            for (part, positions) in self.old.parts(old.id).zip(old.graph.code.parts()) {
                for instruction in &old.graph.code[positions] {
                    places.push(self.place(instruction, part, new)?);
                }
            }
        }
        Some(FunctionPlaces {
            places,
            is_copy: false,
        })
    }

    fn place(&self, instruction: &Instruction, part: &Function, new: &Graph) -> Option<Place> {
        let address = instruction.address();
        let Some((fragment, original)) = self.fragment_at(part.address) else {
            // BOLT left this cold part where it was.
            new.code.position_of(address)?;
            return Some(Place {
                is_anchor: new.blocks[new.block_at(address)?].0.address == address,
                ..Place::certain(address, address)
            });
        };

        let entry = fragment.entry_for(address)?;
        let entry_position = new
            .code
            .position_of(original.address + entry.input_offset)?;
        if entry.address == address {
            let here = fragment
                .entries
                .partition_point(|entry| entry.address < address);
            let mut entries = fragment.entries[here..].iter();
            let starts_block = entries.next().is_some_and(|first| !first.is_branch);
            return Some(Place {
                is_anchor: starts_block,
                ..Place::certain(address, new.code[entry_position].address())
            });
        }

        // BOLT resizes jumps and drops padding, so the distance may overshoot the block a little.
        let wanted = original.address + fragment.input_offset(address);
        let block = new.instructions_of(new.block_at(new.code[entry_position].address())?);
        let reached = block.partition_point(|one| one.address() <= wanted).max(1);
        Some(Place {
            confidence: 0.0,
            ..Place::certain(address, block[reached - 1].address())
        })
    }

    /// The fragment at an address of the rewritten binary, and the function or cold part of the
    /// original that its offsets count from.
    fn fragment_at(&self, address: Address) -> Option<(&Fragment, &Function)> {
        let fragment = self.translation.fragment(address)?;
        let hot = self.old.function_at(fragment.parent)?;
        let original = self.pairing.new_of(hot.owner)?;
        if hot.kind != FunctionKind::ColdPart {
            return Some((fragment, self.new.function(original)));
        }
        // To BOLT, the compiler's `f.cold` is a function of its own.
        let mut parts = self.new.parts(original);
        let part = parts.find(|part| self.new.name(part.id) == self.old.name(hot.id))?;
        Some((fragment, part))
    }
}
