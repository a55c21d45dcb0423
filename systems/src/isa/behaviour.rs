//! What an instruction computes and touches, as far as judging the code around it needs to know.

use super::effect::{Memory, Register};

/// What is quick to tell of any instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// The register that the address of its load or store is based on.
    pub base: Option<Register>,
    /// It reads, changes and writes memory as one atomic step.
    pub is_locked: bool,
    /// The width of the registers whose lanes it works on; 0 if it is scalar.
    pub vector_bits: u16,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    pub work: Work,
    pub read: RegisterSet,
    /// A call writes only its results.
    pub written: RegisterSet,
    /// The memory that an operand names. Pushes, calls and returns name none.
    pub access: Option<Access>,
    /// A register to which it adds a constant.
    pub step: Option<(Register, i64)>,
    /// The register that it divides by; empty if it divides by memory.
    pub divisor: RegisterSet,
    pub sets_flags: bool,
    /// It is a string instruction with `rep`.
    pub is_repeated: bool,
    pub is_conversion: bool,
    /// What it adds to is also multiplied, as in `lea rax, [rax + rax * 2]`.
    pub scales_its_result: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub memory: Memory,
    pub bytes: u16,
}

/// The kind of an instruction's computation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// A copy, a load or a store, perhaps widening.
    Move,
    /// An integer addition, subtraction or bitwise operation, whose order does not matter in a sum.
    IntegerSum,
    /// Other integer arithmetic that vector units have too, such as a shift or a selection.
    IntegerArithmetic,
    /// A multiplication of 64-bit integers, which few vector units have.
    WideMultiplication,
    /// A division or remainder of integers.
    IntegerDivision,
    /// A floating-point addition, subtraction or multiply-add.
    FloatSum,
    /// Other floating-point arithmetic, or a conversion.
    FloatArithmetic,
    /// A floating-point division.
    FloatDivision,
    /// Anything else, such as a comparison or a branch.
    #[default]
    Other,
}

/// The general registers, and above them the vector registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const NONE: Self = Self(0);
    pub const ALL_GENERAL: Self = Self(u32::MAX as u64);

    pub fn general(register: Register) -> Self {
        Self(u64::from(register.mask()))
    }

    pub(super) fn vector(number: u8) -> Self {
        Self(1 << (32 + number % 32))
    }

    pub fn of_address(memory: Memory) -> Self {
        let registers = memory.base.into_iter().chain(memory.index);
        registers.map(Self::general).collect()
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        !self.among(other).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Each register, as a set of its own.
    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..u64::BITS)
            .map(|bit| Self(1 << bit))
            .filter(move |one| self.meets(*one))
    }
}

impl FromIterator<Self> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, Self::with)
    }
}
