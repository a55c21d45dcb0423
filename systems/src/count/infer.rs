//! The system that gives every function, block and edge its count, and finds out whether the profile is exact.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Basis, Block, BlockCounts, BlockShape, Blocks, BranchRecord, CountSteps, Edges, Evidence,
    Function, FunctionId, FunctionKind, FunctionState, Hits, ProfileKind, RecordKind,
};
use rayon::prelude::*;

use super::cells::{Balance, Counter};
use super::function::{Counted, Scratch};
use super::unwinding::{Entry, Losses};
use super::{Fit, FunctionFit, SAMPLE_SCALE};
use crate::binary::{Binary, FunctionEntities};
use crate::code::{Code, Structure};
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics, Error};
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::{FunctionRecords, Inputs};

/// Signals, exits and BOLT's own slips disturb an exact profile less than this; sampling disturbs it far more.
const EXACT_IMBALANCE: f64 = 0.001;
const UNWINDING_DEPTH: usize = 64;

/// What the counts are worth.
#[derive(Resource, Clone, Default)]
pub struct Quality {
    /// `None` without a profile.
    pub kind: Option<ProfileKind>,
    pub flow_imbalance: Option<f64>,
    pub sample_density: Option<f64>,
    /// Functions that ran, but whose counts are unknown or stale.
    pub unknown_functions: usize,
}

impl Quality {
    pub fn is_estimated(&self) -> bool {
        self.kind.is_some_and(|kind| kind != ProfileKind::Exact)
    }
}

type Decoded<'a> = (
    &'a Function,
    &'a Blocks,
    Option<(
        &'a Code,
        &'a Structure,
        &'a FunctionFit,
        &'a FunctionRecords,
    )>,
    &'a mut Edges,
    &'a mut CountSteps,
);

