//! Finds the indirect sites of the true view, and their targets.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Address, BranchRecord, EdgeKind, Flow, Function, FunctionId, FunctionKind, Instruction,
    Instructions, RecordKind, Terminator,
};

use super::inspect;
use super::options::Options;
use super::original::{OriginalFunction, OriginalFunctions};
use super::site::{Site, SiteKind, Target};
use crate::binary::{Binary, FunctionEntities};
use crate::bolt_model::graph::{BoltGraph, promotion_obstacle};
use crate::code::{JumpTable, Structure, mix_of};
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::FunctionRecords;

/// All that finding sites reads.
#[derive(SystemParam)]
pub struct SiteSearch<'w, 's> {
    binary: Res<'w, Binary>,
    options: Res<'w, Options>,
    entities: Res<'w, FunctionEntities>,
    originals: OriginalFunctions<'w, 's>,
    profiled: Query<
        'w,
        's,
        (
            &'static Instructions,
            &'static Structure,
            &'static FunctionRecords,
        ),
    >,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
    instructions: Query<'w, 's, &'static Instruction>,
}

pub struct FoundSite {
    pub site: Site,
    pub bolt_obstacle: Option<String>,
}

/// A record of an indirect call or jump.
struct IndirectTransfer<'a> {
    /// The position of that instruction in its function.
    source: usize,
    record: &'a BranchRecord,
    role: BranchRole,
}

impl SiteSearch<'_, '_> {
    /// The function's sites, in the order of its instructions.
    pub fn sites_of(&self, function: &Function) -> Vec<FoundSite> {
        if function.kind != FunctionKind::Function {
            return Vec::new();
        }
        let entity = self.entities.get(function.id);
        let Ok((instructions, structure, records)) = self.profiled.get(entity) else {
            return Vec::new();
        };

        // Most functions have no site, and their code need not be gathered.
        let transfers = self.indirect_transfers(records, instructions);
        if transfers.is_empty() {
            return Vec::new();
        }
        let Some(original) = self.originals.gather(function.id) else {
            return Vec::new();
        };

        let reader = SiteReader {
            binary: &self.binary,
            options: &self.options,
            id: function.id,
            function: &original,
            structure,
            memory: self.memory_records(records),
        };
        let graphs = BoltGraph::of_parts(&self.binary, function, &original.code, None, &[]);
        let by_target = self.options.jump_tables_by_target;
        transfers
            .chunk_by(|left, right| left.source == right.source)
            .filter_map(|transfers| reader.site(transfers))
            .map(|site| FoundSite {
                bolt_obstacle: promotion_obstacle(&graphs, site.address, by_target),
                site,
            })
            .collect()
    }

    /// The records of a function's indirect calls and jumps, by source and then by target.
    fn indirect_transfers(
        &self,
        records: &FunctionRecords,
        instructions: &Instructions,
    ) -> Vec<IndirectTransfer<'_>> {
        let mut transfers = Vec::new();
        for (record, attachment) in self.records.iter_many(&records.leaving).matched() {
            let role = attachment.role();
            if matches!(
                role,
                BranchRole::Call | BranchRole::TailCall | BranchRole::Jump
            ) && let Some(from) = attachment.from
                && self.is_indirect(instructions, from.instruction as usize)
            {
                transfers.push(IndirectTransfer {
                    source: from.instruction as usize,
                    record,
                    role,
                });
            }
        }
        transfers.sort_by_key(|transfer| (transfer.source, transfer.record.to.here()));
        transfers
    }

    fn is_indirect(&self, instructions: &Instructions, position: usize) -> bool {
        let flow = instructions
            .get(position)
            .and_then(|entity| self.instructions.get(entity).ok())
            .map(Instruction::flow);
        matches!(flow, Some(Flow::IndirectCall | Flow::IndirectJump))
    }

    fn memory_records(&self, records: &FunctionRecords) -> Vec<&BranchRecord> {
        self.records
            .iter_many(&records.leaving)
            .matched()
            .map(|(record, _)| record)
            .filter(|record| record.kind == RecordKind::Memory)
            .collect()
    }
}

/// Describes the sites of one function.
struct SiteReader<'a> {
    binary: &'a Binary,
    options: &'a Options,
    id: FunctionId,
    function: &'a OriginalFunction<'a>,
    structure: &'a Structure,
    memory: Vec<&'a BranchRecord>,
}

