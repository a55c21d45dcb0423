//! Call paths and threads.

use crate::{Address, Evidence, GraphOrigin, table};

table! {
    /// A node of the call tree: a call, or code that cost something itself, on one path.
    pub struct StackRow<'a> as "stacks" {
        /// Its number in the run, across binaries. A parent's is lower.
        stack_id: i64,
        /// The call that led here; null for a root.
        parent_id: Option<i64>,
        /// The call or the sampled instruction. For counted code, the start of its range in
        /// `lines`, or else of its function.
        address: Option<Address>,
        /// Its function.
        function_address: Option<Address>,
        /// The name of code that has no row in `functions`, such as `[kernel]` or
        /// `[incomplete stack]`.
        label: Option<&'a str>,
        /// What was spent here, in `profiles.cost_unit`.
        self_cost: i64,
        /// Its self cost plus its children's inclusive costs.
        inclusive_cost: i64,
        /// `recorded` if the path was sampled or followed, and otherwise `estimated`. So is a line's
        /// part of a followed function that has several paths.
        evidence: Evidence,
        /// Its function, demangled, or its label. A shared name has its binary or its address in
        /// brackets.
        function: &'a str,
        /// The functions that are inlined at its address, the outermost first, a line each.
        inlined: Option<&'a str>,
        /// What the paths come from: `exact`, `stacks`, `stacks_of_branches`, `callgrind`, `counts` or
        /// `samples_alone`.
        origin: GraphOrigin,
        /// The innermost line of your own source on its path, which has its self cost as own cost.
        /// Null if there is none.
        own_file: Option<&'a str>,
        /// As in `source_lines`.
        own_line: Option<i64>,
        /// The source function that holds that line, demangled.
        own_function: Option<&'a str>,
    }
}

table! {
    /// One thread's part of a node's self cost, for plain samples with stacks. Its `binary_id` is
    /// that of the costliest binary.
    pub struct ThreadStackRow as "thread_stacks" {
        /// The node of `stacks`.
        stack_id: i64,
        /// As in `threads`.
        pid: i64,
        /// As in `threads`.
        tid: i64,
        /// What the thread spent there, in `profiles.cost_unit`.
        self_cost: i64,
    }
}

table! {
    /// A thread of a perf recording. Its `binary_id` is that of the costliest binary.
    pub struct ThreadRow<'a> as "threads" {
        /// Its process.
        pid: i64,
        /// Its own id.
        tid: i64,
        /// The last name that it had.
        name: Option<&'a str>,
        /// Its samples, as observed.
        samples: i64,
        /// Their cost, in `profiles.cost_unit`. Null for branch stacks.
        self_cost: Option<i64>,
    }
}
