//! Finds the value of a `switch` that a table's first entry stands for.
//!
//! A compiler subtracts the lowest case from the value, checks the result against the table's
//! length, and uses it as the index. So each path is followed backwards from the use of the index,
//! through copies and spills, to the instruction that computes it.
//!
//! ```text
//! lea eax, [rdi-97]    computes the index: the first entry is case 97
//! cmp eax, 5
//! ja  default
//! jmp [table+rax*8]
//! ```
//!
//! Where paths join, the subtraction counts only if all of them have it. If one has none, the
//! others show the program's own arithmetic, such as `state + 1`.

use dynoscope_schemas::Instruction;
use rustc_hash::FxHashSet;

use super::bound::{MAX_STEPS, place_before};
use super::effects::EffectCache;
use super::evaluate::is_stack_slot;
use super::value::RegisterUse;
use crate::binary::Binary;
use crate::code::instructions::Code;
use crate::code::predecessors::Predecessors;
use crate::isa::{Operand, Operation, Place};

/// How many instructions are searched, backwards, for the constant in a register.
const SEARCH_DISTANCE: usize = 64;
/// AArch64 subtracts a larger constant in two steps, the first of them a multiple of this.
const HIGH_IMMEDIATE_UNIT: i64 = 1 << 12;

pub struct BiasSearch<'s, 'a> {
    pub binary: &'a Binary,
    pub code: &'a Code,
    pub predecessors: &'s Predecessors<'a>,
    pub effects: &'s mut EffectCache<'a>,
}

/// What one path backwards from the use of the index has learnt so far.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BiasPath {
    /// The earliest instruction on the path.
    position: usize,
    /// Where the index is before that instruction.
    index: Place,
    /// The fewest bytes of it that a copy kept.
    bytes: u8,
    has_passed_check: bool,
    /// The check read it from memory, which may be a variable of the program as well as a spill.
    may_be_variable: bool,
}

/// How a path computes the index.
#[derive(Clone, Copy, PartialEq)]
enum IndexOrigin {
    /// It is the value itself.
    Unbiased,
    Constant,
    /// It is the value less `amount`, in arithmetic of `bytes`.
    Biased {
        amount: i64,
        bytes: u8,
    },
    Unknown,
}

impl BiasSearch<'_, '_> {
    /// The value that leads to the first of a table's `entries`, if the code tells.
    pub fn first_value(&mut self, index: RegisterUse, entries: usize) -> Option<i64> {
        let origins = self.origins(index);
        let are_constant = origins.iter().all(|each| *each == IndexOrigin::Constant);
        if are_constant || origins.contains(&IndexOrigin::Unbiased) {
            return Some(0);
        }
        match origins[..] {
            [IndexOrigin::Biased { amount, bytes }] => Some(narrowed(amount, bytes, entries)),
            _ => None,
        }
    }

    /// The distinct origins of the index over all paths to its use.
    fn origins(&mut self, index: RegisterUse) -> Vec<IndexOrigin> {
        let mut pending = vec![BiasPath {
            position: index.position,
            index: Place::Register(index.register),
            bytes: u8::MAX,
            has_passed_check: false,
            may_be_variable: false,
        }];
        let mut visited = FxHashSet::default();
        let mut origins = Vec::new();
        let mut add = |origin| {
            if !origins.contains(&origin) {
                origins.push(origin);
            }
        };

        while let Some(path) = pending.pop() {
            if !visited.insert(path) {
                continue;
            }
            if path.position == 0 || !self.is_followed(path.index) {
                add(IndexOrigin::Unbiased);
            } else if visited.len() > MAX_STEPS {
                add(IndexOrigin::Unknown);
            } else {
                for predecessor in self.predecessors.of(path.position) {
                    match self.step_back(path, predecessor) {
                        Some(longer) => pending.push(longer),
                        None => add(self.origin_at(predecessor, path)),
                    }
                }
            }
        }
        origins
    }

    /// Registers and the stack can hold an index. Other memory holds the program's values.
    fn is_followed(&self, place: Place) -> bool {
        match place {
            Place::Register(_) => true,
            Place::Memory(memory) => is_stack_slot(memory, self.binary.isa().stack_registers()),
        }
    }

