//! The address of a load as a sum of terms, from which a table's index is picked out.

use super::value::RegisterUse;
use crate::isa::{Memory, Register};

/// `displacement` plus the sum of the terms.
pub struct AddressSum {
    pub terms: Vec<AddressTerm>,
    pub displacement: i64,
}

/// `operand * scale`.
#[derive(Clone, Copy)]
pub struct AddressTerm {
    pub operand: RegisterUse,
    pub scale: u8,
}

impl AddressSum {
    /// The address that the instruction at `position` computes.
    pub fn new(memory: Memory, position: usize) -> Self {
        let mut sum = Self {
            terms: Vec::new(),
            displacement: 0,
        };
        sum.add(memory, position);
        sum
    }

    /// Replaces a term by the sum that the instruction at `definition` left in its register.
    pub fn substitute(&mut self, term_number: usize, memory: Memory, definition: usize) {
        self.terms.remove(term_number);
        self.add(memory, definition);
    }

    pub fn has_index(&self, entry_bytes: u8) -> bool {
        self.index_term(entry_bytes).is_some()
    }

    /// Removes the index and returns it. What remains is the address of the table.
    pub fn take_index(&mut self, entry_bytes: u8) -> Option<RegisterUse> {
        let term_number = self.index_term(entry_bytes)?;
        Some(self.terms.remove(term_number).operand)
    }

    /// The index is the first term that is scaled by the size of an entry.
    fn index_term(&self, entry_bytes: u8) -> Option<usize> {
        self.terms.iter().position(|term| term.scale == entry_bytes)
    }

    fn add(&mut self, memory: Memory, position: usize) {
        if let Some(index) = memory.index {
            self.add_term(index, memory.scale, position);
        }
        if let Some(base) = memory.base {
            self.add_term(base, 1, position);
        }
        self.displacement = self.displacement.wrapping_add(memory.displacement);
    }

    fn add_term(&mut self, register: Register, scale: u8, position: usize) {
        let operand = RegisterUse { register, position };
        self.terms.push(AddressTerm { operand, scale });
    }
}
