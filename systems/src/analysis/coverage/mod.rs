//! Coverage: how often each source line, each branch and each function ran, by source file.
//!
//! Within one function, a line counts as its most executed instruction. A line that was inlined
//! into several functions counts as their sum. A function counts its calls, and the first line of
//! each place where it was inlined.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Block, BlockCounts, BlockShape, Blocks, Executions, Function, FunctionState, Hits,
    Instruction, Terminator,
};
use regex::Regex;

use crate::analysis::source::statements::{self, Statement};
use crate::analysis::source::{SourceFrame, SourceLines, SourceOrigin};
use crate::binary::Binary;
use crate::core::{Engine, Stage};
use crate::count::{DecodedCode, Quality};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Coverage>()
        .insert_resource(CoverageOptions::default())
        .insert_resource(Coverage::default())
        .add_pass(Stage::Analyze, CoverageSystems, measure_coverage);
}

/// Fills in [`Coverage`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CoverageSystems;

#[derive(Resource, Default)]
pub struct CoverageOptions {
    /// The functions to cover.
    /// Of a mangled or demangled name.
    pub filter: Option<Regex>,
}

/// The coverage of the decoded functions whose counts are known.
#[derive(Resource, Default)]
pub struct Coverage {
    /// By the file's path, as the compiler saw it.
    pub files: BTreeMap<String, FileCoverage>,
}

#[derive(Default)]
pub struct FileCoverage {
    /// The functions that begin in this file, by their demangled names.
    pub functions: BTreeMap<String, FunctionCoverage>,
    /// Executions, by line.
    pub lines: BTreeMap<u32, i64>,
    /// The conditional branches, by line.
    pub branches: BTreeMap<u32, Vec<BranchCoverage>>,
}

pub struct FunctionCoverage {
    /// Its symbol or, if it was only ever inlined, its demangled name.
    pub name: String,
    pub line: u32,
    pub hits: i64,
}

pub struct BranchCoverage {
    pub taken: i64,
    pub not_taken: i64,
}

impl BranchCoverage {
    pub fn has_run(&self) -> bool {
        self.taken != 0 || self.not_taken != 0
    }
}

/// One place where a function was inlined.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InlinedCall<'a> {
    file: &'a str,
    function: &'a str,
    call_line: Option<u32>,
}

type CountedInstruction<'a> = (&'a Instruction, Executions);

fn measure_coverage(
    binary: Res<Binary>,
    options: Res<CoverageOptions>,
    functions: Query<(
        &Function,
        &Hits,
        &Blocks,
        &SourceLines,
        Option<&SourceOrigin>,
    )>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    decoded: DecodedCode,
    quality: Res<Quality>,
    mut coverage: ResMut<Coverage>,
) {
    let mut functions: Vec<_> = functions.iter().collect();
    functions.sort_unstable_by_key(|(function, ..)| function.id);

    let statements = statements::read(&binary);

    for (function, hits, members, lines, origin) in functions {
        let is_known = !matches!(hits.state, FunctionState::Unknown | FunctionState::Stale);
        let is_chosen = |filter: &Regex| {
            filter.is_match(&binary.name(function.id))
                || filter.is_match(&binary.demangled(function.id))
        };
        if !is_known || !options.filter.as_ref().is_none_or(is_chosen) {
            continue;
        }
        if let Some(origin) = origin {
            coverage.add_function(&binary, function, hits, origin);
        }

        let counted = decoded.counted(function.id);
        let code: Vec<_> = counted.iter().collect();
        coverage.add_lines(&code, lines, &statements);
        coverage.add_inlined_functions(&code, lines);
        for (block, shape, counts) in blocks.iter_many(members.iter()).matched() {
            if is_conditional(shape.terminator) {
                let (branch, _) = code[block.instructions().end - 1];
                coverage.add_branch(frames_of(branch, lines), counts);
            }
        }
    }
    if quality.is_rough {
        coverage.keep_only_seen();
    }
}

impl Coverage {
    /// Samples of time show neither that code never ran, nor which way a branch went.
    fn keep_only_seen(&mut self) {
        for file in self.files.values_mut() {
            file.functions.retain(|_, function| function.hits > 0);
            file.lines.retain(|_, executions| *executions > 0);
            file.branches.clear();
        }
    }

