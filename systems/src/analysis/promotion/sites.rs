//! Finds the indirect sites of the true view, and decides on them.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, BranchRecord, CountSteps, EdgeKind, Edges, Flow,
    Function, FunctionKind, Instruction, Instructions, RecordKind, Terminator,
};
use rayon::prelude::*;

use super::{Options, Plan, PlannedSite, Site, SiteKind, Target, decide, inspect};
use crate::binary::{Binary, FunctionEntities};
use crate::bolt_model::graph::BoltGraph;
use crate::code::{Code, Structure, mix_of};
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::FunctionRecords;

type Profiled<'a> = (
    &'a Function,
    &'a Instructions,
    &'a Structure,
    &'a Blocks,
    &'a Edges,
    &'a CountSteps,
    &'a FunctionRecords,
);

pub fn plan(
    binary: Res<Binary>,
    options: Res<Options>,
    entities: Res<FunctionEntities>,
    functions: Query<Profiled>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    records: Query<(&BranchRecord, &Attachment)>,
    instructions: Query<&Instruction>,
    mut plan: ResMut<Plan>,
) {
    let sites_of = |function: &Function| {
        let Ok((_, code, structure, members, edges, steps, own)) =
            functions.get(entities.get(function.id))
        else {
            return Vec::new();
        };
        let own = own
            .leaving
            .iter()
            .filter_map(|entity| records.get(*entity).ok());
        let is_indirect = |at: u32| {
            code.get(at as usize)
                .and_then(|entity| instructions.get(entity).ok())
                .is_some_and(|it| matches!(it.flow(), Flow::IndirectCall | Flow::IndirectJump))
        };
        let transfers = own.clone().filter(|(_, it)| {
            matches!(
                it.role,
                BranchRole::Call | BranchRole::TailCall | BranchRole::Jump
            )
        });
        let mut transfers: Vec<_> = transfers
            .filter_map(|(record, it)| Some((it.from?.instruction, record, it.role)))
            .filter(|it| is_indirect(it.0))
            .collect();
        if transfers.is_empty() || function.kind != FunctionKind::Function {
            return Vec::new();
        }
        let code = instructions
            .iter_many(code.iter())
            .matched()
            .copied()
            .collect();
        let code = &Code::from_instructions(&binary, function.id, code);
        transfers.sort_by_key(|(site, record, _)| (*site, record.to.here()));
        let memory: Vec<&BranchRecord> = own
            .map(|(record, _)| record)
            .filter(|record| record.kind == RecordKind::Memory)
            .collect();
        let blocks: Vec<_> = members
            .iter()
            .filter_map(|entity| blocks.get(entity).ok())
            .collect();
        let finder = Finder {
            binary: &binary,
            options: &options,
            function,
            code,
            structure,
            blocks: &blocks,
            edges,
            steps,
            memory: &memory,
        };
        let sites = transfers
            .chunk_by(|a, b| a.0 == b.0)
            .filter_map(|transfers| finder.site(transfers));
        let layouts = BoltGraph::of_parts(&binary, function, code, None, &[]);
        sites
            .map(|site| {
                (
                    crate::bolt_model::graph::obstacle_of(
                        &layouts,
                        site.address,
                        options.jump_tables_by_target,
                    ),
                    site,
                )
            })
            .collect()
    };
    let (obstacles, sites): (Vec<_>, Vec<_>) = binary
        .functions()
        .par_iter()
        .flat_map_iter(sites_of)
        .unzip();
    binary.image().release_all();
    let decisions = decide(&binary, &sites, &options, false);
    let planned = sites.into_iter().zip(decisions).zip(obstacles);
    plan.sites = planned
        .map(|((site, decision), bolt_obstacle)| PlannedSite {
            site,
            decision,
            bolt_obstacle,
        })
        .collect();
    plan.sites.sort_by_cached_key(|it| {
        (
            Reverse(it.decision.saved()),
            Reverse(it.site.total()),
            it.site.address,
        )
    });
}

struct Finder<'a> {
    binary: &'a Binary,
    options: &'a Options,
    function: &'a Function,
    code: &'a Code,
    structure: &'a Structure,
    blocks: &'a [(&'a Block, &'a BlockShape, &'a BlockCounts)],
    edges: &'a Edges,
    steps: &'a CountSteps,
    memory: &'a [&'a BranchRecord],
}

