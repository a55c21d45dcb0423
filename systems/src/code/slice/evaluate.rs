//! Works out the values of an operand by evaluating its definitions, and theirs in turn.

use std::collections::VecDeque;

use dynoscope_schemas::Address;
use rustc_hash::FxHashSet;

use super::definitions::{DefinitionSearch, Visited};
use super::effects::EffectCache;
use super::table_address::AddressSum;
use super::value::{MAX_ALTERNATIVES, RegisterUse, SlicedValue, TableRead, sums};
use crate::code::predecessors::Predecessors;
use crate::isa::{Memory, Operation, Place, Register, Width};

/// The longest chain of operands that is followed.
const MAX_DEPTH: u8 = 8;
/// How many registers of an address are replaced by their definitions in search of the index.
const MAX_SUBSTITUTIONS: usize = 3;

/// Each method returns the values that it could work out, which may be none. `depth` is how many
/// more operands may be followed.
pub struct Evaluator<'s, 'a> {
    pub stack_registers: [Register; 2],
    pub predecessors: &'s Predecessors<'a>,
    pub effects: &'s mut EffectCache<'a>,
    pub definitions: &'s mut DefinitionSearch,
}

impl Evaluator<'_, '_> {
    /// The values of the operand of the indirect jump at a position.
    pub fn destinations(&mut self, jump: usize) -> Vec<SlicedValue> {
        match self.effects.get(jump).operation {
            Operation::Transfer(place) => self.read(place, Width::FULL, jump, MAX_DEPTH),
            _ => Vec::new(),
        }
    }

    /// The values that the instruction at `position` reads from a place.
    fn read(&mut self, place: Place, width: Width, position: usize, depth: u8) -> Vec<SlicedValue> {
        let Some(depth) = depth.checked_sub(1) else {
            return Vec::new();
        };
        let [stack_pointer, _] = self.stack_registers;
        if place == Place::Register(stack_pointer) {
            return Vec::new();
        }
        if let Place::Memory(memory) = place
            && !is_stack_slot(memory, self.stack_registers)
        {
            return self.read_table(memory, width, position, depth);
        }

        let mut values: Vec<SlicedValue> = Vec::new();
        for definition in self.origins_of(place, position) {
            if values.len() == MAX_ALTERNATIVES {
                break;
            }
            for value in self.written_by(definition, depth) {
                let is_new = !values.iter().any(|known| known.is_equivalent(value));
                if is_new && values.len() < MAX_ALTERNATIVES {
                    values.push(value.widened(width));
                }
            }
        }
        values
    }

    /// The values of a whole register before the instruction at `position`.
    fn read_register(
        &mut self,
        register: Register,
        position: usize,
        depth: u8,
    ) -> Vec<SlicedValue> {
        self.read(Place::Register(register), Width::FULL, position, depth)
    }

    /// The values that the instruction at `position` writes.
    fn written_by(&mut self, position: usize, depth: u8) -> Vec<SlicedValue> {
        match self.effects.get(position).operation {
            Operation::Copy { from, width, .. } => self.read(from, width, position, depth),

            Operation::AddLoaded { to, from } => {
                let loaded = self.read(Place::Memory(from), Width::FULL, position, depth);
                sums(&self.read_register(to, position, depth), &loaded, 1)
            }
            Operation::Sum {
                terms, index_width, ..
            } => self.sum(terms, index_width, position, depth),
            _ => Vec::new(),
        }
    }

    /// The values of the sum that the instruction at `position` computes.
    fn sum(
        &mut self,
        terms: Memory,
        index_width: Width,
        position: usize,
        depth: u8,
    ) -> Vec<SlicedValue> {
        let mut values = vec![SlicedValue::Constant(terms.displacement as u64)];
        if let Some(index) = terms.index {
            let indexes = self.read(Place::Register(index), index_width, position, depth);
            values = sums(&values, &indexes, terms.scale);
        }
        if let Some(base) = terms.base
            && !values.is_empty()
        {
            values = sums(&values, &self.read_register(base, position, depth), 1);
        }
        values
    }

