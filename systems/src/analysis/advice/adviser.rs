//! What a kind of finding has at hand.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Address, Blocks, FunctionId, Instruction, Instructions, ProfileKind};

use super::library_work::LibraryWork;
use super::survey::{BinarySurvey, Raised, SMALLEST_PART};
use super::words::{plain_name, rounded};
use super::{Finding, Step, Survey, Toolchain};
use crate::analysis::calls::{Call, Calls};
use crate::analysis::loops::Loops;
use crate::analysis::source::{CompiledBy, SourceFrame, SourceLines};
use crate::binary::{Binary, FunctionEntities};
use crate::core::diagnostics::{lock, percent};
use crate::count::{DecodedCode, Quality};
use crate::resolve::records::Inputs;

/// In an exact run, what happens less often than this is no pattern.
const FEWEST_EXECUTIONS: i64 = 1_000;

/// Tells a kind of finding whose code is whose and what matters, and takes what it finds.
#[derive(SystemParam)]
pub struct Adviser<'w, 's> {
    survey: Res<'w, Survey>,
    inputs: Res<'w, Inputs>,
    quality: Res<'w, Quality>,
    entities: Res<'w, FunctionEntities>,
    sources: Query<'w, 's, (&'static SourceLines, &'static CompiledBy)>,
    calls: Query<'w, 's, (&'static Calls, &'static Loops), With<Blocks>>,
    steps: Query<'w, 's, &'static Step>,
    /// With this, a kind's own query of instructions does not have every function's spawned.
    pub(super) decoded: DecodedCode<'w, 's>,
}

/// A call instruction.
pub(super) struct CallSite {
    /// `None` unless the profile counts.
    pub executions: Option<i64>,
    /// Those of the innermost loop around it.
    pub turns: Option<i64>,
}

impl Adviser<'_, '_> {
    /// Adds a finding. Any number of threads may do so at once.
    pub fn add(&self, mut finding: Finding) {
        if finding.line.is_none() {
            finding.line = self.own_line(finding.address).cloned();
        }
        finding.line.take_if(|line| !self.is_own(line));
        if finding.line.is_some() || finding.stands_alone {
            let function = self.function_at(finding.address);
            lock(&self.survey.raised).push(Raised {
                binary: self.inputs.binary,
                function: function.map(|id| self.binary().function(id).address),
                finding,
            });
        }
    }

    /// The binary under analysis.
    pub fn binary(&self) -> &Binary {
        &self.inputs.bound.binaries[self.inputs.binary]
    }

    /// Those of a [`Suspect`](super::Suspect), in the order of its blocks.
    pub fn steps(&self, instructions: &Instructions) -> Vec<&Step> {
        self.steps
            .iter_many(instructions.iter())
            .matched()
            .collect()
    }

    /// The cost of the whole run, in the profile's unit.
    pub fn whole_cost(&self) -> i64 {
        self.survey.whole_cost
    }

    /// Whether a cost is large enough to look into.
    pub fn matters(&self, cost: i64) -> bool {
        cost > self.whole_cost() / SMALLEST_PART
    }

    /// Whether the profile tells how often code ran, at least in proportion.
    pub fn has_counts(&self) -> bool {
        matches!(
            self.quality.kind,
            Some(ProfileKind::Exact | ProfileKind::BranchSamples)
        )
    }

    /// False for a count that is known to be too small to make a pattern.
    pub fn is_frequent(&self, executions: Option<i64>) -> bool {
        self.is_at_least(executions, FEWEST_EXECUTIONS)
    }

    /// False for a count that is known to be smaller.
    pub fn is_at_least(&self, executions: Option<i64>, fewest: i64) -> bool {
        self.quality.is_estimated() || executions.is_none_or(|count| count >= fewest)
    }

    /// Such as "8.0 million calls". Samples do not tell how many, so from them it is "many calls".
    pub fn many(&self, executions: Option<i64>, noun: &str) -> String {
        match executions.filter(|_| !self.quality.is_estimated()) {
            Some(count) => format!("{} {noun}", rounded(count)),
            None => format!("many {noun}"),
        }
    }

    /// Such as "12.5% of the run".
    pub fn share(&self, cost: i64) -> String {
        format!("{} of the run", percent(cost, self.whole_cost()))
    }

