//! What an instruction does to registers and flags, as far as following a jump table or a virtual
//! call needs to know.

/// What one instruction does to the general registers and the flags.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    pub operation: Operation,
    /// A bit for each register that is written. A call writes only its result, because compilers
    /// may keep values in registers that they know the callee spares.
    pub written: u32,
    pub reads_flags: bool,
    pub writes_flags: bool,
    /// The instruction pops or frees stack, as an epilogue does.
    pub shrinks_stack: bool,
}

impl Effect {
    #[inline]
    pub fn writes(&self, register: Register) -> bool {
        self.written & register.mask() != 0
    }
}

/// The computation of an instruction, in terms that both instruction sets share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    /// A move or a load.
    Copy {
        to: Register,
        from: Place,
        width: Width,
    },
    Store {
        to: Memory,
        from: Register,
    },
    /// Address arithmetic without an access. With no registers in `terms`, it sets a constant.
    Sum {
        to: Register,
        terms: Memory,
        index_width: Width,
    },
    /// `to += [from]`.
    AddLoaded {
        to: Register,
        from: Memory,
    },
    /// Leaves a value that is no greater than `most`, as a mask does.
    Limit {
        to: Register,
        most: u64,
    },
    /// Sets the flags from `place - constant`.
    Compare {
        place: Place,
        constant: u64,
    },
    /// A branch on an unsigned comparison.
    Branch(Condition),
    /// An indirect call or jump.
    Transfer(Place),
    #[default]
    Other,
}

impl Operation {
    /// A sum that uses the whole of its index register.
    pub(super) fn sum(to: Register, terms: Memory) -> Self {
        Self::Sum {
            to,
            terms,
            index_width: Width::FULL,
        }
    }

    /// Whether this is a sum with a positive displacement that goes to the stack pointer.
    pub(super) fn frees_stack(self, stack_pointer: Register) -> bool {
        match self {
            Self::Sum { to, terms, .. } => to == stack_pointer && terms.displacement > 0,
            _ => false,
        }
    }
}

/// Where a value is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    Memory(Memory),
}

/// A general register by its number, whatever part of it an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

impl Register {
    /// The register's bit in [`Effect::written`].
    #[inline]
    pub(super) const fn mask(self) -> u32 {
        1 << self.0
    }
}

/// `base + index * scale + displacement`. An address relative to the instruction is made absolute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: u8,
    pub displacement: i64,
}

impl Memory {
    pub fn constant(value: u64) -> Self {
        Self {
            displacement: value as i64,
            ..Self::default()
        }
    }

    /// `base + displacement`.
    pub(super) fn based(base: Register, displacement: i64) -> Self {
        Self {
            base: Some(base),
            displacement,
            ..Self::default()
        }
    }

    /// `index * scale`.
    pub(super) fn scaled(index: Register, scale: u8) -> Self {
        Self {
            index: Some(index),
            scale,
            ..Self::default()
        }
    }

    /// `base + index * scale`.
    pub(super) fn indexed(base: Register, index: Register, scale: u8) -> Self {
        Self {
            base: Some(base),
            ..Self::scaled(index, scale)
        }
    }

    /// Whether no register takes part.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.base.is_none() && self.index.is_none()
    }
}

/// How many low bytes of a value are read, and how they are widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub bytes: u8,
    pub signed: bool,
}

impl Width {
    pub const FULL: Self = Self::unsigned(8);
    pub const UNSIGNED_BYTE: Self = Self::unsigned(1);

    pub(super) const fn unsigned(bytes: u8) -> Self {
        Self {
            bytes,
            signed: false,
        }
    }
}

/// When a branch is taken, after comparing a value with a constant as unsigned numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Above,
    AboveOrEqual,
    Below,
    BelowOrEqual,
}
