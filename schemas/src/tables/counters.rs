//! Counts of a whole binary.

use crate::{Address, Counter, table};

table! {
    /// A counter of the whole binary, in the true view.
    pub struct DynoStatRow as "dyno_stats" {
        /// The counter's name.
        counter: Counter,
        /// Its sum over the functions whose counts are known. Null without a profile, for
        /// mispredicts if it does not record them, and in place of 0 for samples of anything but
        /// instructions.
        value: Option<i64>,
        /// Whether it comes from samples, or from another build.
        estimated: bool,
        /// How many functions ran but are left out, because their counts are unknown or stale.
        unknown_functions: i64,
    }
}

table! {
    /// A mnemonic that ran.
    pub struct OpcodeRow<'a> as "opcodes" {
        /// As in `instructions`.
        mnemonic: &'a str,
        /// Executions of all instructions with it.
        executions: i64,
        /// The instruction with it that ran most.
        hottest_address: Address,
        /// How often that one ran.
        hottest_executions: i64,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
    }
}
