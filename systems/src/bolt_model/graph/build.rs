//! Runs the steps that build the graphs of a function's parts.

use std::ops::Range;

use dynoscope_schemas::{BranchRecord, Function, FunctionKind};

use super::leaders::LeaderMarks;
use super::{BoltGraph, obstacles};
use crate::binary::Binary;
use crate::code::{Code, Structure};

impl<'a> BoltGraph<'a> {
    /// One graph for the function, and one for each of its cold parts.
    ///
    /// perf2bolt runs with `--strict`, which finds more jump tables in an x86-64 binary that has
    /// relocations. To model that, pass `strict`, which supplies their targets. `records` reveal
    /// entries that have no symbol.
    pub fn of_parts(
        binary: &'a Binary,
        function: &Function,
        code: &'a Code,
        strict: Option<&Structure>,
        records: &[&BranchRecord],
    ) -> Vec<Self> {
        let has_relocations = binary.keeps_relocations();
        let strict = if has_relocations && binary.is_x86() {
            strict
        } else {
            None
        };

        let mut graphs: Vec<Self> = binary
            .parts(function.id)
            .zip(code.parts())
            .map(|(part, range)| Self::without_blocks(binary, part, code, range))
            .collect();
        for graph in &mut graphs {
            graph.build(strict, records);
        }

        obstacles::check_parts(&mut graphs, has_relocations);
        graphs
    }

    fn without_blocks(
        binary: &'a Binary,
        part: &'a Function,
        function_code: &'a Code,
        range: Range<usize>,
    ) -> Self {
        Self {
            binary,
            part,
            code: &function_code[range.clone()],
            function_code,
            first_index: range.start,
            exits: Vec::new(),
            blocks: Vec::new(),
            block_of: Vec::with_capacity(range.len()),
            tables: Vec::new(),
            obstacle: None,
            has_graph: true,
        }
    }

    fn build(&mut self, strict: Option<&Structure>, records: &[&BranchRecord]) {
        if self.part.kind == FunctionKind::PltStub || self.code.is_empty() {
            self.obstacle = Some(obstacles::PLT_STUB);
            self.has_graph = false;
            return;
        }

        let mut marks = vec![LeaderMarks::empty(); self.code.len()];
        self.find_exits(&mut marks);
        self.mark_leaders(strict, records, &mut marks);
        self.cut_into_blocks(&marks);
        self.settle_indirect_jumps();
        self.connect_blocks();
    }
}
