//! Finds the indirect sites of the true view, and their targets.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    BranchRecord, EdgeKind, Flow, Function, FunctionId, FunctionKind, Instruction, RecordKind,
    Terminator,
};
use rustc_hash::FxHashMap;

use super::inspect;
use super::options::Options;
use super::original::{OriginalFunction, OriginalFunctions};
use super::site::{Site, SiteKind, Target};
use crate::binary::{Binary, FunctionEntities};
use crate::bolt_model::graph::{BoltGraph, promotion_obstacle};
use crate::code::{JumpTable, Structure, mix_of};
use crate::count::{DecodedCode, Quality};
use crate::resolve::attachment::{Attachment, BranchRole, InstructionRef};
use crate::resolve::records::FunctionRecords;

/// Bytes in a retpoline thunk, with its padding.
const MAX_THUNK_SIZE: u32 = 32;

/// All that finding sites reads.
#[derive(SystemParam)]
pub struct SiteSearch<'w, 's> {
    binary: Res<'w, Binary>,
    options: Res<'w, Options>,
    entities: Res<'w, FunctionEntities>,
    originals: OriginalFunctions<'w, 's>,
    profiled: Query<'w, 's, (&'static Structure, &'static FunctionRecords)>,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
    decoded: DecodedCode<'w, 's>,
    quality: Res<'w, Quality>,
}

pub struct FoundSite {
    pub site: Site,
    pub bolt_obstacle: Option<String>,
}

/// A record that starts in a function.
type Leaving<'a> = (&'a BranchRecord, &'a Attachment);

/// A record of an indirect call or jump.
struct IndirectTransfer<'a> {
    /// The position of that instruction in its function.
    source: usize,
    record: &'a BranchRecord,
    role: BranchRole,
    route: Route,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Plain,
    /// The source is the only instruction that went through a retpoline thunk.
    OwnThunk,
    /// The source is the `ret` of a thunk that others share, so the profile mixes their targets.
    SharedThunk,
}

impl SiteSearch<'_, '_> {
    /// The function's sites, in the order of its instructions.
    pub fn sites_of(&self, function: &Function) -> Vec<FoundSite> {
        if function.kind != FunctionKind::Function {
            return Vec::new();
        }
        let entity = self.entities.get(function.id);
        let Ok((structure, records)) = self.profiled.get(entity) else {
            return Vec::new();
        };

        // Most functions have no site, and their blocks need not be gathered.
        let leaving = self.transfers_from(records);
        let mut transfers = indirect_transfers(&leaving, &self.decoded.code_of(function.id));
        transfers.extend(self.retpoline_transfers(function, &leaving));
        transfers.sort_by_key(|transfer| (transfer.source, transfer.record.to.here()));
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
            memory: memory_records(&leaving),
            is_exact: !self.quality.is_estimated(),
        };
        let graphs = BoltGraph::of_parts(&self.binary, function, &original.code, None, &[]);
        let by_target = self.options.jump_tables_by_target;
        transfers
            .chunk_by(|left, right| left.source == right.source)
            .filter_map(|transfers| {
                let site = reader.site(transfers)?;
                let bolt_obstacle = match transfers[0].route {
                    Route::Plain => promotion_obstacle(&graphs, site.address, by_target),
                    _ => Some("BOLT does not look through a retpoline".to_owned()),
                };
                Some(FoundSite {
                    site,
                    bolt_obstacle,
                })
            })
            .collect()
    }

    /// A function's branches and memory accesses. Counts of instructions are most of an exact profile.
    fn transfers_from(&self, records: &FunctionRecords) -> Vec<Leaving<'_>> {
        let leaving = self.records.iter_many(&records.leaving).matched();
        leaving
            .filter(|(record, _)| matches!(record.kind, RecordKind::Branch | RecordKind::Memory))
            .collect()
    }

    /// The transfers that a function made through retpolines, or that others made through it.
    fn retpoline_transfers<'a>(
        &'a self,
        function: &Function,
        leaving: &[Leaving<'a>],
    ) -> Vec<IndirectTransfer<'a>> {
        let mut transfers = Vec::new();
        let mut add = |source: InstructionRef, record, route| {
            let source = source.instruction as usize;
            transfers.push(IndirectTransfer {
                source,
                record,
                role: BranchRole::TailCall,
                route,
            });
        };

        if self.sole_user(function.id).is_none() {
            for (source, record) in self.retpoline_jumps(leaving) {
                add(source, record, Route::SharedThunk);
            }
        }
        for (_, attachment) in leaving {
            if let Some(callee) = attachment.to.filter(|to| to.instruction == 0)
                && let Some((user, thunk_records)) = self.sole_user(callee.function)
                && attachment.from == Some(user)
            {
                for (_, record) in self.retpoline_jumps(&self.transfers_from(thunk_records)) {
                    add(user, record, Route::OwnThunk);
                }
            }
        }
        transfers
    }

    /// If a function may be a thunk and one instruction alone led to it, that instruction and the
    /// thunk's records.
    fn sole_user(&self, function: FunctionId) -> Option<(InstructionRef, &FunctionRecords)> {
        if self.binary.function(function).size > MAX_THUNK_SIZE {
            return None;
        }
        let (_, records) = self.profiled.get(self.entities.get(function)).ok()?;
        let [arrival] = records.arriving[..] else {
            return None;
        };
        let (_, attachment) = self.records.get(arrival).ok()?;
        Some((attachment.from?, records))
    }

    /// The records of a function's `ret` instructions that are no returns.
    fn retpoline_jumps<'a>(
        &self,
        leaving: &[Leaving<'a>],
    ) -> Vec<(InstructionRef, &'a BranchRecord)> {
        let mut jumps = Vec::new();
        for &(record, attachment) in leaving {
            if attachment.role() == BranchRole::TailCall
                && let Some(source) = attachment.from
                && record
                    .from
                    .here()
                    .is_some_and(|from| self.binary.is_return(from))
            {
                jumps.push((source, record));
            }
        }
        jumps
    }
}

