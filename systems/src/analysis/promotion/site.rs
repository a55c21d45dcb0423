//! An indirect site and its targets, as the profile shows them.

use dynoscope_schemas::{Address, FunctionId, Instruction, InstructionMix};

use super::inspect::{IndexAccesses, VirtualCall};

/// An indirect call, indirect tail call or jump table that ran.
#[derive(Debug)]
#[non_exhaustive]
pub struct Site {
    /// The call or jump instruction.
    pub address: Address,
    /// The function that holds it; for a site in a cold part, the parent.
    pub function: FunctionId,
    /// What the instruction does.
    pub kind: SiteKind,
    /// How often the instruction ran. For a sampled profile this can differ from [`Self::total`].
    pub executions: i64,
    /// Where it went. [`Decision::targets`](super::Decision::targets) has them by rank.
    pub targets: Vec<Target>,
    /// What the instruction counts as.
    pub(crate) mix: InstructionMix,
    /// Guards compare a jump table's index, and not the target's address.
    pub(crate) compares_index: bool,
    /// A target reads the flags, which a guard would overwrite.
    pub(crate) are_flags_live: bool,
    /// The jump's table was not recovered.
    pub(crate) is_unresolved: bool,
    /// The site is a retpoline thunk that several calls and jumps went through.
    pub(crate) is_shared_thunk: bool,
    /// The entries of the jump table that memory records saw being read.
    pub(crate) hot_indices: Vec<IndexAccesses>,
    /// Present if the site calls through a vtable, in a function with memory records.
    pub(crate) method: Option<VirtualCall>,
}

impl Site {
    /// A site with no targets yet.
    pub(crate) fn new(
        instruction: &Instruction,
        function: FunctionId,
        kind: SiteKind,
        executions: i64,
        mix: InstructionMix,
    ) -> Self {
        Self {
            address: instruction.address(),
            function,
            kind,
            executions,
            targets: Vec::new(),
            mix,
            compares_index: false,
            are_flags_live: false,
            is_unresolved: false,
            is_shared_thunk: false,
            hot_indices: Vec::new(),
            method: None,
        }
    }

    /// Transfers to all targets, those outside the binary included.
    pub fn total(&self) -> i64 {
        total_count(&self.targets)
    }

    /// Mispredictions among those transfers.
    pub fn mispredicts(&self) -> i64 {
        total_mispredicts(&self.targets)
    }
}

/// What the instruction of a [`Site`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SiteKind {
    /// A call through a register or memory.
    Call,
    /// An indirect jump to other functions.
    TailCall,
    /// An indirect jump within its function: a switch or a computed goto.
    JumpTable,
}

impl SiteKind {
    /// The text that stands for it in the `icp_sites` table.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::TailCall => "tail_call",
            Self::JumpTable => "jump_table",
        }
    }
}

/// A callee or block that a [`Site`] went to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// Its address, or `None` where no guard can point: outside the binary or, for a jump table,
    /// outside the function.
    pub address: Option<Address>,
    /// Transfers from the site to it.
    pub count: i64,
    /// Mispredictions among them.
    pub mispredicts: i64,
    /// The jump table's indices that lead to it, each of which needs a guard. Empty if one guard
    /// compares its address.
    pub indices: Vec<u32>,
    /// The values of the `switch` that lead to it, in rising order. Empty for a callee, and where
    /// the code does not tell, as with a computed goto.
    pub case_values: Vec<i64>,
}

impl Target {
    /// A target that one guard reaches, and whose cases are not known.
    pub(crate) fn new(address: Option<Address>, count: i64, mispredicts: i64) -> Self {
        Self {
            address,
            count,
            mispredicts,
            indices: Vec::new(),
            case_values: Vec::new(),
        }
    }

    /// How many guards it takes to promote it.
    pub(super) fn guards(&self) -> usize {
        self.indices.len().max(1)
    }
}

pub(super) fn total_count(targets: &[Target]) -> i64 {
    let counts = targets.iter().map(|target| target.count);
    counts.fold(0, i64::saturating_add)
}

pub(super) fn total_mispredicts(targets: &[Target]) -> i64 {
    let mispredicts = targets.iter().map(|target| target.mispredicts);
    mispredicts.fold(0, i64::saturating_add)
}
