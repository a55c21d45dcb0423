//! A function's instructions.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Function, FunctionId, Instruction, Traits};

use super::positions::Positions;
use crate::binary::Binary;

/// The instructions of a function and then of each cold part, each part in address order.
///
/// The passes up to `Infer` need every instruction of the functions that ran, and `stats` needs no entity for them.
#[derive(Component, Default)]
pub struct Code {
    instructions: Vec<Instruction>,
    positions: Positions,
    /// Each with the position at which it starts.
    cold_parts: Vec<(usize, Positions)>,
}

impl Code {
    pub fn decode(binary: &Binary, function: FunctionId) -> Self {
        let mut code = Self::default();
        code.instructions
            .reserve(binary.function(function).size as usize * 2 / 7 + 2);
        for part in binary.parts(function) {
            let (first, positions) = (
                code.instructions.len(),
                decode_part(binary, part, &mut code.instructions),
            );
            if part.id == function {
                code.positions = positions
            } else {
                code.cold_parts.push((first, positions))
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
        let mut first = 0;
        for part in binary.parts(function) {
            let in_part = instructions[first..]
                .iter()
                .take_while(|instruction| part.contains(instruction.address()));
            let end = first + in_part.count();
            let positions = Positions::new(part, &instructions[..end], first);
            if part.id == function {
                code.positions = positions;
            } else {
                code.cold_parts.push((first, positions));
            }
            first = end;
        }
        code.instructions = instructions;
        code
    }

    /// The positions of each part's instructions.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self
            .cold_parts
            .iter()
            .map(|(first, _)| *first)
            .chain([self.len()]);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
    }

    /// The position of the instruction that starts at an address.
    #[inline]
    pub fn index_of(&self, address: Address) -> Option<usize> {
        let find = |positions| find_instruction(&self.instructions, positions, address);
        find(&self.positions).or_else(|| {
            self.cold_parts
                .iter()
                .find_map(|(_, positions)| find(positions))
        })
    }

    /// Whether the instruction after this one in the list is the next in memory.
    #[inline]
    pub fn is_followed(&self, index: usize) -> bool {
        self.get(index + 1)
            .is_some_and(|next| next.address() == self[index].end())
    }
}

impl Deref for Code {
    type Target = [Instruction];

    #[inline]
    fn deref(&self) -> &[Instruction] {
        &self.instructions
    }
}

/// glibc jumps over a `lock` prefix when there is one thread; that still runs the same instruction.
#[inline]
fn find_instruction(
    code: &[Instruction],
    positions: &Positions,
    address: Address,
) -> Option<usize> {
    let before = || positions.of(Address(address.0.wrapping_sub(1)));
    positions.of(address).or_else(|| {
        before().filter(|at| code[*at].has(Traits::LOCK_PREFIX) && code[*at].size() > 1)
    })
}

fn decode_part(binary: &Binary, part: &Function, out: &mut Vec<Instruction>) -> Positions {
    let (first, range) = (out.len(), part.address..part.end());
    sweep_around_data(binary, range.clone(), out);
    let (swept, mut positions) = (&out[first..], Positions::new(part, out, first));
    // Every real instruction decodes, and a sweep through data soon meets bytes that do not.
    let is_misaligned = |it: &Instruction| {
        it.target()
            .is_some_and(|to| part.contains(to) && find_instruction(out, &positions, to).is_none())
    };
    if binary.is_x86()
        && swept
            .iter()
            .any(|it| it.has(Traits::UNDECODED) || (is_forward_jump(it) && is_misaligned(it)))
    {
        out.truncate(first);
        let mut covered = range.start;
        for instruction in reachable(binary, part).into_values() {
            if instruction.address() >= covered {
                sweep_around_data(binary, covered..instruction.address(), out);
                out.push(instruction);
                covered = instruction.end();
            }
        }
        sweep_around_data(binary, covered..range.end, out);
        positions = Positions::new(part, out, first);
    }
    positions
}

/// The usual way past data that decodes by chance.
fn is_forward_jump(instruction: &Instruction) -> bool {
    instruction.flow() != dynoscope_schemas::Flow::Conditional
        && instruction.target() > Some(instruction.end())
}

fn sweep_around_data(binary: &Binary, range: Range<Address>, out: &mut Vec<Instruction>) {
    let mut start = range.start;
    for data in binary
        .symbols()
        .data_in(range.clone())
        .iter()
        .chain([&(range.end..range.end)])
    {
        binary
            .isa()
            .sweep(binary.image().bytes_in(start..data.start), start, out);
        start = data.end;
    }
}

/// The instructions that direct control flow reaches from the part's symbols and landing pads.
fn reachable(binary: &Binary, part: &Function) -> BTreeMap<Address, Instruction> {
    let symbols = binary.symbols_in(part).iter();
    let entries = symbols
        .filter(|symbol| symbol.kind == crate::binary::SymbolKind::Function)
        .map(|symbol| symbol.address);
    let pads = binary
        .call_sites(part)
        .into_iter()
        .map(|site| site.landing_pad);
    let (mut pending, mut found): (Vec<Address>, _) = (
        entries.chain(pads).chain([part.address]).collect(),
        BTreeMap::new(),
    );
    while let Some(address) = pending.pop() {
        if !part.contains(address) || found.contains_key(&address) {
            continue;
        }
        let decoded = binary
            .isa()
            .decode(binary.image().bytes_in(address..part.end()), address);
        if let Some(instruction) = decoded.filter(|instruction| !instruction.has(Traits::UNDECODED))
        {
            pending.extend(
                instruction
                    .target()
                    .into_iter()
                    .chain(instruction.flow().continues().then(|| instruction.end())),
            );
            found.insert(address, instruction);
        }
    }
    found
}
