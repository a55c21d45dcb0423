//! Components of an instruction entity.

use bevy_ecs::component::Component;

use crate::Address;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To a fixed callee.
    Call,
    /// To a callee in a register or in memory.
    IndirectCall,
    /// To a fixed address.
    Jump,
    /// To a fixed address, or to the next instruction.
    Conditional,
    /// To an address in a register or in memory.
    IndirectJump,
    /// Back to the caller.
    Return,
    /// Nowhere: the instruction faults.
    Trap,
    /// Into the kernel, and usually on to the next instruction.
    SystemCall,
}

impl Flow {
    /// Whether this is a call, direct or not.
    #[inline]
    pub const fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }

    /// Whether the next instruction can follow this one.
    #[inline]
    pub const fn continues(self) -> bool {
        !matches!(
            self,
            Self::Jump | Self::IndirectJump | Self::Return | Self::Trap
        )
    }

    /// Whether a basic block ends here.
    #[inline]
    pub const fn ends_block(self) -> bool {
        !self.continues() || matches!(self, Self::Conditional)
    }
}

bitflags::bitflags! {
    /// Facts about one instruction, a bit each.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u8 {
        /// Reads data from memory, the stack included.
        const LOAD = 1;
        /// Writes data to memory, the stack included.
        const STORE = 1 << 1;
        /// x86: has a ModRM memory operand.
        const MEMORY_OPERAND = 1 << 2;
        /// x86: its first byte is a `lock` prefix or a lock-elision hint.
        const LOCK_PREFIX = 1 << 3;
        /// Does nothing.
        const NOP = 1 << 4;
        /// Names a fixed address that is no branch target: a slot, a constant or a label.
        const REFERENCE = 1 << 5;
        /// Bytes that are no instruction the decoder knows.
        const UNDECODED = 1 << 6;
    }
}

/// One machine instruction with its prefixes.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    address: Address,
    /// The distance from the instruction's end to its branch target or referenced address.
    displacement: i32,
    opcode: u16,
    /// The size is the high nibble and the flow the low one, which keeps each of millions of
    /// instructions at 16 bytes.
    size_and_flow: u8,
    traits: Traits,
}

impl Instruction {
    /// `operand_address` is the branch target, or the fixed address of an instruction with
    /// [`Traits::REFERENCE`].
    #[doc(hidden)]
    #[inline]
    pub fn new(
        address: Address,
        size: u8,
        flow: Flow,
        traits: Traits,
        opcode: u16,
        operand_address: Address,
    ) -> Self {
        // An x86 offset has 32 bits and counts from the instruction's end. Counted from the start,
        // some targets would not fit.
        let end = address + u64::from(size);
        Self {
            address,
            displacement: (operand_address - end) as i32,
            opcode,
            size_and_flow: size << 4 | flow as u8,
            traits,
        }
    }

    /// Where it starts.
    #[inline]
    pub const fn address(&self) -> Address {
        self.address
    }

    /// Its length in bytes.
    #[inline]
    pub const fn size(&self) -> u8 {
        self.size_and_flow >> 4
    }

    /// The address just past it.
    #[inline]
    pub fn end(&self) -> Address {
        self.address + u64::from(self.size())
    }

    /// Where control goes next.
    #[inline]
    pub const fn flow(&self) -> Flow {
        match self.size_and_flow & 0xf {
            0 => Flow::Next,
            1 => Flow::Call,
            2 => Flow::IndirectCall,
            3 => Flow::Jump,
            4 => Flow::Conditional,
            5 => Flow::IndirectJump,
            6 => Flow::Return,
            7 => Flow::Trap,
            _ => Flow::SystemCall,
        }
    }

    /// The target of a direct call, jump or conditional branch.
    #[inline]
    pub fn target(&self) -> Option<Address> {
        match self.flow() {
            Flow::Call | Flow::Jump | Flow::Conditional => Some(self.operand_address()),
            _ => None,
        }
    }

    /// Whether it reads data from memory, the stack included.
    #[inline]
    pub const fn is_load(&self) -> bool {
        self.traits.contains(Traits::LOAD)
    }

    /// Whether it writes data to memory, the stack included.
    #[inline]
    pub const fn is_store(&self) -> bool {
        self.traits.contains(Traits::STORE)
    }

    /// The fixed address of an instruction with [`Traits::REFERENCE`].
    #[doc(hidden)]
    #[inline]
    pub fn reference(&self) -> Option<Address> {
        self.has(Traits::REFERENCE).then(|| self.operand_address())
    }

    #[doc(hidden)]
    #[inline]
    pub const fn has(&self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }

    /// The decoder's number for the mnemonic on x86-64, and 0 on AArch64.
    #[doc(hidden)]
    #[inline]
    pub const fn opcode(&self) -> u16 {
        self.opcode
    }

    #[inline]
    fn operand_address(&self) -> Address {
        self.end() + i64::from(self.displacement) as u64
    }
}

/// How often an instruction ran.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executions(i64);

impl Executions {
    const UNKNOWN: i64 = -1;

    #[doc(hidden)]
    #[inline]
    pub fn new(count: Option<i64>) -> Self {
        Self(count.unwrap_or(Self::UNKNOWN))
    }

    /// The count, or `None` if the profile does not tell.
    #[inline]
    pub fn get(self) -> Option<i64> {
        (self.0 >= 0).then_some(self.0)
    }
}
