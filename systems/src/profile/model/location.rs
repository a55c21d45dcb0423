//! A code or data address, in the terms that the profile gave it.

/// An offset in one of the profile's spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// An index into [`Spaces`](super::Spaces).
    pub space: u32,
    pub offset: u64,
}

impl Location {
    /// The ids that every [`Spaces`](super::Spaces) gives to its first two spaces.
    const OUTSIDE_SPACE: u32 = 0;
    const LINK_SPACE: u32 = 1;

    /// Any address that is not in the binary.
    pub const OUTSIDE: Self = Self {
        space: Self::OUTSIDE_SPACE,
        offset: 0,
    };

    /// A link-time address of whichever binary is analysed.
    pub const fn link(address: u64) -> Self {
        Self {
            space: Self::LINK_SPACE,
            offset: address,
        }
    }
}

/// A position in one of BOLT's numbered blocks. It is packed into the offset of a [`Location`].
#[derive(Clone, Copy)]
pub struct BlockOffset {
    pub block: u32,
    /// Bytes from the block's start, or `None` for its last instruction.
    pub offset: Option<u32>,
}

impl BlockOffset {
    const LAST_INSTRUCTION: u32 = u32::MAX;

    pub fn pack(self) -> u64 {
        let offset = self.offset.unwrap_or(Self::LAST_INSTRUCTION);
        u64::from(self.block) << 32 | u64::from(offset)
    }

    pub fn unpack(packed: u64) -> Self {
        let offset = match packed as u32 {
            Self::LAST_INSTRUCTION => None,
            offset => Some(offset),
        };
        Self {
            block: (packed >> 32) as u32,
            offset,
        }
    }
}

/// Where one of BOLT's blocks lies in its function. It is packed into the offset of a [`Location`].
#[derive(Clone, Copy)]
pub struct BlockExtent {
    pub start: u32,
    /// The start of a later block. This one ends there at the latest.
    pub limit: u32,
}

impl BlockExtent {
    pub fn pack(self) -> u64 {
        u64::from(self.start) << 32 | u64::from(self.limit)
    }

    pub fn unpack(packed: u64) -> Self {
        Self {
            start: (packed >> 32) as u32,
            limit: packed as u32,
        }
    }
}
