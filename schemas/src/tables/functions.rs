//! Functions, and the calls between them.

use std::borrow::Cow;

use crate::{Address, CounterColumns, Evidence, FunctionKind, FunctionState, table};

table! {
    /// A function, whether it ran or not. A cold part has a row of its own, with null counts.
    pub struct FunctionRow<'a> as "functions" {
        /// Its first byte.
        address: Address,
        /// Its length in bytes, without its cold parts. Padding that it was seen to run through counts.
        size: i64,
        /// Its symbol; `sub_<address>` if it has none.
        name: Cow<'a, str>,
        /// Its symbol, demangled.
        demangled: Cow<'a, str>,
        /// Its other symbols, separated by spaces.
        aliases: Option<String>,
        /// `function`, `cold_part`, `plt_stub` or `veneer`.
        kind: FunctionKind,
        /// For a cold part, the function that it belongs to.
        parent_address: Option<Address>,
        /// For a local symbol, the file that the symbol table lists it under.
        symbol_file: Option<Cow<'a, str>>,
        /// The source file of its first instruction.
        file: Option<&'a str>,
        /// The source line of its first instruction.
        line: Option<i64>,
        /// `ran`, `never_ran`, `not_seen` (no sample hit it), `unknown` or `stale`. A cold part
        /// has its own.
        state: FunctionState,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
        /// Entries by call, by tail call or from outside; a loop back to the first instruction is
        /// none. Null for samples of anything but instructions.
        hit_count: Option<i64>,
        /// Plain samples in it and its cold parts, as observed.
        samples: Option<i64>,
        /// The share, 0 to 1, of its records' weight that fits its code.
        profile_fit: Option<f64>,
        /// A column per counter, cold parts included.
        counters: Option<CounterColumns>,
        /// What its own instructions cost, cold parts included, in `profiles.cost_unit`.
        self_cost: Option<i64>,
        /// Its self cost plus that of its callees, in any binary. Recursion counts once.
        inclusive_cost: Option<i64>,
        /// `recorded` from stacks or callgrind's calls, or `estimated` from call counts. It holds
        /// for `calls.inclusive_cost` too.
        inclusive_evidence: Option<Evidence>,
        /// Names the same function in other builds, and no other in this binary. Null if it has no
        /// symbol, or if only their order tells it from a namesake.
        key: Option<String>,
    }
}

table! {
    /// A call site and one of its targets.
    pub struct CallRow<'a> as "calls" {
        /// The call or jump instruction.
        address: Address,
        /// The function that holds it.
        caller_address: Address,
        /// Where it goes, in the callee's binary; through the PLT, the stub. Null if unknown.
        callee_address: Option<Address>,
        /// The callee's binary. Null if the profile does not say.
        callee_binary_id: Option<&'a str>,
        /// The callee's symbol.
        callee_name: Option<Cow<'a, str>>,
        /// `direct`, `indirect`, `plt`, `tail`, `indirect_tail`, or `stub` for the jump of a PLT
        /// stub or veneer.
        kind: &'a str,
        /// How often this site went to this target.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: Evidence,
        /// The callee's symbol, demangled.
        callee_demangled: Option<&'a str>,
        /// What the callee and its callees cost when called from here, with recursion counted once.
        /// Null if the profile cannot tell, as for a tail call among sampled stacks.
        inclusive_cost: Option<i64>,
    }
}
