//! What the code around a site, and memory records, say about how it can be guarded.

use dynoscope_schemas::{Address, BranchRecord, Instruction};
use rustc_hash::FxHashSet;

use super::Target;
use crate::binary::{Binary, Slot};
use crate::isa::{Operation, Place};

/// A call through a slot of a vtable.
pub struct Method {
    /// The slot is loaded by an instruction of its own, which can then move to the fallback.
    pub has_own_load: bool,
    /// The callees whose vtable a memory record showed.
    callees: Vec<Address>,
}

impl Method {
    pub fn has_vtable_for(&self, target: &Target) -> bool {
        target
            .address
            .is_some_and(|callee| self.callees.contains(&callee))
    }
}

/// `block` runs up to and including the call.
pub fn virtual_call(
    binary: &Binary,
    block: &[Instruction],
    memory: &[&BranchRecord],
) -> Option<Method> {
    let (call, before) = block.split_last().filter(|_| !memory.is_empty())?;
    let (load, slot) = match binary.effect(call).operation {
        Operation::Transfer(Place::Memory(slot)) => (before.len(), slot),
        Operation::Transfer(Place::Register(callee)) => {
            let load = before
                .iter()
                .rposition(|instruction| binary.effect(instruction).writes(callee))?;
            let Operation::Copy {
                from: Place::Memory(slot),
                ..
            } = binary.effect(&before[load]).operation
            else {
                return None;
            };
            (load, slot)
        }
        _ => return None,
    };
    let vtable = slot
        .base
        .filter(|base| slot.index.is_none() && !binary.isa().stack_registers().contains(base))?;
    let survives = before.iter().skip(load).all(|instruction| {
        !binary.effect(instruction).writes(vtable) && !instruction.flow().is_call()
    });
    let slots = memory
        .iter()
        .filter(|record| survives && record.from.here() == Some(block[load].address()))
        .filter_map(|record| record.to.here());
    let in_vtable = slots.filter(|address| {
        binary
            .symbols()
            .data_at(*address + slot.displacement.wrapping_neg() as u64)
            .is_some()
    });
    Some(Method {
        has_own_load: load < before.len(),
        callees: in_vtable
            .filter_map(|it| binary.slot(it).and_then(Slot::address))
            .collect(),
    })
}

/// Each index that the instruction at `load` was seen to read, with how often.
pub fn table_accesses(
    memory: &[&BranchRecord],
    load: Address,
    table: Address,
    entry_bytes: u8,
) -> Vec<(u32, i64)> {
    let index_of = |record: &BranchRecord| {
        u32::try_from((record.to.here()? - table) / u64::from(entry_bytes)).ok()
    };
    memory
        .iter()
        .filter(|record| record.from.here() == Some(load))
        .filter_map(|record| Some((index_of(record)?, record.count)))
        .collect()
}

/// Whether some path from these blocks reads the flags before it sets them. `block` gives code and successors.
pub fn are_flags_live<'a>(
    binary: &Binary,
    mut pending: Vec<usize>,
    block: impl Fn(usize) -> (&'a [Instruction], Vec<usize>),
) -> bool {
    let mut visited = FxHashSet::default();
    while let Some(index) = pending.pop() {
        if visited.insert(index) {
            let (code, successors) = block(index);
            match code
                .iter()
                .map(|instruction| binary.effect(instruction))
                .find(|effect| effect.reads_flags || effect.writes_flags)
            {
                Some(effect) if effect.reads_flags => return true,
                Some(_) => {}
                None => pending.extend(successors),
            }
        }
    }
    false
}
