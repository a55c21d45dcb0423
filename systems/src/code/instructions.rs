//! A function's instructions, found by position or by address.

use std::iter;
use std::ops::{Deref, Range};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Function, FunctionId, Instruction};

use super::decode::{Extent, decode_extent, decode_part};
use super::positions::Positions;
use crate::binary::Binary;

/// The instructions of a function and then of each cold part, each part in address order.
///
/// A function with records keeps it until something asks for instruction entities.
#[derive(Component, Clone, Default)]
#[component(storage = "SparseSet")]
pub struct Code {
    instructions: Vec<Instruction>,
    /// The positions in the function itself, without its cold parts.
    positions: Positions,
    cold_parts: Vec<ColdCode>,
}

/// Where the instructions of one cold part are.
#[derive(Clone)]
struct ColdCode {
    first_position: usize,
    positions: Positions,
}

impl Code {
    pub fn decode(binary: &Binary, function: FunctionId) -> Self {
        let bytes = binary.function(function).size.into();
        Self::of_parts(binary, function, bytes, |part, code| {
            decode_part(binary, part, code)
        })
    }

    /// Only the instructions in some sorted extents. Nothing is done to avoid data.
    pub fn decode_only(binary: &Binary, function: FunctionId, extents: &[Extent]) -> Self {
        let bytes = extents.iter().map(|extent| *extent.end() - *extent.start());
        Self::of_parts(binary, function, bytes.sum(), |part, code| {
            let first_position = code.len();
            for extent in extents
                .iter()
                .filter(|extent| part.contains(*extent.start()))
            {
                decode_extent(binary, part, extent, code);
            }
            Positions::new(part, code, first_position)
        })
    }

    /// `decode` appends a part's instructions, which take about `bytes` in all.
    fn of_parts(
        binary: &Binary,
        function: FunctionId,
        bytes: u64,
        decode: impl Fn(&Function, &mut Vec<Instruction>) -> Positions,
    ) -> Self {
        let mut code = Self::default();
        code.instructions.reserve(estimated_instructions(bytes));

        for part in binary.parts(function) {
            let first_position = code.instructions.len();
            let positions = decode(part, &mut code.instructions);
            if part.id == function {
                code.positions = positions;
            } else {
                code.add_cold_part(first_position, positions);
            }
        }

        code.instructions.shrink_to_fit();
        code
    }

    /// The code that [`Self::decode`] would give, from the same instructions held elsewhere.
    pub fn from_instructions(
        binary: &Binary,
        function: FunctionId,
        instructions: Vec<Instruction>,
    ) -> Self {
        let mut code = Self::default();
        let mut first_position = 0;
        for part in binary.parts(function) {
            let in_part = instructions[first_position..]
                .iter()
                .take_while(|instruction| part.contains(instruction.address()));
            let end = first_position + in_part.count();

            let positions = Positions::new(part, &instructions[..end], first_position);
            if part.id == function {
                code.positions = positions;
            } else {
                code.add_cold_part(first_position, positions);
            }
            first_position = end;
        }

        code.instructions = instructions;
        code
    }

    fn add_cold_part(&mut self, first_position: usize, positions: Positions) {
        self.cold_parts.push(ColdCode {
            first_position,
            positions,
        });
    }

    /// The positions of each part's instructions, in the order of `Binary::parts`.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let cold_starts = self.cold_parts.iter().map(|part| part.first_position);
        let starts = iter::once(0).chain(cold_starts.clone());
        let ends = cold_starts.chain([self.len()]);
        starts.zip(ends).map(|(start, end)| start..end)
    }

    /// The position of the instruction that starts at an address.
    #[inline]
    pub fn position_of(&self, address: Address) -> Option<usize> {
        if let Some(position) = self.positions.find(&self.instructions, address) {
            return Some(position);
        }
        self.cold_parts
            .iter()
            .find_map(|part| part.positions.find(&self.instructions, address))
    }

    /// Whether the instruction at the next position is also the next one in memory.
    #[inline]
    pub fn is_followed(&self, position: usize) -> bool {
        self.get(position + 1)
            .is_some_and(|next| next.address() == self[position].end())
    }
}

impl Deref for Code {
    type Target = [Instruction];

    #[inline]
    fn deref(&self) -> &[Instruction] {
        &self.instructions
    }
}

/// How many instructions to reserve room for, at 3.5 bytes each.
fn estimated_instructions(bytes: u64) -> usize {
    bytes as usize * 2 / 7 + 2
}
