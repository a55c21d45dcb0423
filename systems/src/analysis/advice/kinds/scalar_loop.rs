//! Recognises a loop whose turns could run side by side in the lanes of a vector.
//!
//! It must walk arrays element by element, end by its counter alone, and carry nothing from turn to
//! turn but counters and sums.

use std::collections::BTreeSet;

use dynoscope_schemas::{Flow, Instruction};

use crate::analysis::advice::suspects::inputs_of;
use crate::analysis::advice::{Step, Work};
use crate::isa::{Access, Memory, RegisterSet};

/// Accesses that are fewer bytes apart are taken to be of one array.
const NEAREST_ARRAYS: u64 = 256;

/// What was learnt of such a loop.
#[derive(Default)]
pub struct ScalarLoop {
    /// The size of its widest element.
    pub element_bytes: u16,
    /// How many elements a turn handles, if the compiler unrolled it.
    pub elements_per_turn: i64,
    pub has_float_sum: bool,
    pub stores_elements: bool,
    /// It stores to one fixed place on every turn.
    pub stores_total: bool,
    /// How many arrays it walks.
    pub arrays: usize,
    /// Those beyond the one that ends it.
    pub extra_exits: usize,
}

/// `code` is a straight run but for its exits.
pub fn recognize(code: &[&Step]) -> Option<ScalarLoop> {
    let has_work = |wanted: &[Work]| {
        code.iter()
            .any(|step| wanted.contains(&step.work()) && step.behaviour.step.is_none())
    };
    let is_unfit = |step: &&Step| {
        let leaves =
            step.instruction.flow().is_call() || step.instruction.flow() == Flow::SystemCall;
        let is_vector = step.vector_bits > 0 && step.behaviour.access.is_some();
        leaves || is_vector || step.is_locked || step.behaviour.is_repeated
    };
    let arithmetic = [
        Work::IntegerSum,
        Work::IntegerArithmetic,
        Work::FloatSum,
        Work::FloatArithmetic,
        Work::FloatDivision,
    ];
    if code.iter().any(is_unfit)
        || has_work(&[Work::IntegerDivision, Work::WideMultiplication])
        || !has_work(&arithmetic)
    {
        return None;
    }

    let written: RegisterSet = code.iter().map(|step| step.behaviour.written).collect();
    let counters: RegisterSet = written
        .each()
        .filter(|register| step_of(code, *register).is_some())
        .collect();
    let mut found = ScalarLoop::default();
    found.add_arrays(code, written.without(counters))?;
    for register in inputs_of(code.iter().copied())
        .among(written)
        .without(counters)
        .each()
    {
        found.has_float_sum |= sum_in(code, register)? == Work::FloatSum;
    }
    found.extra_exits = exits_by_counters(code, written.without(counters))?.checked_sub(1)?;
    Some(found)
}

/// What a turn adds to a register, if that is all that it does to it.
fn step_of(code: &[&Step], register: RegisterSet) -> Option<i64> {
    let writers = code
        .iter()
        .filter(|step| step.behaviour.written.meets(register));
    let mut amounts = writers.map(|step| {
        step.behaviour
            .step
            .filter(|(stepped, _)| RegisterSet::general(*stepped) == register)
    });
    amounts.try_fold(0_i64, |sum, step| sum.checked_add(step?.1))
}

/// The kind of sum that a register holds, if it is only ever added to.
fn sum_in(code: &[&Step], register: RegisterSet) -> Option<Work> {
    let users = code.iter().filter(|step| {
        step.behaviour
            .read
            .with(step.behaviour.written)
            .meets(register)
    });
    let mut kinds = users
        .filter(|step| !step.instruction.is_store())
        .map(|step| {
            let is_added_to =
                step.behaviour.written == register && step.behaviour.read.meets(register);
            Some(step.work()).filter(|_| is_added_to && !step.behaviour.scales_its_result)
        });
    let first = kinds.next()??;
    // A running total that is stored for each element is no sum.
    let is_stored_along = code.iter().any(|step| {
        let is_moving = |access: Access| {
            RegisterSet::of_address(access.memory)
                .each()
                .any(|one| step_of(code, one) != Some(0))
        };
        step.instruction.is_store()
            && step.behaviour.read.meets(register)
            && step.behaviour.access.is_some_and(is_moving)
    });
    let is_sum =
        matches!(first, Work::IntegerSum | Work::FloatSum) && kinds.all(|kind| kind == Some(first));
    (is_sum && !is_stored_along).then_some(first)
}

