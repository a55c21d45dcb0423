//! Source lines, and what they cost.

use crate::{Address, Evidence, table};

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
        /// `function at file:line` for each frame, innermost first, a line each. Null if nothing is
        /// inlined.
        inline_chain: Option<String>,
    }
}

table! {
    /// One frame of the inline chain of a range in `lines`.
    pub struct FrameRow<'a> as "frames" {
        /// The range's first byte.
        address: Address,
        /// 0 for the function itself, and one more for each inlined call.
        depth: i64,
        /// The source function, demangled.
        function: Option<&'a str>,
        /// Its source file.
        file: &'a str,
        /// The line of the inlined call or, in the deepest frame, of the range.
        line: Option<i64>,
    }
}

table! {
    /// A source file that `lines` or `functions` names.
    pub struct CompiledFileRow<'a> as "compiled_files" {
        /// Its path without `..` and, if it is on this machine, without links. A byte that is not
        /// UTF-8 is written as `\xE9`.
        file: &'a str,
        /// The checksum of the text that was compiled. Null if the compiler kept none.
        md5: Option<String>,
    }
}

table! {
    /// A source line that cost something, in `profiles.cost_unit`, or waited.
    pub struct SourceLineRow<'a> as "source_lines" {
        /// Its file, as in `compiled_files`.
        file: &'a str,
        /// Null for code that the compiler ties to no line, which has a row for each function.
        line: Option<i64>,
        /// A function that it is part of, demangled.
        function: Option<&'a str>,
        /// Whether it is your own source, and not a library's.
        is_own: bool,
        /// The cost of its own instructions.
        self_cost: i64,
        /// All that was spent while it was the innermost own line on the stack; 0 unless it is own.
        own_cost: i64,
        /// All that was spent while it was anywhere on the stack.
        inclusive_cost: i64,
        /// The library function, called or inlined, that takes the most of its own cost.
        spent_in: Option<&'a str>,
        /// How much that takes.
        spent_in_cost: Option<i64>,
        /// `recorded` or `estimated`, for the own and inclusive costs.
        evidence: Evidence,
        /// The nanoseconds for which threads were off the CPU while it was the innermost own line on
        /// their stacks, without idle threads. Null if waits were not recorded.
        own_wait: Option<i64>,
    }
}

table! {
    /// A library function that a line of your own calls or inlines. A line's costliest is first.
    pub struct SourceCalleeRow<'a> as "source_callees" {
        /// As in `source_lines`.
        file: &'a str,
        /// As in `source_lines`.
        line: Option<i64>,
        /// The library function, demangled.
        callee: &'a str,
        /// Its part of the line's own cost.
        cost: i64,
        /// Its part of the line's own wait.
        wait: Option<i64>,
        /// As in `source_lines`. It tells apart the rows that have no line.
        function: Option<&'a str>,
    }
}

table! {
    /// A file of your own source that cost something. Empty with `--no-source`.
    pub struct SourceFileRow<'a> as "source_files" {
        /// As in `compiled_files`.
        file: &'a str,
        /// All of its text. Empty if its checksum shows that another text was compiled.
        text: &'a str,
        /// Whether its checksum is not the compiler's or, if that kept none, it is newer than its binary.
        is_changed: bool,
    }
}
