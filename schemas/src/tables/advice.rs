//! What to change.

use std::borrow::Cow;

use crate::{Address, Evidence, table};

table! {
    /// A thing to change in your own code, with its cause and a remedy.
    pub struct FindingRow<'a> as "findings" {
        /// Its place in the run by `saving`, from 1.
        rank: i64,
        /// Such as `allocation_in_loop`. `docs/advice.md` describes each.
        kind: &'a str,
        /// Your source file. Null only for a build without optimisation that has no lines either.
        file: Option<&'a str>,
        /// The line in it.
        line: Option<i64>,
        /// The source function that holds the line, demangled.
        function: Option<&'a str>,
        /// The function that holds its code; of several copies, the costliest.
        function_address: Option<Address>,
        /// The instruction, or the loop's header.
        address: Option<Address>,
        /// The cost at stake, in `profiles.cost_unit`.
        cost: i64,
        /// The share of the run's time that mending it is likely to save, 0 to 1. It is a rough model.
        saving: f64,
        /// `recorded` or `estimated`, for `cost`.
        evidence: Evidence,
        /// What was seen, in figures.
        detail: Cow<'a, str>,
        /// What to do.
        remedy: Cow<'a, str>,
    }
}