    /// A function's name, without its parameters and template arguments.
    pub fn name(&self, function: FunctionId) -> String {
        plain_name(&self.binary().demangled(function))
    }

    /// The inline chain of an address, innermost first.
    pub fn frames(&self, address: Address) -> &[SourceFrame] {
        let source = self.source_at(address);
        let range = source.and_then(|(lines, _)| lines.at(address));
        range.map_or(&[], |range| &range.frames)
    }

    /// The innermost line of the user's own in the inline chain of an address.
    pub fn own_line(&self, address: Address) -> Option<&SourceFrame> {
        let mut frames = self.frames(address).iter();
        frames.find(|frame| frame.line().is_some() && self.is_own(frame))
    }

    /// Whether a frame is in the user's own source.
    pub fn is_own(&self, frame: &SourceFrame) -> bool {
        self.of_binary().own_files.contains(frame.file())
    }

    /// What the code at an address was written in and compiled with.
    pub fn toolchain(&self, address: Address) -> Toolchain {
        let line = self.own_line(address).or(self.frames(address).last());
        let producer = self.source_at(address).map(|(_, unit)| unit.0.clone());
        Toolchain::of(self.binary(), line, producer.unwrap_or_default())
    }

    pub(super) fn has_own_code(&self) -> bool {
        !self.of_binary().own_files.is_empty()
    }

    /// Whether the instruction is of the user's own writing, and not inlined from a library.
    pub(super) fn is_written_by_user(&self, address: Address) -> bool {
        let innermost = self.frames(address).first();
        innermost.is_some_and(|frame| self.is_own(frame))
    }

    /// The names of the library functions that are inlined into the own line of an address.
    pub(super) fn inlined_from_libraries(&self, address: Address) -> impl Iterator<Item = &str> {
        let frames = self.frames(address).iter();
        let inlined = frames.take_while(|frame| !self.is_own(frame));
        inlined.filter_map(SourceFrame::function)
    }

    pub(super) fn are_in_one_unit(&self, one: Address, other: Address) -> bool {
        let units = self.source_at(one).zip(self.source_at(other));
        units.is_some_and(|((_, one), (_, other))| one.is_same_unit(other))
    }

    pub(super) fn costliest_own_site(&self) -> Option<Address> {
        self.of_binary().costliest_site
    }

    pub(super) fn library_work(&self) -> &[LibraryWork] {
        &self.of_binary().library_work
    }

    pub(super) fn library_work_by_site(&self) -> impl Iterator<Item = &[LibraryWork]> {
        self.library_work()
            .chunk_by(|left, right| left.site == right.site)
    }

    pub(super) fn call_site(&self, address: Address) -> Option<CallSite> {
        let function = self.function_at(address)?;
        let (calls, loops) = self.calls.get(self.entities.get(function)).ok()?;
        let targets: Vec<&Call> = calls
            .iter()
            .filter(|call| call.address == address)
            .collect();
        let executions = targets.iter().map(|call| call.executions);
        Some(CallSite {
            turns: loops
                .around(targets.first()?.block as usize)
                .and_then(|around| around.iterations),
            executions: self
                .has_counts()
                .then(|| executions.fold(0, i64::saturating_add)),
        })
    }

    /// The instructions that lead straight to an address, the nearest first.
    pub(super) fn code_before(&self, address: Address) -> Vec<Instruction> {
        let Some(code) = self.function_at(address).map(|id| self.decoded.code_of(id)) else {
            return Vec::new();
        };
        let before = code[..code.position_of(address).unwrap_or(0)].iter().rev();
        let straight = before.take_while(|one| !one.flow().ends_block() && !one.flow().is_call());
        straight.copied().collect()
    }

    pub(super) fn function_at(&self, address: Address) -> Option<FunctionId> {
        Some(self.binary().function_at(address)?.owner)
    }

    fn source_at(&self, address: Address) -> Option<(&SourceLines, &CompiledBy)> {
        let function = self.entities.get(self.function_at(address)?);
        self.sources.get(function).ok()
    }

    fn of_binary(&self) -> &BinarySurvey {
        &self.survey.binaries[self.inputs.binary]
    }
}
