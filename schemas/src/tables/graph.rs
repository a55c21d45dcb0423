//! Control-flow graphs, their loops and their code.

use crate::{Address, EdgeKind, Evidence, Terminator, table};

table! {
    /// A basic block of a decoded function. Boundaries can depend on the profile, so join runs on
    /// `instructions`.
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
        evidence: Evidence,
        /// Its last instruction, which is the `from_address` of its edges.
        last_address: Address,
        /// How it ends, such as `forward_branch`, `jump_table` or `unresolved_jump`.
        terminator: Terminator,
        /// Mispredictions of its branches and calls.
        mispredicts: Option<i64>,
        /// How many loops hold it.
        loop_depth: i64,
        /// How often its conditional branch was taken, or its indirect jump left the function.
        /// Null for samples of anything but instructions.
        taken: Option<i64>,
        /// What its instructions cost, in `profiles.cost_unit`. Each pass of a `rep` counts.
        self_cost: Option<i64>,
        /// The header of the innermost loop that holds it.
        loop_address: Option<Address>,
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
        kind: EdgeKind,
        /// How often control passed.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: Evidence,
    }
}

table! {
    /// An instruction of a decoded function.
    pub struct InstructionRow<'a> as "instructions" {
        /// Its first byte.
        address: Address,
        /// Its block.
        block_address: Address,
        /// Its function; in a cold part, the parent.
        function_address: Address,
        /// Its length in bytes.
        size: i64,
        /// Its mnemonic in lower case, without prefixes; Intel's spelling on x86-64.
        mnemonic: &'a str,
        /// How often it ran, with the `evidence` of its block.
        executions: Option<i64>,
        /// Whether it reads memory, the stack included.
        is_load: bool,
        /// Whether it writes memory, the stack included.
        is_store: bool,
        /// Whether it does so through the stack pointer, or the function's frame pointer.
        is_stack: bool,
        /// Whether it changes memory atomically. On AArch64 an exclusive store counts too.
        is_locked: bool,
        /// The width of the registers whose lanes it works on; 0 if it is scalar, and 128 for SVE.
        vector_bits: i64,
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
        /// How often it was entered from outside. Null for samples of anything but instructions,
        /// and if it turned with no entry to show for it.
        entries: Option<i64>,
        /// Executions of its header.
        iterations: Option<i64>,
        /// Iterations per entry.
        mean_trip_count: Option<f64>,
        /// Instructions executed in it, inner loops included and callees not.
        instructions: Option<i64>,
        /// The source file of its statement.
        file: Option<&'a str>,
        /// The line of its own statement, such as the `for`. For a library's loop that was inlined, that
        /// of the call.
        line: Option<i64>,
        /// What its blocks cost, those of inner loops included.
        self_cost: Option<i64>,
        /// Its self cost plus that of its calls. Null if the profile cannot tell one of them.
        inclusive_cost: Option<i64>,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
    }
}

table! {
    /// An instruction of one of the hottest functions, as text.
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

table! {
    /// An instruction that ran, as text. Written only if `--tables` asks.
    pub struct ExecutedInstructionRow as "executed_instructions" {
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

table! {
    /// A function that ran or was on a stack, or a cold part of one, so that a folder needs no binary.
    pub struct CodeRow<'a> as "code" {
        /// Its first byte.
        address: Address,
        /// Its function; for a cold part, the parent.
        function_address: Address,
        /// Its machine code, as linked.
        bytes: &'a [u8],
    }
}
