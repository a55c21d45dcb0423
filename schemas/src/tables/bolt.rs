//! What llvm-bolt would make of our plans.

use crate::{Address, table};

table! {
    /// A function with a profile that llvm-bolt leaves as it is. Written only if `--tables` asks.
    pub struct SkippedRow<'a> as "bolt_skipped" {
        /// Its first byte.
        address: Address,
        /// Why.
        reason: &'a str,
    }
}

table! {
    /// How to have llvm-bolt promote a binary's sites. Written only if `--tables` asks.
    pub struct OptionsRow as "bolt_icp" {
        /// Its arguments, a line each. Null if it can promote none of the plan's sites.
        arguments: Option<String>,
        /// How many indirect calls and tail calls that saves, by BOLT's count.
        fewer_indirect_calls: i64,
        /// Why the promotions would not pay.
        caveat: Option<String>,
    }
}

table! {
    /// A site at which llvm-bolt, with the arguments of `bolt_icp`, promotes other targets than
    /// `icp_targets`, for a reason that is no `bolt_obstacle`. Written only if `--tables` asks.
    pub struct DepartureRow<'a> as "bolt_icp_departures" {
        /// The call or jump instruction.
        address: Address,
        /// Whether llvm-bolt promotes it.
        promoted: bool,
        /// The transfers that llvm-bolt makes direct there.
        promoted_executions: Option<i64>,
        /// Why it departs.
        reason: Option<&'a str>,
    }
}
