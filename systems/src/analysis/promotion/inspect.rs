//! What the code around a site, and memory records, say about how it can be guarded.
//!
//! Throughout, `block` is the site's block up to and including the site.

use dynoscope_schemas::{Address, BranchRecord, Instruction};
use rustc_hash::FxHashSet;

use crate::binary::{Binary, Slot};
use crate::isa::{Memory, Operation, Place, Register};

/// A call through a slot of a vtable.
#[derive(Debug)]
pub struct VirtualCall {
    /// An instruction before the call loads the slot, and can move to the fallback.
    pub has_separate_load: bool,
    /// The callees whose vtable a memory record showed.
    callees: Vec<Address>,
}

impl VirtualCall {
    pub fn has_vtable_for(&self, callee: Address) -> bool {
        self.callees.contains(&callee)
    }
}

/// The site as a virtual call, if it has that shape and its function has `memory` records.
pub fn virtual_call(
    binary: &Binary,
    block: &[Instruction],
    memory: &[&BranchRecord],
) -> Option<VirtualCall> {
    if memory.is_empty() {
        return None;
    }
    let CalleeLoad { position, slot } = callee_load(binary, block)?;
    let vtable_register = slot.base?;
    if slot.index.is_some() || binary.isa().stack_registers().contains(&vtable_register) {
        return None;
    }

    // The guards take the call's place, so the vtable must still be in its register there.
    let before_call = &block[position..block.len() - 1];
    let is_overwritten = before_call.iter().any(|instruction| {
        binary.effect(instruction).writes(vtable_register) || instruction.flow().is_call()
    });
    let callees = if is_overwritten {
        Vec::new()
    } else {
        callees_in_vtables(binary, memory, block[position].address(), slot.displacement)
    };

    Some(VirtualCall {
        has_separate_load: !before_call.is_empty(),
        callees,
    })
}

/// The callees in the slots that the instruction at `load` was seen to read, where a data symbol
/// lies `slot_offset` bytes before the slot.
fn callees_in_vtables(
    binary: &Binary,
    memory: &[&BranchRecord],
    load: Address,
    slot_offset: i64,
) -> Vec<Address> {
    memory
        .iter()
        .filter(|record| record.from.here() == Some(load))
        .filter_map(|record| record.to.here())
        .filter(|slot| {
            let vtable = *slot + slot_offset.wrapping_neg() as u64;
            binary.symbols().data_at(vtable).is_some()
        })
        .filter_map(|slot| binary.slot(slot).and_then(Slot::address))
        .collect()
}

/// Whether the site takes its callee from a GOT slot, which only the loader fills in.
pub fn goes_through_got(binary: &Binary, block: &[Instruction]) -> bool {
    let named_slot = block.last().and_then(Instruction::reference);
    named_slot.is_some_and(|slot| binary.is_got(slot))
        || fixed_slot_loaded_first(binary, block).is_some_and(|slot| binary.is_got(slot))
}

/// The fixed address that an instruction before the site loads the callee from. AArch64 has no
/// other way, and builds the page's address before that.
fn fixed_slot_loaded_first(binary: &Binary, block: &[Instruction]) -> Option<Address> {
    let CalleeLoad { position, slot } = callee_load(binary, block)?;
    if position == block.len() - 1 {
        return None;
    }
    let page = match slot.base {
        Some(base) => constant_in(binary, &block[..position], base)?,
        None => 0,
    };
    Some(Address(page.wrapping_add(slot.displacement) as u64))
}

/// The instruction that reads a site's callee from memory.
struct CalleeLoad {
    /// Its position in the block. It may be the site itself.
    position: usize,
    slot: Memory,
}

fn callee_load(binary: &Binary, block: &[Instruction]) -> Option<CalleeLoad> {
    let (site, before) = block.split_last()?;
    let (position, source) = match binary.effect(site).operation {
        Operation::Transfer(Place::Register(callee)) => match last_write(binary, before, callee)? {
            (position, Operation::Copy { from, .. }) => (position, from),
            _ => return None,
        },
        Operation::Transfer(operand) => (before.len(), operand),
        _ => return None,
    };
    match source {
        Place::Memory(slot) => Some(CalleeLoad { position, slot }),
        Place::Register(_) => None,
    }
}

/// The constant that `code` leaves in the register.
fn constant_in(binary: &Binary, code: &[Instruction], register: Register) -> Option<i64> {
    let (_, Operation::Sum { terms, .. }) = last_write(binary, code, register)? else {
        return None;
    };
    let is_constant = terms.base.is_none() && terms.index.is_none();
    is_constant.then_some(terms.displacement)
}

/// The position and the operation of the last instruction that writes the register.
fn last_write(
    binary: &Binary,
    code: &[Instruction],
    register: Register,
) -> Option<(usize, Operation)> {
    for (position, instruction) in code.iter().enumerate().rev() {
        let effect = binary.effect(instruction);
        if effect.writes(register) {
            return Some((position, effect.operation));
        }
    }
    None
}

/// How often one entry of a jump table was read.
#[derive(Debug)]
pub struct IndexAccesses {
    pub index: u32,
    pub count: i64,
}

/// The entries of `table` that the instruction at `load` was seen to read.
pub fn table_accesses(
    memory: &[&BranchRecord],
    load: Address,
    table: Address,
    entry_bytes: u8,
) -> Vec<IndexAccesses> {
    memory
        .iter()
        .filter(|record| record.from.here() == Some(load))
        .filter_map(|record| {
            let offset = record.to.here()? - table;
            Some(IndexAccesses {
                index: u32::try_from(offset / u64::from(entry_bytes)).ok()?,
                count: record.count,
            })
        })
        .collect()
}

/// Whether some path from the `pending` blocks reads the flags before it sets them.
pub fn are_flags_live<'a>(
    binary: &Binary,
    mut pending: Vec<usize>,
    code_and_successors: impl Fn(usize) -> (&'a [Instruction], Vec<usize>),
) -> bool {
    let mut visited = FxHashSet::default();
    while let Some(position) = pending.pop() {
        if !visited.insert(position) {
            continue;
        }
        let (code, successors) = code_and_successors(position);
        let first_use = code
            .iter()
            .map(|instruction| binary.effect(instruction))
            .find(|effect| effect.reads_flags || effect.writes_flags);
        match first_use {
            Some(effect) if effect.reads_flags => return true,
            Some(_) => {}
            None => pending.extend(successors),
        }
    }
    false
}