pub fn infer(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    fit: Res<Fit>,
    entities: Res<FunctionEntities>,
    records: Query<(&BranchRecord, &Attachment)>,
    record_lists: Query<&FunctionRecords>,
    shapes: Query<(&Block, &BlockShape)>,
    mut decoded: Query<Decoded>,
    mut block_counts: Query<(&Block, &mut BlockCounts)>,
    mut functions: Query<(&Function, &mut Hits)>,
    mut quality: ResMut<Quality>,
    diagnostics: Res<Diagnostics>,
) {
    if !inputs.has_profile() {
        return;
    }
    let attached = |own: &FunctionRecords| -> Vec<_> {
        own.leaving
            .iter()
            .chain(&own.arriving)
            .filter_map(|it| records.get(*it).ok())
            .collect()
    };
    let mut decoded: Vec<_> = decoded.iter_mut().collect();
    let mut counted: Vec<Option<Box<Counted>>> = binary.functions().iter().map(|_| None).collect();
    let mut recount = |counted: &mut [Option<Box<Counted>>],
                       is_sampled,
                       losses: &Losses,
                       is_wanted: &(dyn Fn(FunctionId) -> bool + Sync)| {
        let wanted = decoded
            .par_iter_mut()
            .filter(|(function, ..)| is_wanted(function.id));
        let results = wanted.map_init(
            Scratch::default,
            |scratch, (function, blocks, recorded, edges, steps)| {
                let Some((code, structure, own_fit, own)) = *recorded else {
                    let (hits, evidence) = unrecorded(is_sampled);
                    return (function.id, Counted::flat(hits, evidence, edges));
                };
                let records = attached(own);
                let starts_here = |(record, it): &(&BranchRecord, &Attachment)| {
                    record.kind != RecordKind::Memory && it.source_in(function.id).is_some()
                };
                let counter = Counter {
                    binary: &binary,
                    function: function.id,
                    code,
                    structure,
                    records: &records,
                    recorded_kinds: fit.recorded_kinds,
                    is_sampled,
                    is_silent: !records.iter().any(starts_here),
                    lost_calls: losses.calls.get(&function.id).map_or(&[], Vec::as_slice),
                };
                if own_fit.is_stale() || code.is_empty() {
                    let hits = Some(counter.recorded_hits()).filter(|hits| *hits > 0);
                    return (
                        function.id,
                        Counted::flat(
                            Hits::new(hits, FunctionState::Stale),
                            Evidence::Unknown,
                            edges,
                        ),
                    );
                }
                let blocks: Vec<_> = blocks
                    .iter()
                    .filter_map(|entity| shapes.get(entity).ok())
                    .collect();
                (
                    function.id,
                    counter.count_function(&blocks, edges, steps, scratch),
                )
            },
        );
        results
            .map(|(id, result)| (id, Box::new(result)))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(id, result)| counted[id.index()] = Some(result));
    };

    let profile = &inputs.bound.profile;
    let declared = profile.declared_kind();
    let mut losses = Losses::default();
    recount(
        &mut counted,
        declared.is_some_and(|kind| kind != ProfileKind::Exact),
        &losses,
        &|_| true,
    );
    let balances = sum_balances(&counted);
    let kind = match judge_kind(&inputs, &balances) {
        Ok(kind) => kind,
        Err(error) => return diagnostics.fail(error),
    };
    if declared.is_none() && kind != ProfileKind::Exact {
        recount(&mut counted, true, &losses, &|_| true);
    }
    let entries_of = |id: FunctionId| {
        let own = record_lists
            .get(entities.get(id))
            .map(attached)
            .unwrap_or_default()
            .into_iter();
        let entries = own.filter(|(record, it)| {
            record.basis == Basis::Flow
                && it.role != BranchRole::Jump
                && it.target_in(id) == Some(0)
        });
        entries
            .map(|(record, it)| Entry {
                role: it.role,
                from: it.from,
                count: record.count,
            })
            .collect()
    };
    let lacks_returns = kind == ProfileKind::Exact
        && fit.recorded_kinds.lists_calls
        && !fit.recorded_kinds.lists_returns;
    for _ in (0..UNWINDING_DEPTH).filter(|_| lacks_returns) {
        let next = losses.spread(&counted, entries_of);
        if next == losses {
            break;
        }
        recount(&mut counted, false, &next, &|id| {
            next.calls.get(&id) != losses.calls.get(&id)
        });
        losses = next;
    }

    let mut all_hits: Vec<Hits> = counted
        .iter()
        .map(|it| {
            it.as_ref()
                .map_or(unrecorded(kind != ProfileKind::Exact).0, |it| it.hits)
        })
        .collect();
    let silent: Vec<FunctionId> = (0..)
        .map(FunctionId)
        .zip(&all_hits)
        .filter(|(_, it)| it.state == FunctionState::Unknown)
        .map(|(id, _)| id)
        .collect();
    if kind == ProfileKind::Exact {
        doubt_callees(&binary, silent.clone(), &mut all_hits);
    }
    for (function, .., edges, _) in decoded
        .iter_mut()
        .filter(|it| all_hits[it.0.id.index()] == Hits::new(None, FunctionState::Unknown))
    {
        counted[function.id.index()] = Some(Box::new(Counted::flat(
            all_hits[function.id.index()],
            Evidence::Unknown,
            edges,
        )));
    }
    for (function, mut hits) in &mut functions {
        *hits = all_hits[function.owner.index()];
        hits.count = hits
            .count
            .filter(|_| function.kind != FunctionKind::ColdPart);
    }
    block_counts.par_iter_mut().for_each(|(block, mut counts)| {
        if let Some(own) = &counted[block.function.index()] {
            let found = own
                .blocks
                .binary_search_by_key(&(block.instructions().start as u32), |(first, _)| *first);
            *counts = found.map_or(BlockCounts::whole(0, own.evidence), |at| own.blocks[at].1);
        }
    });

    let (stray, total) = balances
        .iter()
        .fold((0.0, 0.0), |sum, it| (sum.0 + it.stray, sum.1 + it.total));
    *quality = Quality {
        kind: Some(kind),
        flow_imbalance: (total > 0.0).then(|| (stray / total).min(1.0)),
        sample_density: (kind != ProfileKind::Exact)
            .then(|| density(&block_counts, kind))
            .flatten(),
        unknown_functions: silent.len()
            + all_hits
                .iter()
                .filter(|hits| hits.state == FunctionState::Stale)
                .count(),
    };
    report_silent(&binary, silent, &all_hits, kind, &diagnostics);
}

fn unrecorded(is_sampled: bool) -> (Hits, Evidence) {
    match is_sampled {
        true => (Hits::new(None, FunctionState::NotSeen), Evidence::Unknown),
        false => (
            Hits::new(Some(0), FunctionState::NeverRan),
            Evidence::Inferred,
        ),
    }
}