/// The records of a function's indirect calls and jumps.
fn indirect_transfers<'a>(
    leaving: &[Leaving<'a>],
    code: &[Instruction],
) -> Vec<IndirectTransfer<'a>> {
    let mut transfers = Vec::new();
    for (record, attachment) in leaving {
        let role = attachment.role();
        if matches!(
            role,
            BranchRole::Call | BranchRole::TailCall | BranchRole::Jump
        ) && let Some(from) = attachment.from
            && code.get(from.instruction as usize).is_some_and(is_indirect)
        {
            transfers.push(IndirectTransfer {
                source: from.instruction as usize,
                record,
                role,
                route: Route::Plain,
            });
        }
    }
    transfers
}

fn memory_records<'a>(leaving: &[Leaving<'a>]) -> Vec<&'a BranchRecord> {
    let records = leaving.iter().map(|(record, _)| *record);
    records
        .filter(|record| record.kind == RecordKind::Memory)
        .collect()
}

fn is_indirect(instruction: &Instruction) -> bool {
    matches!(instruction.flow(), Flow::IndirectCall | Flow::IndirectJump)
}

/// Describes the sites of one function.
struct SiteReader<'a> {
    binary: &'a Binary,
    options: &'a Options,
    id: FunctionId,
    function: &'a OriginalFunction<'a>,
    structure: &'a Structure,
    memory: Vec<&'a BranchRecord>,
    is_exact: bool,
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
        site.is_shared_thunk = transfers[0].route == Route::SharedThunk;
        if self.is_exact {
            add_unrecorded_transfers(&mut site);
        }

        if kind == SiteKind::JumpTable {
            site.is_unresolved = blocks[block].shape.terminator != Terminator::JumpTable;
            site.are_flags_live = self.are_flags_live_after(block);
            self.add_table_entries(&mut site, position);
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

    /// Where the jump goes through exactly one table, its entries tell each target's cases, and
    /// guards can compare the index.
    fn add_table_entries(&self, site: &mut Site, position: usize) {
        let [table] = self.structure.tables_of(position) else {
            return;
        };
        let Some(table_address) = table.address else {
            return;
        };

        site.compares_index = !self.options.jump_tables_by_target;
        let mut indices = indices_by_position(table);
        for target in &mut site.targets {
            if let Some(address) = target.address
                && let Some(position) = self.function.code.position_of(address)
            {
                let indices = indices.remove(&position).unwrap_or_default();
                if let Some(first) = table.first_value {
                    let values = indices.iter().map(|index| first + i64::from(*index));
                    target.case_values = values.collect();
                }
                if site.compares_index {
                    target.indices = indices;
                }
            }
        }
        if site.compares_index {
            let load = self.function.code[table.load].address();
            site.hot_indices =
                inspect::table_accesses(&self.memory, load, table_address, table.entry_bytes);
        }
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

/// The indices of the entries that lead to each instruction.
fn indices_by_position(table: &JumpTable) -> FxHashMap<usize, Vec<u32>> {
    let mut indices: FxHashMap<usize, Vec<u32>> = FxHashMap::default();
    for (index, entry) in (0..).zip(&table.targets) {
        if let Some(position) = entry {
            indices.entry(*position as usize).or_default().push(index);
        }
    }
    indices
}

fn site_kind(instruction: &Instruction, transfers: &[IndirectTransfer]) -> SiteKind {
    let stays_in_function = transfers
        .iter()
        .any(|transfer| transfer.role == BranchRole::Jump);
    if instruction.flow().is_call() {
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
            _ => targets.push(Target::new(address, record.count, record.mispredicts)),
        }
    }
    targets
}

/// callgrind leaves out the jumps that it takes for returns. Without them, the other targets would
/// seem to take a larger share.
fn add_unrecorded_transfers(site: &mut Site) {
    let unrecorded = site.executions - site.total();
    if unrecorded <= 0 {
        return;
    }
    match site
        .targets
        .iter_mut()
        .find(|target| target.address.is_none())
    {
        Some(unknown) => unknown.count += unrecorded,
        None => site.targets.insert(0, Target::new(None, unrecorded, 0)),
    }
}
