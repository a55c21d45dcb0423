//! Counts functions in parallel: gathers each one's code and records from the world, and chooses
//! the method that its records call for.

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Basis, Block, BlockShape, Blocks, BranchRecord, CountSteps, Edges, Evidence, Function,
    FunctionId, FunctionState, Hits, ProfileKind,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::fit::{Fit, FunctionFit};
use super::function::{
    self, AttachedRecord, BasisSet, CountBuffers, CountsByFunction, FunctionCounts,
    FunctionProfile, ShapedBlock, untouched_function,
};
use super::recorded_kinds::RecordedKinds;
use super::samples::{self, Observations, Outline, SampledCalls};
use super::unwinding::{RecordedEntry, UnwindingLosses};
use crate::binary::{Binary, FunctionEntities};
use crate::code::idioms::function_run_into;
use crate::code::{Code, Structure};
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::{FunctionRecords, Inputs};

/// A decoded function. Counting it writes its edges and steps in place.
pub struct FunctionToCount<'a> {
    pub entity: Entity,
    pub id: FunctionId,
    blocks: &'a Blocks,
    pub edges: &'a mut Edges,
    pub steps: CountSteps,
    /// How often the function before ran on into it.
    run_ins: i64,
}

/// The components of a [`FunctionToCount`].
#[derive(QueryData)]
#[query_data(mutable)]
pub struct FunctionToCountData {
    entity: Entity,
    function: &'static Function,
    blocks: &'static Blocks,
    edges: &'static mut Edges,
}

impl<'a> FunctionToCount<'a> {
    pub fn new(data: FunctionToCountDataItem<'a, '_>) -> Self {
        Self {
            entity: data.entity,
            id: data.function.id,
            blocks: data.blocks,
            edges: data.edges.into_inner(),
            steps: CountSteps::default(),
            run_ins: 0,
        }
    }
}

/// The components that only a function with records has.
#[derive(QueryData)]
pub struct RecordedFunction {
    code: &'static Code,
    structure: &'static Structure,
    fit: &'static FunctionFit,
    records: &'static FunctionRecords,
}

/// All that counting reads.
#[derive(SystemParam)]
pub struct FunctionCounter<'w, 's> {
    binary: Res<'w, Binary>,
    inputs: Res<'w, Inputs>,
    fit: Res<'w, Fit>,
    entities: Res<'w, FunctionEntities>,
    recorded_functions: Query<'w, 's, RecordedFunction>,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape)>,
}

impl FunctionCounter<'_, '_> {
    /// Counts every function, taking it that calls return unless the function's records say not.
    pub fn count_all(
        &self,
        functions: &mut [FunctionToCount],
        kind: ProfileKind,
    ) -> Vec<(FunctionId, Box<FunctionCounts>)> {
        self.count_each(functions.par_iter_mut(), kind, &UnwindingLosses::default())
    }

    /// Counts the functions of an exact profile again if their lost calls have changed.
    pub fn count_changed(
        &self,
        functions: &mut [FunctionToCount],
        old_losses: &UnwindingLosses,
        losses: &UnwindingLosses,
    ) -> Vec<(FunctionId, Box<FunctionCounts>)> {
        let changed = functions
            .par_iter_mut()
            .filter(|function| losses.calls_in(function.id) != old_losses.calls_in(function.id));
        self.count_each(changed, ProfileKind::Exact, losses)
    }

    /// Counts again the functions that the one before them ran on into, if that has changed.
    pub fn count_run_into(
        &self,
        functions: &mut [FunctionToCount],
        counts: &CountsByFunction,
        kind: ProfileKind,
    ) -> Vec<(FunctionId, Box<FunctionCounts>)> {
        let mut run_ins = FxHashMap::default();
        for (id, function_counts) in counts.iter() {
            let run_offs = function_counts.unfinished.run_offs;
            if run_offs > 0
                && let Some(next) = function_run_into(&self.binary, self.binary.function(id))
            {
                run_ins.insert(next.id, run_offs);
            }
        }

        let mut changed = Vec::new();
        for function in functions {
            if let Some(&count) = run_ins.get(&function.id)
                && count != function.run_ins
            {
                function.run_ins = count;
                changed.push(function);
            }
        }
        self.count_each(changed.into_par_iter(), kind, &UnwindingLosses::default())
    }

    /// Estimates the functions that have plain samples again, each with what the others tell.
    pub fn count_across_calls(
        &self,
        functions: &mut [FunctionToCount],
        counts: &CountsByFunction,
    ) -> Vec<(FunctionId, Box<FunctionCounts>)> {
        let no_losses = UnwindingLosses::default();
        let outline_of = |function: &mut FunctionToCount| {
            let first = counts.get(function.id)?;
            if first.hits.state != FunctionState::Ran {
                return None;
            }
            self.with_profile(
                function,
                ProfileKind::PlainSamples,
                &no_losses,
                |profile, function| {
                    Outline::new(profile, self.own_samples(profile), first, function.edges)
                },
            )
        };
        let calls = SampledCalls::new(functions.par_iter_mut().filter_map(outline_of).collect());

        let estimate = |function: &mut FunctionToCount| {
            let seen = calls.observations_of(function.id, &self.binary)?;
            let counts = samples::estimate(
                &self.binary,
                &self.blocks_of(function.blocks),
                &seen,
                function.edges,
            );
            Some((function.id, Box::new(counts)))
        };
        functions.par_iter_mut().filter_map(estimate).collect()
    }