    /// The table reads that the load at a position may be. Its address must split into a constant
    /// and one register that is scaled by the size of an entry.
    fn read_table(
        &mut self,
        memory: Memory,
        entry: Width,
        load: usize,
        depth: u8,
    ) -> Vec<SlicedValue> {
        let mut address = AddressSum::new(memory, load);
        // Unoptimised code scales and adds in separate instructions before the load.
        for _ in 0..MAX_SUBSTITUTIONS {
            if address.has_index(entry.bytes) || !self.substitute_a_term(&mut address) {
                break;
            }
        }
        let Some(index) = address.take_index(entry.bytes) else {
            return Vec::new();
        };

        let mut reads = Vec::new();
        for value in self.evaluate_address(&address, depth) {
            if let SlicedValue::Constant(table) = value {
                reads.push(SlicedValue::Read(TableRead {
                    table: Address(table),
                    entry,
                    base: 0,
                    shift: 0,
                    load,
                    index,
                }));
            }
        }
        reads
    }

    /// Replaces the first unscaled term whose only definition is a sum that may hold the index.
    /// Returns whether there was such a term.
    fn substitute_a_term(&mut self, address: &mut AddressSum) -> bool {
        let is_only_term = address.terms.len() == 1;
        for (term_number, term) in address.terms.iter().enumerate() {
            let RegisterUse { register, position } = term.operand;
            let place = Place::Register(register);
            let [definition] = self.definitions_of(place, position, &mut Visited::default())[..]
            else {
                continue;
            };
            let Operation::Sum { terms, .. } = self.effects.get(definition).operation else {
                continue;
            };

            let may_hold_index = terms.index.is_some() || (terms.base.is_some() && is_only_term);
            if term.scale == 1 && may_hold_index {
                address.substitute(term_number, terms, definition);
                return true;
            }
        }
        false
    }

    fn evaluate_address(&mut self, address: &AddressSum, depth: u8) -> Vec<SlicedValue> {
        let mut values = vec![SlicedValue::Constant(address.displacement as u64)];
        for term in &address.terms {
            let addends = self.read_register(term.operand.register, term.operand.position, depth);
            values = sums(&values, &addends, term.scale);
        }
        values
    }

    /// The definitions that reach a place, through any number of plain copies and spills. An
    /// interpreter can pass its table's address back and forth in every handler.
    fn origins_of(&mut self, place: Place, position: usize) -> Vec<usize> {
        let mut visited = Visited::default();
        let mut pending = VecDeque::from(self.definitions_of(place, position, &mut visited));
        let mut seen = FxHashSet::default();
        let mut origins = Vec::new();
        while let Some(definition) = pending.pop_front() {
            if !seen.insert(definition) {
                continue;
            }
            match self.copied_place(definition) {
                Some(source) => {
                    pending.extend(self.definitions_of(source, definition, &mut visited))
                }
                None => origins.push(definition),
            }
        }
        origins
    }

    /// The register or stack slot that an instruction copies whole, if that is all that it does.
    fn copied_place(&mut self, position: usize) -> Option<Place> {
        let operation = self.effects.get(position).operation;
        match operation {
            Operation::Copy {
                from: Place::Memory(memory),
                ..
            } if !is_stack_slot(memory, self.stack_registers) => None,
            Operation::Copy {
                from,
                width: Width::FULL,
                ..
            } => Some(from),
            Operation::Store { from, .. } => Some(Place::Register(from)),
            _ => None,
        }
    }

    fn definitions_of(
        &mut self,
        place: Place,
        position: usize,
        visited: &mut Visited,
    ) -> Vec<usize> {
        self.definitions
            .find(place, position, visited, self.predecessors, self.effects)
    }
}

pub fn is_stack_slot(memory: Memory, stack_registers: [Register; 2]) -> bool {
    memory.index.is_none()
        && memory
            .base
            .is_some_and(|base| stack_registers.contains(&base))
}