    fn add_function(
        &mut self,
        binary: &Binary,
        function: &Function,
        hits: &Hits,
        origin: &SourceOrigin,
    ) {
        let Some(line) = origin.line() else {
            return;
        };
        let demangled = binary.demangled(function.id);
        let symbol = binary.name(function.id);
        let covered = self.function(origin.file(), origin.function().unwrap_or(&demangled), line);
        covered.name = symbol.into_owned();

        // Samples show that a function ran, but not how often.
        let count = hits.count.unwrap_or(hits.has_run().into());
        covered.hits = covered.hits.saturating_add(count);
    }

    fn add_inlined_functions(&mut self, code: &[CountedInstruction], lines: &SourceLines) {
        let mut first_lines: BTreeMap<InlinedCall, (Reverse<u32>, i64)> = BTreeMap::new();
        for (instruction, executions) in code {
            for pair in frames_of(instruction, lines).windows(2) {
                if let Some(function) = pair[0].function()
                    && let Some(line) = pair[0].line()
                {
                    let call = InlinedCall {
                        file: pair[0].file(),
                        function,
                        call_line: pair[1].line(),
                    };
                    let seen = (Reverse(line), executions.get().unwrap_or(0));
                    let first = first_lines.entry(call).or_insert(seen);
                    *first = seen.max(*first);
                }
            }
        }

        for (call, (Reverse(line), executions)) in first_lines {
            let covered = self.function(call.file, call.function, line);
            covered.hits = covered.hits.saturating_add(executions);
        }
    }

    /// A function begins at the lowest line that any of its copies has.
    fn function(&mut self, file: &str, demangled: &str, line: u32) -> &mut FunctionCoverage {
        let entry = self.file(file).functions.entry(demangled.to_owned());
        let function = entry.or_insert_with(|| FunctionCoverage {
            name: demangled.to_owned(),
            line,
            hits: 0,
        });
        function.line = function.line.min(line);
        function
    }

    /// An instruction counts for every line of its inline chain, and for every statement that
    /// begins at it.
    fn add_lines(
        &mut self,
        code: &[CountedInstruction],
        lines: &SourceLines,
        statements: &[Statement],
    ) {
        let mut most_executed: BTreeMap<(&str, u32), i64> = BTreeMap::new();
        for (instruction, executions) in code {
            let frames = frames_of(instruction, lines).iter();
            let in_chain = frames.filter_map(|frame| Some((frame.file(), frame.line()?)));
            let beginning = statements_at(statements, instruction.address())
                .map(|statement| (&*statement.file, statement.line));
            for place in in_chain.chain(beginning) {
                let most = most_executed.entry(place).or_default();
                *most = executions.get().unwrap_or(0).max(*most);
            }
        }

        for ((file, line), executions) in most_executed {
            let total = self.file(file).lines.entry(line).or_default();
            *total = total.saturating_add(executions);
        }
    }

    /// A branch belongs to the innermost line of its inline chain.
    fn add_branch(&mut self, frames: &[SourceFrame], counts: &BlockCounts) {
        if let Some(frame) = frames.first()
            && let Some(line) = frame.line()
        {
            let branches = self.file(frame.file()).branches.entry(line).or_default();
            branches.push(BranchCoverage {
                taken: counts.taken,
                not_taken: (counts.completions - counts.taken).max(0),
            });
        }
    }

    fn file(&mut self, path: &str) -> &mut FileCoverage {
        self.files.entry(path.to_owned()).or_default()
    }
}

fn statements_at(statements: &[Statement], address: Address) -> impl Iterator<Item = &Statement> {
    let first = statements.partition_point(|statement| statement.address < address);
    statements[first..]
        .iter()
        .take_while(move |statement| statement.address == address)
}

fn frames_of<'a>(instruction: &Instruction, lines: &'a SourceLines) -> &'a [SourceFrame] {
    match lines.at(instruction.address()) {
        Some(range) => &range.frames,
        None => &[],
    }
}

fn is_conditional(terminator: Terminator) -> bool {
    matches!(
        terminator,
        Terminator::ForwardBranch
            | Terminator::BackwardBranch
            | Terminator::ForwardTailCall
            | Terminator::BackwardTailCall
    )
}
