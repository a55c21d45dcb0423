//! The working state of counting: what is known of each instruction.

/// The counts of one instruction. `observe` fills in what the records state, and `propagate` works
/// out `executions` and `onward`.
#[derive(Clone, Copy, Default)]
pub struct InstructionCounts {
    /// Taken branches to it, except returns from a call just before it.
    pub branches_in: i64,
    /// Taken branches from it, calls and returns included.
    pub branches_out: i64,
    /// For a call, the recorded returns from it.
    pub returns: i64,
    /// The runs that start at it.
    pub run_starts: i64,
    /// Recorded fall-throughs from it, or in a basis with runs, the runs that end at it. Sharing a
    /// field keeps the struct at 64 bytes.
    pub fall_throughs_or_run_ends: i64,
    /// For a call, whether a record shows it going to this binary's own code. `.fdata` leaves out
    /// the returns from there.
    pub calls_inside_binary: bool,
    /// Whether it starts the handler of a `try`, where raises arrive with no record.
    pub is_handler: bool,

    pub executions: i64,
    /// How often the next instruction followed; for a call, how often it returned.
    pub onward: i64,
    /// Whether `executions` follows from the records at or after this instruction.
    pub knows_executions: bool,
    /// Whether `onward` follows from records. A call without this is assumed to have returned.
    pub knows_onward: bool,
}

impl InstructionCounts {
    /// Adds the counts of another basis. The fields that only one basis gives meaning to are kept.
    pub fn add(&mut self, other: &Self) {
        increase(&mut self.branches_in, other.branches_in);
        increase(&mut self.branches_out, other.branches_out);
        increase(&mut self.executions, other.executions);
        increase(&mut self.onward, other.onward);
    }

    /// For a direct jump or a conditional branch.
    #[inline]
    pub fn times_taken(&self) -> i64 {
        (self.executions - self.onward).max(0)
    }

    /// For a call, how often it did not return, if records tell.
    pub fn known_loss(&self) -> Option<i64> {
        self.knows_onward
            .then(|| (self.executions - self.onward).max(0))
    }

    /// Whether it did not run, and no flow touches it.
    #[inline]
    pub fn is_idle(&self) -> bool {
        (self.executions | self.onward | self.branches_in | self.branches_out) == 0
    }

    /// Whether a record shows control leaving it, by a branch or by falling through.
    pub fn has_record(&self) -> bool {
        self.branches_out > 0 || self.has_fall_through_record()
    }

    pub fn has_fall_through_record(&self) -> bool {
        self.fall_throughs_or_run_ends > 0
    }
}

/// Adds to a count, which stops at `i64::MAX`.
#[inline]
pub fn increase(sum: &mut i64, more: i64) {
    *sum = sum.saturating_add(more);
}
