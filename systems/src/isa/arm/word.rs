//! The bit fields and encoding classes of an AArch64 instruction.

use dynoscope_schemas::{Address, Flow};

use crate::isa::Register;

/// `adrp` counts in pages of 4 KiB, whatever the system's page size is.
pub const PAGE_BITS: u32 = 12;

pub const ADR: BitPattern = BitPattern::new(0x9f00_0000, 0x1000_0000);
pub const SVE: BitPattern = BitPattern::new(0x1e00_0000, 0x0400_0000);
/// `b.<cond>` and `bc.<cond>`.
pub const BRANCH_ON_FLAGS: BitPattern = BitPattern::new(0xff00_0000, 0x5400_0000);

/// The bits that identify an instruction or a class of instructions.
#[derive(Clone, Copy)]
pub struct BitPattern {
    mask: u32,
    value: u32,
}

impl BitPattern {
    pub const fn new(mask: u32, value: u32) -> Self {
        Self { mask, value }
    }
}

/// One instruction's 32 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word(pub u32);

impl Word {
    pub const BYTES: u8 = 4;

    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*bytes.first_chunk()?)))
    }

    #[inline]
    pub fn matches(self, pattern: BitPattern) -> bool {
        self.0 & pattern.mask == pattern.value
    }

    #[inline]
    pub fn matches_any(self, patterns: &[BitPattern]) -> bool {
        patterns.iter().any(|pattern| self.matches(*pattern))
    }

    #[inline]
    pub fn bit(self, position: u32) -> bool {
        (self.0 >> position) & 1 != 0
    }

    /// Bits `high` down to `low`, as the Arm manual numbers them.
    #[inline]
    pub fn bits(self, high: u32, low: u32) -> u32 {
        (self.0 >> low) & (u32::MAX >> (31 - (high - low)))
    }

    /// Bits `high` down to `low`, sign-extended.
    #[inline]
    pub fn signed_bits(self, high: u32, low: u32) -> i64 {
        let top_aligned = (self.0 << (31 - high)) as i32;
        i64::from(top_aligned >> (31 - (high - low)))
    }

    /// `Rd`, the destination. In a load or store this is `Rt`, the register that is transferred.
    pub fn rd(self) -> Register {
        Register(self.bits(4, 0) as u8)
    }

    /// `Rn`, the first source or the base of an address.
    pub fn rn(self) -> Register {
        Register(self.bits(9, 5) as u8)
    }

    /// `Rm`, the second source or the index of an address.
    pub fn rm(self) -> Register {
        Register(self.bits(20, 16) as u8)
    }

    /// `Rt2`, the second register of a pair.
    pub fn rt2(self) -> Register {
        Register(self.bits(14, 10) as u8)
    }

    /// The offset in an `adr`. In an `adrp` it counts pages.
    #[inline]
    pub fn label_offset(self) -> i64 {
        (self.signed_bits(23, 5) << 2) | i64::from(self.bits(30, 29))
    }

    /// Whether the word is in the manual's group "Loads and Stores". SVE and SME are not.
    #[inline]
    pub fn is_load_or_store(self) -> bool {
        self.bit(27) && !self.bit(25)
    }

    /// The class of a load or store.
    #[inline]
    pub fn load_store_class(self) -> LoadStoreClass {
        match self.bits(29, 28) {
            0b00 => LoadStoreClass::ExclusiveOrStructure,
            0b01 => LoadStoreClass::LiteralOrExtension,
            0b10 => LoadStoreClass::Pair,
            _ => LoadStoreClass::Single,
        }
    }

    /// `V`: whether a load or store transfers SIMD or floating-point registers.
    #[inline]
    pub fn transfers_vector(self) -> bool {
        self.bit(26)
    }

    /// `size` of a load or store: the base-2 logarithm of the bytes that it transfers.
    #[inline]
    pub fn size(self) -> u32 {
        self.bits(31, 30)
    }

    /// `opc` of a load or store. For a general register, 0 stores, 1 loads, and the others load
    /// and sign-extend.
    #[inline]
    pub fn opc(self) -> u32 {
        self.bits(23, 22)
    }

    /// Whether a load of one register is `prfm`, which is encoded as if it sign-extended 8 bytes.
    #[inline]
    pub fn is_prefetch(self) -> bool {
        self.size() == 3 && self.opc() == 2
    }

    #[inline]
    pub fn flow(self) -> Flow {
        let (flow, _) = self.flow_and_distance();
        flow
    }

    /// Where control goes, and how many instructions away the target of a direct branch is.
    #[inline]
    pub fn flow_and_distance(self) -> (Flow, i64) {
        match self.bits(31, 24) {
            // b, bl
            0x14..=0x17 => (Flow::Jump, self.signed_bits(25, 0)),
            0x94..=0x97 => (Flow::Call, self.signed_bits(25, 0)),
            // b.<cond>, cbz, cbnz
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => (Flow::Conditional, self.signed_bits(23, 5)),
            // tbz, tbnz
            0x36 | 0x37 | 0xb6 | 0xb7 => (Flow::Conditional, self.signed_bits(18, 5)),
            // cb<cc>
            0x74 | 0x75 | 0xf4 | 0xf5 => (Flow::Conditional, self.signed_bits(13, 5)),
            // retaasppc, retabsppc
            0x55 if self.bits(4, 0) == 0b11111 => (Flow::Return, 0),
            // br, blr and ret, with or without pointer authentication
            0xd6 | 0xd7 => match self.bits(23, 21) {
                0 => (Flow::IndirectJump, 0),
                1 => (Flow::IndirectCall, 0),
                _ => (Flow::Return, 0),
            },
            // svc, hvc, smc
            0xd4 if self.bits(23, 21) == 0 => (Flow::SystemCall, 0),
            // brk, hlt
            0xd4 => (Flow::Trap, 0),
            // udf
            0x00 if self.bits(23, 16) == 0 => (Flow::Trap, 0),
            _ => (Flow::Next, 0),
        }
    }
}

/// The four classes into which bits 29 and 28 divide the loads and stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoadStoreClass {
    /// Exclusive and ordered accesses, compare and swap, and SIMD structures.
    ExclusiveOrStructure,
    /// Loads of literals, and later additions such as MOPS and memory tags.
    LiteralOrExtension,
    Pair,
    /// Accesses of one register, and atomics.
    Single,
}

/// The page from which an `adrp` at this address counts.
pub fn page_of(address: Address) -> Address {
    Address(address.0 >> PAGE_BITS << PAGE_BITS)
}
