//! Components of a branch record entity: one summed record of the input profiles.

use bevy_ecs::component::Component;

use crate::Address;

labels! {
    /// What a record says.
    #[non_exhaustive]
    pub enum RecordKind {
        /// Control went from one address to the other.
        Branch = "branch",
        /// Every instruction from the first address to the second, inclusive, ran in a row.
        Run = "run",
        /// The instruction at the first address ran.
        Instruction = "instruction",
        /// A sample hit the first address.
        Sample = "sample",
        /// The instruction at the first address accessed data at the second.
        Memory = "memory",
    }
}

labels! {
    /// What a profile's counts mean.
    ///
    /// Only an exact profile can show that code never ran. Counts from samples are estimates, and
    /// plain samples show no branches.
    pub enum ProfileKind {
        /// Every execution was counted.
        Exact = "exact",
        /// Samples of the most recent taken branches.
        BranchSamples = "branch_samples",
        /// Samples of one address each.
        PlainSamples = "plain_samples",
    }
}

labels! {
    /// Which records came together in a profile, and so how counts follow from them.
    pub enum Basis {
        /// Branches alone, perhaps with fall-throughs; the rest follows by flow.
        Flow = "flow",
        /// Branches and runs, exact or sampled.
        Runs = "runs",
        /// Branches and runs from sampled branch stacks.
        Stacks = "stacks",
        /// Branches, and a count for each instruction.
        Instructions = "instructions",
        /// Address samples.
        Samples = "samples",
    }
}

labels! {
    /// What became of a record. Every [`BranchRecord`] entity has one.
    ///
    /// A record that does not fit the binary keeps its entity, and its status tells why. Statuses
    /// are final once the `Attach` stage has run.
    #[derive(Component)]
    pub enum RecordStatus {
        /// It fits the binary's code and was counted.
        Attached = "attached",
        /// It lies in a binary that was not analysed.
        OtherBinary = "other_binary",
        /// It enters or leaves the kernel.
        Kernel = "kernel",
        /// It names a function that the binary does not have, or an offset past one's end.
        UnknownFunction = "unknown_function",
        /// Its address lies in no function of the binary.
        OutsideCode = "outside_code",
        /// Its address is not the start of an instruction.
        NotAnInstruction = "not_an_instruction",
        /// The instruction at its source cannot go to its target.
        ImpossibleBranch = "impossible_branch",
        /// It runs backwards, or past a jump or a return.
        ImpossibleRun = "impossible_run",
    }
}

/// One end of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Endpoint {
    /// In the binary under analysis.
    Here(Address),
    /// Somewhere else; the profile does not say where.
    Outside,
    /// In another mapped object.
    #[non_exhaustive]
    Other {
        /// The object's position among the profile's spaces.
        #[doc(hidden)]
        space: u32,
        /// The place in that space.
        #[doc(hidden)]
        offset: u64,
    },
    /// At a name that the binary does not have.
    #[non_exhaustive]
    Unresolved {
        /// The name's position among the profile's spaces.
        #[doc(hidden)]
        space: u32,
    },
}

impl Endpoint {
    /// The address, if it lies in the binary under analysis.
    #[inline]
    pub const fn here(self) -> Option<Address> {
        match self {
            Self::Here(address) => Some(address),
            _ => None,
        }
    }

    #[doc(hidden)]
    pub const fn other(space: u32, offset: u64) -> Self {
        Self::Other { space, offset }
    }

    #[doc(hidden)]
    pub const fn unresolved(space: u32) -> Self {
        Self::Unresolved { space }
    }
}

/// How control reached the start of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunEntry {
    /// From the same function, or the profile does not say.
    Inside,
    /// From another function.
    Outside,
    /// By a return from another function.
    Return,
}

/// A record of the input profiles, summed with its equals. Despite the name, it can be of any
/// [`RecordKind`].
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchRecord {
    /// What it says.
    pub kind: RecordKind,
    /// Its source, or its only address.
    pub from: Endpoint,
    /// Its target; the same as `from` for kinds with one address.
    pub to: Endpoint,
    /// How often it was seen.
    pub count: i64,
    /// How often it was mispredicted.
    pub mispredicts: i64,
    /// For plain samples, the sum of their periods, or their number if the profile has no period.
    /// For an instruction that callgrind counted, its further passes under `rep`.
    pub cost: i64,
    /// Which other records came with it.
    #[doc(hidden)]
    pub basis: Basis,
    /// For a run, how control reached its start.
    #[doc(hidden)]
    pub entry: RunEntry,
}

impl BranchRecord {
    #[doc(hidden)]
    pub const fn new(
        kind: RecordKind,
        basis: Basis,
        from: Endpoint,
        to: Endpoint,
        count: i64,
    ) -> Self {
        Self {
            kind,
            from,
            to,
            count,
            mispredicts: 0,
            cost: 0,
            basis,
            entry: RunEntry::Inside,
        }
    }
}