impl SiteReader<'_> {
    /// The site that all of `transfers` leave from, unless it is no candidate.
    fn site(&self, transfers: &[IndirectTransfer]) -> Option<Site> {
        let OriginalFunction { code, blocks, .. } = self.function;
        let position = transfers[0].source;
        let block = blocks.partition_point(|each| each.block.instructions().end <= position);
        let up_to_site = &code[blocks[block].block.instructions().start..=position];

        let kind = site_kind(&code[position], transfers);
        if !self.options.considers(kind) || inspect::goes_through_got(self.binary, up_to_site) {
            return None;
        }

        let executions = self.function.executions_at(block, position)?;
        let mix = mix_of(self.binary, &code[position..=position]);
        let mut site = Site::new(&code[position], self.id, kind, executions, mix);
        site.targets = targets_of(kind, transfers);

        if kind == SiteKind::JumpTable {
            site.is_unresolved = blocks[block].shape.terminator != Terminator::JumpTable;
            site.are_flags_live = self.are_flags_live_after(block);
            self.compare_index_if_possible(&mut site, position);
        } else {
            self.sort_by_name(&mut site.targets);
            site.method = inspect::virtual_call(self.binary, up_to_site, &self.memory);
        }
        Some(site)
    }

    /// BOLT breaks ties between callees by name.
    fn sort_by_name(&self, targets: &mut [Target]) {
        targets.sort_by_cached_key(|target| {
            let callee = self.binary.function_at(target.address?)?;
            Some(self.binary.name(callee.id))
        });
    }

    /// Guards can compare the index where the jump goes through exactly one table.
    fn compare_index_if_possible(&self, site: &mut Site, position: usize) {
        if self.options.jump_tables_by_target {
            return;
        }
        let [table] = self.structure.tables_of(position) else {
            return;
        };
        let Some(table_address) = table.address else {
            return;
        };

        site.compares_index = true;
        for target in &mut site.targets {
            if let Some(address) = target.address {
                target.indices = self.indices_leading_to(table, address);
            }
        }
        let load = self.function.code[table.load].address();
        site.hot_indices =
            inspect::table_accesses(&self.memory, load, table_address, table.entry_bytes);
    }

    fn indices_leading_to(&self, table: &JumpTable, target: Address) -> Vec<u32> {
        let Some(position) = self.function.code.position_of(target) else {
            return Vec::new();
        };
        (0..)
            .zip(&table.targets)
            .filter(|(_, entry)| **entry == Some(position as u32))
            .map(|(index, _)| index)
            .collect()
    }

    fn are_flags_live_after(&self, block: usize) -> bool {
        let OriginalFunction { code, blocks, .. } = self.function;
        inspect::are_flags_live(self.binary, self.successors(block), |block| {
            let instructions = blocks[block].block.instructions();
            (&code[instructions], self.successors(block))
        })
    }

    fn successors(&self, block: usize) -> Vec<usize> {
        let leaving = self.function.edges.leaving(block);
        leaving
            .iter()
            .filter(|edge| edge.kind != EdgeKind::Exception)
            .map(|edge| edge.to as usize)
            .collect()
    }
}

fn site_kind(instruction: &Instruction, transfers: &[IndirectTransfer]) -> SiteKind {
    let stays_in_function = transfers
        .iter()
        .any(|transfer| transfer.role == BranchRole::Jump);
    if instruction.flow() == Flow::IndirectCall {
        SiteKind::Call
    } else if stays_in_function {
        SiteKind::JumpTable
    } else {
        SiteKind::TailCall
    }
}

/// Sums the transfers, which are sorted by target, into one [`Target`] for each.
fn targets_of(kind: SiteKind, transfers: &[IndirectTransfer]) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    for IndirectTransfer { record, role, .. } in transfers {
        // A jump table's guard branches to a block, so it cannot leave the function.
        let can_guard = kind != SiteKind::JumpTable || *role == BranchRole::Jump;
        let address = if can_guard { record.to.here() } else { None };

        match targets.last_mut() {
            Some(last) if last.address == address => {
                last.count = last.count.saturating_add(record.count);
                last.mispredicts = last.mispredicts.saturating_add(record.mispredicts);
            }
            _ => targets.push(Target {
                address,
                count: record.count,
                mispredicts: record.mispredicts,
                indices: Vec::new(),
            }),
        }
    }
    targets
}
