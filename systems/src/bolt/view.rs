//! BOLT's dyno stats, function by function.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, BlockCounts, BlockShape, BranchRecord, Counter, Counters, Evidence, Function,
    FunctionId, FunctionKind, InstructionMix, ProfileKind, RecordStatus, Terminator,
};
use rayon::prelude::*;

use super::counts::Counts;
use super::transfers::{self, Transfer};
use super::{mix, samples};
use crate::analysis::dyno;
use crate::analysis::opcodes::Histogram;
use crate::binary::Binary;
use crate::bolt_model::graph::{BoltGraph, Exit};
use crate::code::{Code, Structure};
use crate::core::{Engine, Stage};
use crate::count::instructions::InstructionSystems;
use crate::resolve::records::{FunctionRecords, Inputs};

pub fn plugin(engine: &mut Engine) {
    engine.insert_resource(BoltView::default()).add_pass(
        Stage::Infer,
        BoltSystems,
        count_as_bolt.before(InstructionSystems),
    );
}

/// Works out BOLT's view, in [`Stage::Infer`], before instruction entities replace the functions' `Code`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BoltSystems;

/// Asks for BOLT's opcode histogram, with this many places for each opcode.
#[derive(Resource)]
pub struct WantOpcodes(pub usize);

#[derive(Resource, Default)]
pub struct BoltView {
    /// The functions and cold parts with a profile, in address order.
    pub functions: Vec<BoltFunction>,
    pub totals: Counters,
    pub opcodes: Option<Histogram>,
}

pub struct BoltFunction {
    pub id: FunctionId,
    pub executions: i64,
    /// Why it is non-simple.
    pub obstacle: Option<&'static str>,
    pub is_stale: bool,
    /// The sum of the lines that start in it.
    pub weight: i64,
    pub counters: Counters,
}

/// One function as BOLT has it after reading the profile.
pub(super) struct Profiled<'a> {
    pub layout: BoltGraph<'a>,
    pub transfers: Vec<Transfer>,
    pub counts: Counts,
}

pub(super) type Functions<'w, 's> = Query<
    'w,
    's,
    (
        &'static Function,
        &'static Code,
        &'static Structure,
        &'static FunctionRecords,
    ),
>;

/// Applies `inspect` to each function and cold part that has a profile. Results are in address order.
pub(super) fn each_profiled<T: Send>(
    binary: &Binary,
    inputs: &Inputs,
    functions: &Functions,
    records: &Query<(&BranchRecord, &RecordStatus)>,
    inspect: impl Fn(Profiled, &[&BranchRecord]) -> T + Sync,
) -> Vec<T> {
    let profile = &inputs.bound.profile;
    let (is_plain, is_bolted) = (
        profile.declared_kind() == Some(ProfileKind::PlainSamples),
        profile.is_bolted(),
    );
    let of_function =
        |(function, code, _, own): (&Function, &Code, &Structure, &FunctionRecords)| {
            let own = transfers::usable(own, records);
            let of_part = |layout: BoltGraph| {
                let (id, transfers) = (layout.part.id, transfers::of_part(&layout, &own));
                let is_sampled = is_plain
                    && own.iter().any(|record| {
                        record
                            .from
                            .here()
                            .is_some_and(|it| layout.part.contains(it))
                    });
                let counts = match is_plain {
                    true => samples::counts(&layout, &own, profile.event().unwrap_or_default()),
                    false => Counts::from_transfers(&layout, &transfers, is_bolted),
                };
                let is_entry = |to: Address| {
                    to == layout.part.address
                        || layout
                            .block_at(to)
                            .is_some_and(|block| layout.start_of(block) == to)
                };
                let is_own = |it: &Transfer| {
                    it.from.is_some_and(|from| layout.part.contains(from))
                        || it.to.is_some_and(is_entry)
                };
                (is_sampled || transfers.iter().any(is_own)).then(|| {
                    (
                        id,
                        inspect(
                            Profiled {
                                layout,
                                transfers,
                                counts,
                            },
                            &own,
                        ),
                    )
                })
            };
            BoltGraph::of_parts(binary, function, code, None, &own)
                .into_iter()
                .filter_map(of_part)
                .collect::<Vec<_>>()
        };
    let mut results: Vec<_> = functions
        .iter()
        .collect::<Vec<_>>()
        .into_par_iter()
        .flat_map_iter(of_function)
        .collect();
    results.sort_by_key(|(id, _)| *id);
    results.into_iter().map(|(_, result)| result).collect()
}

