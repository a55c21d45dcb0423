//! The few things that following a jump table or a virtual call needs to know about an instruction.

/// A general register, whatever part of it is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

/// `base + index * scale + displacement`. An address relative to the instruction is made absolute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: u8,
    pub displacement: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    Memory(Memory),
}

/// How many low bytes of a value are read, and how they are widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub bytes: u8,
    pub signed: bool,
}

/// When a branch is taken, after comparing a value with a constant as unsigned numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Above,
    AboveOrEqual,
    Below,
    BelowOrEqual,
}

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
    /// Address arithmetic without an access. With no registers in `terms`, a constant.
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
    Branch(Condition),
    /// An indirect call or jump.
    Transfer(Place),
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    pub operation: Operation,
    /// A bit per register. A call writes only its result: compilers may keep values in registers that a callee spares.
    pub written: u32,
    pub reads_flags: bool,
    pub writes_flags: bool,
    /// It pops or frees stack, as an epilogue does.
    pub shrinks_stack: bool,
}

impl Effect {
    #[inline]
    pub fn writes(&self, register: Register) -> bool {
        self.written >> register.0 & 1 != 0
    }
}

impl Width {
    pub const FULL: Self = Self {
        bytes: 8,
        signed: false,
    };
}

impl Memory {
    pub fn constant(value: u64) -> Self {
        Self {
            displacement: value as i64,
            ..Self::default()
        }
    }

    pub fn at(base: Register, displacement: i64) -> Self {
        Self {
            base: Some(base),
            displacement,
            ..Self::default()
        }
    }
}

impl Operation {
    pub(super) fn sum(to: Register, terms: Memory) -> Self {
        Self::Sum {
            to,
            terms,
            index_width: Width::FULL,
        }
    }
}
