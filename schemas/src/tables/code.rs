//! Tables about the binary's code and how often it ran.

use std::borrow::Cow;

use crate::{Address, Counters, table};

table! {
    /// A function, whether it ran or not. A cold part has a row of its own, with null counts.
    pub struct FunctionRow<'a> as "functions" {
        /// Its first byte.
        address: Address,
        /// Its length in bytes, without its cold parts.
        size: i64,
        /// Its symbol; `sub_<address>` if it has none.
        name: Cow<'a, str>,
        /// Its symbol, demangled.
        demangled: Cow<'a, str>,
        /// Its other symbols, separated by spaces.
        aliases: Option<String>,
        /// `function`, `cold_part`, `plt_stub` or `veneer`.
        kind: &'static str,
        /// For a cold part, the function that it belongs to.
        parent_address: Option<Address>,
        /// For a local symbol, the file that the symbol table lists it under.
        symbol_file: Option<Cow<'a, str>>,
        /// The source file of its first instruction.
        file: Option<&'a str>,
        /// The source line of its first instruction.
        line: Option<i64>,
        /// `ran`, `never_ran`, `not_seen` (no sample hit it), `unknown` or `stale`.
        state: &'static str,
        /// Whether its counts come from samples.
        estimated: bool,
        /// Entries by call, by tail call or from outside; a loop back to the first instruction is none.
        hit_count: Option<i64>,
        /// Plain samples in it and its cold parts, as observed.
        samples: Option<i64>,
        /// The share, 0 to 1, of its records' weight that fits its code.
        profile_fit: Option<f64>,
        /// A column per counter, cold parts included.
        counters: Option<&'a Counters>,
    }
}

table! {
    /// A basic block of a decoded function. Boundaries can depend on the profile, so join runs on `instructions`.
    pub struct BlockRow as "blocks" {
        /// Its first byte.
        address: Address,
        /// Its function; for a block of a cold part, the parent.
        function_address: Address,
        /// Its length in bytes.
        size: i64,
        /// How many instructions it holds.
        instruction_count: i64,
        /// Executions of its first instruction.
        executions: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
        /// Its last instruction, which is the `from_address` of its edges.
        last_address: Address,
        /// How it ends, such as `forward_branch`, `jump_table` or `unresolved_jump`.
        terminator: &'static str,
        /// Mispredictions of its branches and calls.
        mispredicts: Option<i64>,
        /// How many loops hold it.
        loop_depth: i64,
    }
}

table! {
    /// An edge of a function's control-flow graph.
    pub struct EdgeRow as "edges" {
        /// The last instruction of the source block.
        from_address: Address,
        /// The target block.
        to_address: Address,
        /// The function of both blocks.
        function_address: Address,
        /// `taken`, `fall_through`, `jump`, `jump_table`, `observed` or `exception`.
        kind: &'static str,
        /// How often control passed.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
    }
}

table! {
    /// An instruction of a decoded function.
    pub struct InstructionRow as "instructions" {
        /// Its first byte.
        address: Address,
        /// Its block.
        block_address: Address,
        /// Its function; in a cold part, the parent.
        function_address: Address,
        /// Its length in bytes.
        size: i64,
        /// Its mnemonic in lower case, without prefixes; Intel's spelling on x86-64.
        mnemonic: &'static str,
        /// How often it ran.
        executions: Option<i64>,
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
        /// `direct`, `indirect`, `plt`, `tail`, `indirect_tail`, or `stub` for the jump of a PLT stub or veneer.
        kind: &'static str,
        /// How often this site went to this target.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
    }
}

table! {
    /// A counter of the whole binary, in the true view.
    pub struct DynoStatRow as "dyno_stats" {
        /// The counter's name.
        counter: &'static str,
        /// Its sum over the functions whose counts are known. Null without a profile.
        value: Option<i64>,
        /// Whether it comes from samples.
        estimated: bool,
        /// How many functions ran but are left out, because their counts are unknown or stale.
        unknown_functions: i64,
    }
}

table! {
    /// A natural loop.
    pub struct LoopRow<'a> as "loops" {
        /// Its header block.
        address: Address,
        /// Its function.
        function_address: Address,
        /// The header of the loop around it.
        parent_address: Option<Address>,
        /// 1 for an outermost loop.
        depth: i64,
        /// How often it was entered from outside.
        entries: Option<i64>,
        /// Executions of its header.
        iterations: Option<i64>,
        /// Iterations per entry.
        mean_trip_count: Option<f64>,
        /// Instructions executed in it, inner loops included and callees not.
        instructions: Option<i64>,
        /// The source file of a loop that ran.
        file: Option<&'a str>,
        /// The source line of a loop that ran.
        line: Option<i64>,
    }
}

table! {
    /// A mnemonic that ran.
    pub struct OpcodeRow as "opcodes" {
        /// As in `instructions`.
        mnemonic: &'static str,
        /// Executions of all instructions with it.
        executions: i64,
        /// The instruction with it that ran most.
        hottest_address: Address,
        /// How often that one ran.
        hottest_executions: i64,
    }
}

table! {
    /// A range of a decoded function and its source line. Empty without debug information.
    pub struct LineRow<'a> as "lines" {
        /// The range's first byte.
        address: Address,
        /// Its length in bytes.
        size: i64,
        /// Its function.
        function_address: Address,
        /// The innermost source file.
        file: &'a str,
        /// The line in it; null for code that the compiler ties to no line.
        line: Option<i64>,
        /// How many inlined calls lead here.
        inline_depth: i64,
        /// `function at file:line` for each frame, innermost first, a line each. Null if nothing is inlined.
        inline_chain: Option<String>,
    }
}

table! {
    /// An instruction of one of the hottest functions, as text, so that a report needs no binary.
    pub struct DisassemblyRow as "disassembly" {
        /// Its first byte.
        address: Address,
        /// Its function.
        function_address: Address,
        /// Its mnemonic and operands.
        text: String,
        /// As in `instructions`.
        executions: Option<i64>,
    }
}