impl Finder<'_> {
    /// `transfers` are the records of one instruction, by target.
    fn site(&self, transfers: &[(u32, &BranchRecord, BranchRole)]) -> Option<Site> {
        let (binary, at) = (self.binary, transfers[0].0 as usize);
        let (instruction, number) = (
            &self.code[at],
            self.blocks
                .partition_point(|(block, ..)| block.instructions().end <= at),
        );
        let (block, shape, counts) = self.blocks[number];
        let kind = match instruction.flow() {
            // Only the loader decides where a GOT slot points.
            _ if instruction
                .reference()
                .is_some_and(|slot| binary.is_got(slot))
                || self.is_loaded_from_got(block, at) =>
            {
                return None;
            }
            Flow::IndirectCall => SiteKind::Call,
            _ if transfers.iter().any(|(.., role)| *role == BranchRole::Jump) => {
                SiteKind::JumpTable
            }
            _ => SiteKind::TailCall,
        };
        let executions = self
            .steps
            .executions_at(number, counts, at)
            .filter(|_| self.options.considers(kind))?;
        let mut site = Site::new(
            instruction,
            self.function.id,
            kind,
            executions,
            mix_of(binary, &self.code[at..=at]),
        );
        let promotable = |(_, record, role): &(u32, &BranchRecord, BranchRole)| {
            record
                .to
                .here()
                .filter(|_| kind != SiteKind::JumpTable || *role == BranchRole::Jump)
        };
        for equals in transfers.chunk_by(|a, b| promotable(a) == promotable(b)) {
            let sum = |field: fn(&BranchRecord) -> i64| {
                equals
                    .iter()
                    .map(|(_, record, _)| field(record))
                    .fold(0, i64::saturating_add)
            };
            site.targets.push(Target {
                address: promotable(&equals[0]),
                count: sum(|it| it.count),
                mispredicts: sum(|it| it.mispredicts),
                indices: Vec::new(),
            });
        }
        if kind != SiteKind::JumpTable {
            // BOLT breaks ties by name.
            site.targets.sort_by_cached_key(|target| {
                target
                    .address
                    .and_then(|it| binary.function_at(it))
                    .map(|it| binary.name(it.id))
            });
            site.method = inspect::virtual_call(
                binary,
                &self.code[block.instructions().start..=at],
                self.memory,
            );
            return Some(site);
        }
        site.is_unresolved = shape.terminator != Terminator::JumpTable;
        if let ([table], false) = (
            self.structure.tables_of(at),
            self.options.jump_tables_by_target,
        ) && let Some(address) = table.address
        {
            for target in &mut site.targets {
                let position = target
                    .address
                    .and_then(|address| self.code.index_of(address))
                    .map(|position| position as u32);
                target.indices = (0..)
                    .zip(&table.targets)
                    .filter(|(_, to)| position.is_some() && **to == position)
                    .map(|(index, _)| index)
                    .collect();
            }
            site.compares_index = true;
            site.hot_indices = inspect::table_accesses(
                self.memory,
                self.code[table.load].address(),
                address,
                table.entry_bytes,
            );
        }
        let successors = |block: usize| {
            self.edges
                .leaving(block)
                .iter()
                .filter(|edge| edge.kind != EdgeKind::Exception)
                .map(|edge| edge.to as usize)
                .collect()
        };
        site.are_flags_live = inspect::are_flags_live(binary, successors(number), |block| {
            (
                &self.code[self.blocks[block].0.instructions()],
                successors(block),
            )
        });
        Some(site)
    }

    /// AArch64, and x86 code that keeps a callee in a register, load the slot first.
    fn is_loaded_from_got(&self, block: &Block, at: usize) -> bool {
        use crate::isa::{Operation, Place};
        let definition = |register, before: usize| {
            let effects = (block.instructions().start..before)
                .rev()
                .map(|at| (at, self.binary.effect(&self.code[at])));
            effects
                .into_iter()
                .find(|(_, effect)| effect.writes(register))
                .map(|(at, effect)| (at, effect.operation))
        };
        let slot = || {
            let Operation::Transfer(Place::Register(callee)) =
                self.binary.effect(&self.code[at]).operation
            else {
                return None;
            };
            let (
                load,
                Operation::Copy {
                    from: Place::Memory(memory),
                    ..
                },
            ) = definition(callee, at)?
            else {
                return None;
            };
            let page = match memory.base.map(|base| definition(base, load)) {
                None => 0,
                Some(Some((_, Operation::Sum { terms, .. })))
                    if terms.base.or(terms.index).is_none() =>
                {
                    terms.displacement
                }
                Some(_) => return None,
            };
            Some(dynoscope_schemas::Address(
                page.wrapping_add(memory.displacement) as u64,
            ))
        };
        slot().is_some_and(|slot| self.binary.is_got(slot))
    }
}
