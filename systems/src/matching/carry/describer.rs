//! Gives the features of blocks, with what only the debug information and the paired functions tell.

use dynoscope_schemas::{Address, Instruction};
use rustc_hash::FxHashMap;

use super::features::{Features, instruction_features, is_telling, name_of_data, numbered};
use super::pairing::Pairing;
use super::shape::hash_of;
use crate::analysis::source::inline_tree::{self, InlineTree, Place};
use crate::binary::Binary;
use crate::code::Code;

#[derive(Clone, Copy)]
pub enum Side {
    Old,
    New,
}

/// Gives the features of one build's blocks.
pub struct Describer<'a> {
    pub binary: &'a Binary,
    side: Side,
    pairing: &'a Pairing,
    by_source: FxHashMap<Address, [u64; 3]>,
}

impl<'a> Describer<'a> {
    /// Reads the debug information of this code, if there is any.
    pub fn with_sources<'c>(
        binary: &'a Binary,
        side: Side,
        pairing: &'a Pairing,
        functions: impl Iterator<Item = &'c Code>,
    ) -> Self {
        let instructions = functions.flat_map(|code| code.iter());
        let mut addresses: Vec<Address> = instructions.map(Instruction::address).collect();
        addresses.sort_unstable();

        let mut by_source = FxHashMap::default();
        if !addresses.is_empty() {
            let reading = inline_tree::read(binary, &addresses);
            for tree in reading.into_iter().flat_map(|reading| reading.units) {
                for (position, place) in tree.places.iter().filter(|(_, place)| place.line > 0) {
                    by_source.insert(addresses[*position], source_features(&tree, *place));
                }
            }
        }
        Self {
            binary,
            side,
            pairing,
            by_source,
        }
    }

    pub fn block(&self, instructions: &[Instruction], code: &Code) -> Features {
        let mut features = Vec::new();
        let mut from_source: Vec<u64> = Vec::new();
        for instruction in instructions.iter().filter(|one| is_telling(one, code)) {
            features.extend(instruction_features(self.binary, instruction));
            let target = instruction
                .target()
                .filter(|at| code.position_of(*at).is_none());
            features.extend(
                target
                    .or(instruction.reference())
                    .and_then(|at| self.name_of(at)),
            );
            from_source.extend(
                self.by_source
                    .get(&instruction.address())
                    .into_iter()
                    .flatten(),
            );
        }
        let mut features = numbered(features);
        features.extend(from_source);
        features.sort_unstable();
        features.dedup();
        features
    }

    /// A function goes by its number in the old build, so that a new name does not matter.
    fn name_of(&self, address: Address) -> Option<u64> {
        let Some(function) = self.binary.function_at(address) else {
            return name_of_data(self.binary, address);
        };
        let in_old_build = match self.side {
            Side::Old => function.owner,
            Side::New => self.pairing.old_of(function.owner)?,
        };
        Some(hash_of(in_old_build))
    }
}

/// Edits move lines and rarely columns, and inlining changes the callers. Each feature leaves one
/// of them out.
fn source_features(tree: &InlineTree, place: Place) -> [u64; 3] {
    let line_in_function = |place: Place| {
        let declaration = &tree.scopes[place.scope].declaration;
        place.line.wrapping_sub(declaration.line.unwrap_or(0))
    };
    let scope = &tree.scopes[place.scope];
    // The function itself is paired already, and may have a new name.
    let name = scope.call.map(|_| &scope.declaration.name);
    let call = scope.call.map(|call| (line_in_function(call), call.column));
    [
        hash_of((name, line_in_function(place), place.column)),
        hash_of((name, line_in_function(place), call)),
        hash_of((name, place.column)),
    ]
}