/// How many branches there are, if none depends on the data.
fn exits_by_counters(code: &[&Step], data: RegisterSet) -> Option<usize> {
    let mut exits = 0;
    for (position, branch) in code.iter().enumerate() {
        if branch.instruction.flow() != Flow::Conditional {
            continue;
        }
        let sets_flags = |step: &&&Step| step.behaviour.sets_flags;
        let test = if branch.behaviour.read.is_empty() {
            code[..position].iter().rfind(sets_flags)?
        } else {
            branch
        };
        let reads_element = test
            .behaviour
            .access
            .is_some_and(|access| stride_of(code, access.memory) != Some(0));
        if test.behaviour.read.meets(data) || reads_element {
            return None;
        }
        exits += 1;
    }
    Some(exits)
}

/// How far an address moves on each turn.
fn stride_of(code: &[&Step], memory: Memory) -> Option<i64> {
    let step = |register| step_of(code, RegisterSet::general(register));
    let of_index = memory
        .index
        .map_or(Some(0), step)?
        .checked_mul(memory.scale.into())?;
    memory.base.map_or(Some(0), step)?.checked_add(of_index)
}

impl ScalarLoop {
    /// `None` unless each array is walked without gaps, and no turn reads what another wrote.
    fn add_arrays(&mut self, code: &[&Step], data: RegisterSet) -> Option<()> {
        let accesses = code
            .iter()
            .filter_map(|step| Some((step.behaviour.access?, step)));
        let mut walked = Vec::new();
        for (access, step) in accesses {
            if RegisterSet::of_address(access.memory).meets(data) {
                return None;
            }
            match stride_of(code, access.memory)? {
                0 if step.instruction.is_store() && step.is_stack => return None,
                0 => self.stores_total |= step.instruction.is_store(),
                stride => walked.push((access, stride.abs(), step.instruction)),
            }
        }

        for (access, stride, instruction) in &walked {
            // Arrays at fixed addresses share their registers, and lie far apart.
            let is_same_array = |(other, ..): &&(Access, _, _)| {
                let registers = |memory: Memory| (memory.base, memory.index);
                registers(other.memory) == registers(access.memory)
                    && other
                        .memory
                        .displacement
                        .abs_diff(access.memory.displacement)
                        < NEAREST_ARRAYS
            };
            let array: Vec<_> = walked.iter().filter(is_same_array).collect();
            let offsets = |is_wanted: fn(&Instruction) -> bool| {
                let wanted = array
                    .iter()
                    .filter(|(.., instruction)| is_wanted(instruction));
                BTreeSet::from_iter(wanted.map(|(access, ..)| access.memory.displacement))
            };
            let (loaded, stored) = (offsets(|one| one.is_load()), offsets(|one| one.is_store()));
            let covered = loaded.union(&stored).count() as i64 * i64::from(access.bytes);
            if covered < *stride
                || access.bytes == 0
                || (!stored.is_empty() && !loaded.is_subset(&stored))
            {
                return None;
            }
            self.arrays += usize::from(array[0].2 == *instruction);
            self.stores_elements |= instruction.is_store();
            self.element_bytes = self.element_bytes.max(access.bytes);
            self.elements_per_turn = self.elements_per_turn.max(stride / i64::from(access.bytes));
        }
        (self.arrays > 0).then_some(())
    }
}
