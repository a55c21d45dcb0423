//! Coverage: how often each source line, each branch and each function ran, by source file.
//!
//! Within one function, a line counts as its most executed instruction. A line that was inlined
//! into several functions counts as their sum.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, Executions, Function, FunctionId, FunctionState, Hits,
    Instruction, Instructions, Terminator,
};

use crate::analysis::functions::NameFilter;
use crate::analysis::source::{SourceFrame, SourceLines, SourceOrigin, SourceSystems};
use crate::binary::Binary;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Coverage>()
        .insert_resource(CoverageOptions::default())
        .insert_resource(Coverage::default())
        .add_pass(
            Stage::Analyze,
            CoverageSystems,
            measure_coverage.after(SourceSystems),
        );
}

/// Fills in [`Coverage`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CoverageSystems;

#[derive(Resource, Default)]
pub struct CoverageOptions {
    /// The functions to cover.
    pub filter: NameFilter,
}

/// The coverage of the decoded functions whose counts are known.
#[derive(Resource, Default)]
pub struct Coverage {
    /// By the file's path, as the compiler saw it.
    pub files: BTreeMap<String, FileCoverage>,
}

#[derive(Default)]
pub struct FileCoverage {
    /// The functions that begin in this file, in address order.
    pub functions: Vec<FunctionCoverage>,
    /// Executions, by line.
    pub lines: BTreeMap<u32, i64>,
    /// The conditional branches, by line.
    pub branches: BTreeMap<u32, Vec<BranchCoverage>>,
}

pub struct FunctionCoverage {
    pub id: FunctionId,
    pub line: u32,
    pub hits: i64,
}

pub struct BranchCoverage {
    pub taken: i64,
    pub not_taken: i64,
}

type CountedInstruction<'a> = (&'a Instruction, &'a Executions);

fn measure_coverage(
    binary: Res<Binary>,
    options: Res<CoverageOptions>,
    functions: Query<(
        &Function,
        &Hits,
        &Blocks,
        &Instructions,
        &SourceLines,
        Option<&SourceOrigin>,
    )>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    instructions: Query<CountedInstruction>,
    mut coverage: ResMut<Coverage>,
) {
    let mut functions: Vec<_> = functions.iter().collect();
    functions.sort_unstable_by_key(|(function, ..)| function.id);

    for (function, hits, members, code, lines, origin) in functions {
        let is_known = !matches!(hits.state, FunctionState::Unknown | FunctionState::Stale);
        if !is_known || !options.filter.matches(&binary, function) {
            continue;
        }
        if let Some(origin) = origin {
            coverage.add_function(function, hits, origin);
        }

        let code: Vec<_> = instructions.iter_many(code.iter()).matched().collect();
        coverage.add_lines(&code, lines);
        for (block, shape, counts) in blocks.iter_many(members.iter()).matched() {
            if is_conditional(shape.terminator) {
                let (branch, _) = code[block.instructions().end - 1];
                coverage.add_branch(frames_of(branch, lines), counts);
            }
        }
    }
}

impl Coverage {
    fn add_function(&mut self, function: &Function, hits: &Hits, origin: &SourceOrigin) {
        if let Some(line) = origin.line() {
            self.file(origin.file()).functions.push(FunctionCoverage {
                id: function.id,
                line,
                hits: hits.count.unwrap_or(0),
            });
        }
    }

    /// An instruction counts for every line of its inline chain.
    fn add_lines(&mut self, code: &[CountedInstruction], lines: &SourceLines) {
        let mut most_executed: BTreeMap<(&str, u32), i64> = BTreeMap::new();
        for (instruction, executions) in code {
            for frame in frames_of(instruction, lines) {
                if let Some(line) = frame.line() {
                    let most = most_executed.entry((frame.file(), line)).or_default();
                    *most = executions.get().unwrap_or(0).max(*most);
                }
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