    /// Extends the path by one of its predecessors, unless that computes the index.
    fn step_back(&mut self, mut path: BiasPath, predecessor: usize) -> Option<BiasPath> {
        let effect = self.effects.get(predecessor);
        let index = place_before(effect, path.index)?;
        let is_in_memory = matches!(index, Place::Memory(_));
        match effect.operation {
            Operation::Branch(_) => path.has_passed_check = true,
            Operation::Compare { place, .. } if place == index => {
                path.may_be_variable |= is_in_memory;
            }
            Operation::Copy { to, width, .. } if path.index == Place::Register(to) => {
                path.bytes = path.bytes.min(width.bytes);
                path.may_be_variable |= is_in_memory && path.has_passed_check;
            }
            _ => {}
        }
        Some(BiasPath {
            position: predecessor,
            index,
            ..path
        })
    }

    /// What the instruction at `position`, which computes the index of `path`, makes it from.
    fn origin_at(&mut self, position: usize, path: BiasPath) -> IndexOrigin {
        if let Operation::Sum { terms, .. } = self.effects.get(position).operation
            && terms.is_constant()
        {
            return IndexOrigin::Constant;
        }
        match self.subtracted_by(position) {
            Some(0) => IndexOrigin::Unbiased,
            Some(_) if path.may_be_variable => IndexOrigin::Unknown,
            Some(amount) => IndexOrigin::Biased {
                amount: amount + self.subtracted_first(position),
                bytes: path.bytes.min(size_of::<i32>() as u8),
            },
            None if self.hides_value(position) => IndexOrigin::Unknown,
            None => IndexOrigin::Unbiased,
        }
    }

    /// The constant that an instruction subtracts. None has more than 32 bits.
    fn subtracted_by(&self, position: usize) -> Option<i64> {
        let instruction = &self.code[position];
        let operands = self.binary.operands(instruction);
        let subtracted = match (self.binary.mnemonic(instruction), operands.last()?) {
            ("dec", _) => 1,
            ("inc", _) => -1,
            ("sub" | "subs", Operand::Immediate(constant)) => *constant,
            ("add" | "adds", Operand::Immediate(constant)) => constant.wrapping_neg(),
            ("lea", Operand::Memory { displacement, .. }) => displacement.wrapping_neg(),
            _ => return None,
        };
        Some((subtracted as i32).into())
    }

    /// The first step of a subtraction in two, if the instruction at `position` is the second.
    fn subtracted_first(&self, position: usize) -> i64 {
        let Some(previous) = position.checked_sub(1) else {
            return 0;
        };
        let source = self
            .binary
            .operands(&self.code[position])
            .into_iter()
            .nth(1);
        if self.destination(&self.code[previous]) != source {
            return 0;
        }
        self.subtracted_by(previous)
            .filter(|amount| amount % HIGH_IMMEDIATE_UNIT == 0)
            .unwrap_or(0)
    }

    /// Whether an instruction is one of the other ways in which compilers make cases dense: a
    /// rotation for multiples, a bit scan for powers of two, or a constant too large to be an
    /// operand.
    fn hides_value(&self, position: usize) -> bool {
        let instruction = &self.code[position];
        let operands = self.binary.operands(instruction);
        match self.binary.mnemonic(instruction) {
            "rol" | "ror" | "rorx" | "extr" | "bsf" | "tzcnt" | "clz" | "ctz" => true,
            "xor" | "eor" => matches!(operands.last(), Some(Operand::Immediate(_))),
            "add" | "sub" | "subs" => {
                let mut sources = operands.iter().rev().take(2);
                sources.any(|source| self.holds_constant(source, position))
            }
            _ => false,
        }
    }

    /// Whether the nearest write to a register before `position` moves a constant into it.
    fn holds_constant(&self, register: &Operand, position: usize) -> bool {
        let mut earlier = self.code[..position].iter().rev().take(SEARCH_DISTANCE);
        let write = earlier.find(|each| self.destination(each).as_ref() == Some(register));
        write.is_some_and(|write| {
            let operands = self.binary.operands(write);
            self.binary.mnemonic(write).starts_with("mov")
                && matches!(operands.last(), Some(Operand::Immediate(_)))
        })
    }

    fn destination(&self, instruction: &Instruction) -> Option<Operand> {
        self.binary.operands(instruction).into_iter().next()
    }
}

/// Arithmetic on 8 or 16 bits does not tell the sign. The values are taken as unsigned, unless they
/// would then wrap around.
fn narrowed(first: i64, bytes: u8, entries: usize) -> i64 {
    if usize::from(bytes) >= size_of::<i32>() {
        return first;
    }
    let modulus = 1 << (8 * bytes);
    let unsigned = first.rem_euclid(modulus);
    if unsigned + entries as i64 > modulus {
        unsigned - modulus
    } else {
        unsigned
    }
}
