//! What call paths come from.

labels! {
    /// What call paths come from.
    pub enum GraphOrigin {
        /// Plain samples, each with its stack.
        Stacks = "stacks",
        /// Costs are counted from branch stacks, and shared out as the call stacks beside them are.
        StacksOfBranches = "stacks_of_branches",
        /// callgrind's calls, each with its inclusive cost.
        Callgrind = "callgrind",
        /// The counts of calls.
        Counts = "counts",
        /// Plain samples without stacks, from which the counts of some calls are inferred.
        SamplesAlone = "samples_alone",
        /// Every call and return, as `record --exact` followed them.
        Exact = "exact",
    }
}

impl GraphOrigin {
    /// Whether whole call stacks were seen.
    pub fn has_stacks(self) -> bool {
        matches!(self, Self::Stacks | Self::StacksOfBranches | Self::Exact)
    }
}