fn count_as_bolt(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    wanted: Option<Res<WantOpcodes>>,
    functions: Functions,
    records: Query<(&BranchRecord, &RecordStatus)>,
    mut view: ResMut<BoltView>,
) {
    let results = each_profiled(
        &binary,
        &inputs,
        &functions,
        &records,
        |Profiled {
             layout,
             transfers,
             counts,
         },
         _| {
            let (mut counters, mut opcodes) = (Counters::default(), Vec::new());
            for block in (0..layout.blocks.len())
                .filter(|block| layout.obstacle.is_none() && counts.blocks[*block] > 0)
            {
                add_block(&mut counters, &layout, &counts, block);
                let instructions = layout.code[layout.blocks[block].range.clone()]
                    .iter()
                    .filter(|_| wanted.is_some());
                opcodes.extend(instructions.map(|it| {
                    (
                        binary.mnemonic(it),
                        layout.start_of(block),
                        counts.blocks[block],
                    )
                }));
            }
            if layout.part.kind == FunctionKind::Veneer
                && layout.obstacle.is_none()
                && layout.code.len() == 3
            {
                counters.add(Counter::VeneerCalls, counts.executions);
            }
            let own = transfers
                .iter()
                .filter(|transfer| transfer.from.is_some_and(|from| layout.part.contains(from)));
            let function = BoltFunction {
                id: layout.part.id,
                executions: counts.executions,
                obstacle: layout.obstacle,
                is_stale: counts.is_stale,
                weight: own.fold(0, |sum, transfer| sum.saturating_add(transfer.count)),
                counters: dyno::with_totals(counters),
            };
            (function, opcodes)
        },
    );
    view.opcodes = wanted.map(|places| {
        let mut histogram = Histogram::new(places.0);
        results
            .iter()
            .flat_map(|(_, opcodes)| opcodes)
            .for_each(|(mnemonic, place, count)| histogram.add(mnemonic, *place, *count));
        histogram
    });
    view.functions = results.into_iter().map(|(function, _)| function).collect();
    view.totals = view
        .functions
        .iter()
        .map(|function| &function.counters)
        .sum();
}

fn add_block(counters: &mut Counters, layout: &BoltGraph, counts: &Counts, index: usize) {
    let (block, edges, last) = (
        &layout.blocks[index],
        &counts.edges[index],
        layout.last_of(index),
    );
    let one = InstructionMix {
        instructions: 1,
        ..InstructionMix::default()
    };
    let (mut mix, mut own) = (
        mix::of_range(layout, block.range.clone()),
        BlockCounts::whole(counts.blocks[index], Evidence::Recorded),
    );
    let terminator = match (layout.branch_of(index), &block.successors[..]) {
        (Exit::Conditional(_), [taken, _]) => {
            own.taken = edges[0].count;
            if layout.exits[block.range.end - 1] != layout.branch_of(index) {
                counters.add(Counter::UnconditionalBranches, edges[1].count);
            }
            if *taken > index {
                Terminator::ForwardBranch
            } else {
                Terminator::BackwardBranch
            }
        }
        // It falls off the function's end, so BOLT deletes it.
        (Exit::Conditional(_), _) => {
            mix = mix - one;
            Terminator::FallThrough
        }
        (Exit::ConditionalTailCall, _) => {
            own.taken = counts.tail_calls[index];
            let added = BlockShape {
                mix: mix::of_instruction(layout.binary, last, true),
                terminator: Terminator::DeadEnd,
            };
            dyno::add_block(
                counters,
                &added,
                &BlockCounts::whole(own.taken, Evidence::Recorded),
                &[],
            );
            Terminator::ForwardBranch
        }
        (Exit::Jump(_), _) => Terminator::Jump,
        (Exit::Table(_), _) => Terminator::JumpTable,
        // It runs off the function's end, so BOLT adds a `ret`.
        (Exit::None | Exit::Erased, []) if !last.flow().is_call() => {
            mix = mix + one;
            Terminator::DeadEnd
        }
        _ => Terminator::FallThrough,
    };
    dyno::add_block(counters, &BlockShape { mix, terminator }, &own, &[]);
}
