//! Indirect call promotion.

use std::borrow::Cow;

use crate::{Address, Counter, table};

table! {
    /// An indirect call, indirect tail call or jump table that ran, and the verdict on promoting
    /// it.
    pub struct IcpSiteRow<'a> as "icp_sites" {
        /// The call or jump instruction.
        address: Address,
        /// Its function.
        function_address: Address,
        /// `call`, `tail_call` or `jump_table`.
        kind: &'a str,
        /// Transfers to all targets, those outside the binary included.
        executions: i64,
        /// Mispredictions among them.
        mispredicts: i64,
        /// Distinct targets.
        targets: i64,
        /// Whether any target is promoted.
        promoted: bool,
        /// How many are.
        promoted_targets: i64,
        /// Transfers that promotion makes direct.
        promoted_executions: i64,
        /// Their share of `executions`, 0 to 1.
        promoted_share: f64,
        /// `promoted`, or the rule that rejected the site.
        reason: &'a str,
        /// The rule with its numbers.
        explanation: String,
        /// Whether guards test vtables, so that the method need not be loaded.
        load_eliminated: bool,
        /// Why llvm-bolt cannot promote this site; null if it can.
        bolt_obstacle: Option<&'a str>,
        /// Its source file; for an inlined wrapper, the caller's.
        file: Option<&'a str>,
        /// The line in it.
        line: Option<i64>,
    }
}

table! {
    /// One target of an indirect site.
    pub struct IcpTargetRow<'a> as "icp_targets" {
        /// The site.
        address: Address,
        /// Its place in the order of guards, from 1; targets outside the binary come last.
        rank: i64,
        /// The callee or block; null outside the binary.
        target_address: Option<Address>,
        /// The symbol of the function there.
        target_name: Option<Cow<'a, str>>,
        /// Transfers to it.
        executions: i64,
        /// Mispredictions among them.
        mispredicts: i64,
        /// `executions` as a share of the site's, 0 to 1.
        share: f64,
        /// `mispredicts` as a share of the site's executions, 0 to 1.
        mispredict_share: f64,
        /// Whether it gets a guard.
        promoted: bool,
        /// `promoted`, or the rule that left it out.
        reason: &'a str,
        /// The source file of the callee, or of the case.
        file: Option<&'a str>,
        /// The line at which the callee begins, or the first line of the case.
        line: Option<i64>,
        /// The values of the `switch` that lead to it, such as `3, 7`. Null for a callee, and where
        /// the code does not tell, as with a computed goto.
        case_values: Option<String>,
    }
}

table! {
    /// A counter of the whole binary, before and after promotion.
    pub struct IcpDynoStatRow as "icp_dyno_stats" {
        /// The counter's name.
        counter: Counter,
        /// As in `dyno_stats`.
        before: i64,
        /// With every promoted site rewritten.
        value: i64,
        /// `value` less `before`.
        change: i64,
    }
}