    pub fn recorded_kinds(&self) -> RecordedKinds {
        self.fit.recorded_kinds
    }

    /// The ways into a function that the profiles without runs record.
    pub fn entries_of(&self, function: FunctionId) -> Vec<RecordedEntry> {
        let Ok(recorded) = self.recorded_functions.get(self.entities.get(function)) else {
            return Vec::new();
        };
        self.records_of(recorded.records)
            .filter(|(record, attachment)| {
                record.basis == Basis::Flow
                    && attachment.role != BranchRole::Jump
                    && attachment.target_in(function) == Some(0)
            })
            .map(|(record, attachment)| RecordedEntry {
                role: attachment.role,
                source: attachment.from,
                count: record.count,
            })
            .collect()
    }

    fn count_each<'a, 'b: 'a>(
        &self,
        functions: impl ParallelIterator<Item = &'a mut FunctionToCount<'b>>,
        kind: ProfileKind,
        losses: &UnwindingLosses,
    ) -> Vec<(FunctionId, Box<FunctionCounts>)> {
        let pages = self.binary.image().pages();
        functions
            .map_init(CountBuffers::default, |buffers, function| {
                pages.have_read(self.binary.function(function.id).size as usize);
                let counts = self.count_one(function, kind, losses, buffers);
                (function.id, Box::new(counts))
            })
            .collect()
    }

    fn count_one(
        &self,
        function: &mut FunctionToCount,
        kind: ProfileKind,
        losses: &UnwindingLosses,
        buffers: &mut CountBuffers,
    ) -> FunctionCounts {
        let counted = self.with_profile(function, kind, losses, |profile, function| {
            function.steps.0.clear();
            if profile.is_stale || profile.code.is_empty() {
                stale_counts(profile, function.edges)
            } else if profile.bases.contains(Basis::Samples) {
                samples::estimate(
                    &self.binary,
                    profile.blocks,
                    &self.own_samples(profile),
                    function.edges,
                )
            } else {
                function::count(profile, function.edges, &mut function.steps, buffers)
            }
        });
        counted.unwrap_or_else(|| {
            let (hits, evidence) = untouched_function(kind);
            FunctionCounts::zero(hits, evidence, function.edges)
        })
    }

    fn own_samples(&self, profile: &FunctionProfile) -> Observations {
        Observations::of(profile, self.inputs.bound.profile.period().unwrap_or(1))
    }

    /// `None` for a function without records.
    fn with_profile<T>(
        &self,
        function: &mut FunctionToCount,
        kind: ProfileKind,
        losses: &UnwindingLosses,
        work: impl FnOnce(&FunctionProfile, &mut FunctionToCount) -> T,
    ) -> Option<T> {
        let recorded = self.recorded_functions.get(function.entity).ok()?;
        let records: Vec<_> = self.records_of(recorded.records).collect();
        let mut bases = BasisSet::of(&records);
        if function.run_ins > 0 {
            bases = bases.with(Basis::Flow);
        }
        let profile = FunctionProfile {
            binary: &self.binary,
            function: function.id,
            code: recorded.code,
            structure: recorded.structure,
            blocks: &self.blocks_of(function.blocks),
            records: &records,
            bases,
            kind,
            recorded_kinds: self.recorded_kinds(),
            is_stale: recorded.fit.is_stale(),
            is_silent: function::is_silent(function.id, &records),
            lost_calls: losses.calls_in(function.id),
            run_ins: function.run_ins,
        };
        Some(work(&profile, function))
    }

    fn records_of<'a>(
        &'a self,
        records: &'a FunctionRecords,
    ) -> impl Iterator<Item = AttachedRecord<'a>> {
        let entities = records.leaving.iter().chain(&records.arriving);
        entities.filter_map(|entity| self.records.get(*entity).ok())
    }

    fn blocks_of(&self, blocks: &Blocks) -> Vec<ShapedBlock<'_>> {
        blocks
            .iter()
            .filter_map(|entity| self.blocks.get(entity).ok())
            .map(|(block, shape)| ShapedBlock { block, shape })
            .collect()
    }
}

/// Of a function whose records do not fit its code, only the entries can be believed.
fn stale_counts(profile: &FunctionProfile, edges: &mut Edges) -> FunctionCounts {
    let entries = profile.recorded_hits();
    let hits = Hits::new((entries > 0).then_some(entries), FunctionState::Stale);
    FunctionCounts::zero(hits, Evidence::Unknown, edges)
}
