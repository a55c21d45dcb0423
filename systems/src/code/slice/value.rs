//! The values that the slicer can express, and arithmetic on them.

use dynoscope_schemas::Address;

use crate::isa::{Register, Width};

/// How many different values of one register are followed.
pub const MAX_ALTERNATIVES: usize = 8;

/// What a register or stack slot may hold.
#[derive(Clone, Copy)]
pub enum SlicedValue {
    Constant(u64),
    Read(TableRead),
}

/// `base + (table[index] << shift)`.
#[derive(Clone, Copy)]
pub struct TableRead {
    pub table: Address,
    /// The size of an entry, and how it is widened.
    pub entry: Width,
    pub base: u64,
    pub shift: u32,
    /// The position of the instruction that loads the entry.
    pub load: usize,
    pub index: RegisterUse,
}

/// The contents of a register just before the instruction at a position.
#[derive(Clone, Copy)]
pub struct RegisterUse {
    pub register: Register,
    pub position: usize,
}

impl SlicedValue {
    /// Whether both values lead to the same targets. One table is often read in many places.
    pub fn is_equivalent(self, other: Self) -> bool {
        match (self, other) {
            (Self::Constant(left), Self::Constant(right)) => left == right,
            (Self::Read(left), Self::Read(right)) => {
                left.table == right.table && left.base == right.base
            }
            _ => false,
        }
    }

    /// The value after its low bytes are widened as `width` says. This matters only for a bare
    /// table entry, which may be loaded unsigned and sign-extended later.
    pub fn widened(self, width: Width) -> Self {
        let Self::Read(mut read) = self else {
            return self;
        };
        let extends_entry = width.bytes <= read.entry.bytes && width.bytes < Width::FULL.bytes;
        if read.base == 0 && extends_entry {
            read.entry.signed = width.signed;
        }
        Self::Read(read)
    }

    /// `self + addend * scale`, if the slicer can express that.
    fn add_scaled(self, addend: Self, scale: u8) -> Option<Self> {
        match (self, addend) {
            (Self::Constant(left), Self::Constant(right)) => {
                let product = right.wrapping_mul(scale.into());
                Some(Self::Constant(left.wrapping_add(product)))
            }
            (Self::Constant(base), Self::Read(mut read)) if read.base == 0 || scale == 1 => {
                read.base = read.base.wrapping_add(base);
                read.shift += scale.trailing_zeros();
                Some(Self::Read(read))
            }
            (Self::Read(mut read), Self::Constant(base)) if scale == 1 => {
                read.base = read.base.wrapping_add(base);
                Some(Self::Read(read))
            }
            _ => None,
        }
    }
}

/// Every `value + addend * scale` that the slicer can express, up to [`MAX_ALTERNATIVES`].
pub fn sums(values: &[SlicedValue], addends: &[SlicedValue], scale: u8) -> Vec<SlicedValue> {
    let mut sums = Vec::new();
    for value in values {
        for addend in addends {
            if let Some(sum) = value.add_scaled(*addend, scale) {
                sums.push(sum);
            }
            if sums.len() == MAX_ALTERNATIVES {
                return sums;
            }
        }
    }
    sums
}
