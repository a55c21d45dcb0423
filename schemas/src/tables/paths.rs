//! Call paths and threads.

use crate::{Address, Evidence, GraphOrigin, table};

table! {
    /// A node of the call tree: a call, or code that cost something or waited itself, on one path.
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
        /// The nanoseconds for which threads were off the CPU here. Null if waits were not recorded.
        self_wait: Option<i64>,
        /// Its self wait plus its children's inclusive waits.
        inclusive_wait: Option<i64>,
    }
}

table! {
    /// A plain sample or a wait, in time. Its `binary_id` is that of the costliest binary or, without
    /// a stack, that of the sampled code.
    pub struct SampleRow as "samples" {
        /// Nanoseconds from the start of the recording; a wait starts then. Null for a cost that is
        /// known only for the run as a whole.
        time: Option<i64>,
        /// As in `threads`; null likewise.
        pid: Option<i64>,
        /// As in `threads`; null likewise.
        tid: Option<i64>,
        /// The node of `stacks`. Null if no stack was recorded.
        stack_id: Option<i64>,
        /// The sampled instruction, if it has no stack and its binary was analysed.
        address: Option<Address>,
        /// 0 for a wait. Past 3 million rows, those of one thread and place in a slice of time
        /// become one.
        samples: i64,
        /// In `profiles.cost_unit`; 0 for a wait.
        cost: i64,
        /// Nanoseconds off the CPU; 0 for a sample. Null if waits were not recorded.
        wait: Option<i64>,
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
    /// A thread that was sampled. Its `binary_id` is that of the costliest binary. A cost that is
    /// known only for the run as a whole is in the row `[no thread]`, whose ids are 0.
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
        /// Its nanoseconds off the CPU, idle ones too. Null if waits were not recorded.
        wait: Option<i64>,
    }
}