/// In address order, so that rounding does not depend on the number of cores.
fn sum_balances(counted: &[Option<Box<Counted>>]) -> [Balance; Basis::ALL.len()] {
    let mut sums = [Balance::default(); Basis::ALL.len()];
    for own in counted.iter().flatten() {
        sums.iter_mut().zip(own.balance).for_each(|(sum, it)| {
            *sum = Balance {
                stray: sum.stray + it.stray,
                total: sum.total + it.total,
            }
        });
    }
    sums
}

/// BOLT's formats look the same whether they are exact or sampled, but only an exact profile conserves flow.
fn judge_kind(inputs: &Inputs, balances: &[Balance]) -> Result<ProfileKind, Error> {
    let sources = &inputs.bound.profile.sources;
    let undeclared = [Basis::Flow, Basis::Runs]
        .map(|basis| balances[basis as usize])
        .into_iter()
        .filter(|it| it.total > 0.0);
    let measured = undeclared
        .filter(|_| sources.iter().any(|source| source.kind.is_none()))
        .map(|balance| {
            if balance.stray <= EXACT_IMBALANCE * balance.total {
                ProfileKind::Exact
            } else {
                ProfileKind::BranchSamples
            }
        });
    let kinds: Vec<ProfileKind> = inputs
        .bound
        .profile
        .declared_kind()
        .into_iter()
        .chain(measured)
        .collect();
    if kinds.iter().any(|kind| *kind != kinds[0]) {
        let cause = format!(
            "of {}, some are exact and some are sampled",
            some_of(sources.iter().map(|source| &source.path))
        );
        return Err(Error::new(format_args!(
            "{cause}; unlike profiles cannot be added up, so analyse them separately"
        )));
    }
    Ok(kinds.first().copied().unwrap_or(ProfileKind::Exact))
}

/// A function that only unrecorded code calls has no records either, so it must not pass for one that never ran.
fn doubt_callees(binary: &Binary, mut pending: Vec<FunctionId>, hits: &mut [Hits]) {
    while let Some(caller) = pending.pop() {
        for callee in Code::decode(binary, caller)
            .iter()
            .filter_map(|instruction| binary.function_at(instruction.target()?))
        {
            if hits[callee.owner.index()].state == FunctionState::NeverRan {
                hits[callee.owner.index()] = Hits::new(None, FunctionState::Unknown);
                pending.push(callee.owner);
            }
        }
    }
}

/// Observations per instruction, in the hottest blocks that make up 99% of the work.
fn density(counts: &Query<(&Block, &mut BlockCounts)>, kind: ProfileKind) -> Option<f64> {
    let mut blocks: Vec<(i64, usize)> = counts
        .iter()
        .map(|(block, it)| (it.executions, block.instructions().len()))
        .filter(|it| it.0 > 0)
        .collect();
    blocks.sort_unstable_by(|a, b| b.cmp(a));
    let work = |(executions, size): &(i64, usize)| *executions as f64 * *size as f64;
    let (wanted, mut covered, mut instructions) =
        (0.99 * blocks.iter().map(work).sum::<f64>(), 0.0, 0);
    for block in &blocks {
        if covered < wanted {
            (covered, instructions) = (covered + work(block), instructions + block.1);
        }
    }
    let scale = if kind == ProfileKind::PlainSamples {
        SAMPLE_SCALE as f64
    } else {
        1.0
    };
    (instructions > 0).then(|| covered / scale / instructions as f64)
}

fn report_silent(
    binary: &Binary,
    mut silent: Vec<FunctionId>,
    hits: &[Hits],
    kind: ProfileKind,
    diagnostics: &Diagnostics,
) {
    if silent.is_empty() {
        return;
    }
    silent.sort_by_key(|id| std::cmp::Reverse(hits[id.index()].count));
    let message = format!(
        "{}: {} ran with no records from inside, so their counts are unknown and the totals leave them out: {}",
        binary.file_name(),
        plural(silent.len(), "function"),
        some_of(silent.iter().map(|id| binary.name(*id)))
    );
    // In a sampled profile it only means that a stack's newest entry led there.
    let make = if kind == ProfileKind::Exact {
        Diagnostic::warning
    } else {
        Diagnostic::note
    };
    diagnostics.add(make("unknown_counts", message).about(silent.len(), None));
}
