//! Backward slicing: learns where an indirect jump can go from the instructions that lead to it.
//!
//! # Model
//!
//! The slicer walks backwards from an instruction, across blocks, and answers three questions.
//!
//! 1. **What does the jump's operand hold?** A [`SlicedValue`] is either a constant or a
//!    [`TableRead`], which stands for `base + (table[index] << shift)`. The slicer finds the
//!    definitions that reach a register or stack slot, and evaluates their operands in the same
//!    way. Different paths may give different values, so the answer is a short list.
//! 2. **How large can the index be?** An [`IndexBound`] comes from following the index along every
//!    path, through copies and spills, to the comparison or mask that limits it.
//! 3. **Which value of the `switch` is index 0?** `bias` follows the index further, to the
//!    subtraction that made it.
//!
//! The slicer is optimistic: it ignores a path that tells nothing, because paths from calls that
//! never return and from tables not yet read are common. What it finds is then checked against
//! the table's contents.
//!
//! # Example
//!
//! ```text
//! 0  lea    rdx, [0x2000]
//! 1  cmp    edi, 5
//! 2  ja     default
//! 3  mov    eax, edi
//! 4  movsxd rax, dword ptr [rdx+rax*4]
//! 5  add    rax, rdx
//! 6  jmp    rax
//! ```
//!
//! [`Slicer::destinations`] starts at 6. There `rax` is defined by 5, as the sum of two registers.
//! `rdx` is the constant 0x2000 from 0. The other is the load at 4, whose address is 0x2000 plus a
//! register scaled by the size of the load, so it reads a table. The result is
//! `0x2000 + table[index]`, with signed 4-byte entries at 0x2000 and the index in `rax` before 4.
//!
//! [`Slicer::index_bound`] starts at 4. Before 3, the index is in `rdi`. The path falls through the
//! `ja` at 2, so whatever was compared is at most the constant. Instruction 1 compares `rdi` with
//! 5. The index is therefore at most 5, and the table has six entries.

mod bias;
mod bound;
mod definitions;
mod effects;
mod evaluate;
mod table_address;
mod value;

use self::bias::BiasSearch;
pub use self::bound::IndexBound;
use self::definitions::DefinitionSearch;
use self::effects::EffectCache;
use self::evaluate::Evaluator;
use self::value::RegisterUse;
pub use self::value::{SlicedValue, TableRead};
use super::instructions::Code;
use super::predecessors::{InstructionEdge, Predecessors};
use crate::binary::Binary;

/// Slices one function.
pub struct Slicer<'a> {
    binary: &'a Binary,
    code: &'a Code,
    predecessors: Predecessors<'a>,
    effects: EffectCache<'a>,
    definitions: DefinitionSearch,
}

impl<'a> Slicer<'a> {
    pub fn new(binary: &'a Binary, code: &'a Code, predecessors: Predecessors<'a>) -> Self {
        Self {
            binary,
            code,
            predecessors,
            effects: EffectCache::new(binary, code),
            definitions: DefinitionSearch::new(code.len()),
        }
    }

    /// Lets later questions follow these edges too.
    pub fn add_edges(&mut self, edges: &[InstructionEdge]) {
        self.predecessors.add(edges);
    }

    /// Where the indirect jump at a position can go.
    pub fn destinations(&mut self, jump: usize) -> Vec<SlicedValue> {
        self.definitions.start_jump();
        let mut evaluator = Evaluator {
            stack_registers: self.binary.isa().stack_registers(),
            predecessors: &self.predecessors,
            effects: &mut self.effects,
            definitions: &mut self.definitions,
        };
        evaluator.destinations(jump)
    }

    /// The bound on an index over all paths to its use, or `None` if some path has none.
    pub fn index_bound(&mut self, index: RegisterUse) -> Option<IndexBound> {
        bound::find(index, self.code, &self.predecessors, &mut self.effects)
    }

    /// The value of the `switch` that leads to the first of a table's `entries`, if the code tells.
    pub fn first_value(&mut self, index: RegisterUse, entries: usize) -> Option<i64> {
        let mut search = BiasSearch {
            binary: self.binary,
            code: self.code,
            predecessors: &self.predecessors,
            effects: &mut self.effects,
        };
        search.first_value(index, entries)
    }
}
