//! An entry of a sample's branch stack.

use dynoscope_schemas::RuntimeAddress;

use super::wire::Cursor;

/// Bits of the flags of a `perf_branch_entry`.
mod branch_flag {
    pub const MISPREDICTED: u64 = 1;
    pub const PREDICTED: u64 = 1 << 1;
    pub const SPECULATION: u64 = 0b11 << 24;
    pub const WRONG_PATH: u64 = 1 << 24;
}

pub const BRANCH_ENTRY_SIZE: usize = 24;

/// One taken branch of a branch stack.
pub struct BranchEntry {
    pub from: RuntimeAddress,
    pub to: RuntimeAddress,
    flags: u64,
}

impl BranchEntry {
    #[inline]
    pub fn parse(bytes: &[u8; BRANCH_ENTRY_SIZE]) -> Self {
        let mut cursor = Cursor(bytes);
        let from = cursor.u64().unwrap_or(0);
        let to = cursor.u64().unwrap_or(0);
        let flags = cursor.u64().unwrap_or(0);
        Self {
            from: RuntimeAddress(from),
            to: RuntimeAddress(to),
            flags,
        }
    }

    #[inline]
    pub fn is_mispredicted(&self) -> bool {
        self.flags & branch_flag::MISPREDICTED != 0
    }

    /// Some CPUs do not say how a branch was predicted.
    #[inline]
    pub fn has_prediction(&self) -> bool {
        self.flags & (branch_flag::MISPREDICTED | branch_flag::PREDICTED) != 0
    }

    /// AMD's CPUs also log branches that they took only speculatively.
    #[inline]
    pub fn is_on_wrong_path(&self) -> bool {
        self.flags & branch_flag::SPECULATION == branch_flag::WRONG_PATH
    }

    /// Whether the entry holds no branch.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.from.0 == 0 && self.to.0 == 0
    }
}
