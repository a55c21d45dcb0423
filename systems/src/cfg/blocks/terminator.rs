//! Classifies how each block ends.

use std::ops::Range;

use dynoscope_schemas::{Flow, FunctionKind, Instruction, Terminator, Traits};
use rustc_hash::FxHashSet;

use super::body::FunctionBody;

/// How many instructions at the end of a block are searched for an epilogue.
const EPILOGUE_LENGTH: usize = 12;

/// Classifies the blocks of one function.
pub struct TerminatorClassifier<'a> {
    body: &'a FunctionBody<'a>,
    /// The function has a block, other than padding, to which nothing that is known leads.
    has_unreachable_code: bool,
    /// Several jumps share a table, as the computed gotos of an interpreter do.
    has_shared_table: bool,
}

impl<'a> TerminatorClassifier<'a> {
    pub fn new(body: &'a FunctionBody<'a>, blocks: &[Range<usize>]) -> Self {
        let has_unreachable_code = blocks
            .iter()
            .any(|block| body.is_unreachable(block) && !body.is_all_padding(block));
        let mut addresses = FxHashSet::default();
        let mut tables = body
            .structure
            .tables
            .iter()
            .filter_map(|table| table.address);
        let has_shared_table = tables.any(|address| !addresses.insert(address));
        Self {
            body,
            has_unreachable_code,
            has_shared_table,
        }
    }

    #[inline]
    pub fn classify(&self, block: &Range<usize>) -> Terminator {
        let last = block.end - 1;
        let instruction = &self.body.code[last];
        match (instruction.flow(), self.body.function.kind) {
            (Flow::Jump | Flow::IndirectJump, FunctionKind::PltStub) => Terminator::StubJump,
            (Flow::Jump | Flow::IndirectJump, FunctionKind::Veneer) => Terminator::VeneerJump,
            (Flow::Conditional, _) => self.classify_conditional(instruction),
            (Flow::Jump, _) if self.stays_in_function(instruction) => Terminator::Jump,
            (Flow::Jump, _) => Terminator::TailCall,
            (Flow::IndirectJump, _) => self.classify_indirect_jump(block),
            (Flow::Return, _) => Terminator::Return,
            (Flow::Trap, _) => Terminator::DeadEnd,
            (Flow::Call | Flow::IndirectCall, _) if !self.body.falls_through(last) => {
                Terminator::DeadEnd
            }
            _ => Terminator::FallThrough,
        }
    }

    fn classify_conditional(&self, branch: &Instruction) -> Terminator {
        let is_forward = branch
            .target()
            .is_some_and(|target| target > branch.address());
        let stays = self.stays_in_function(branch);
        if stays && is_forward {
            Terminator::ForwardBranch
        } else if stays {
            Terminator::BackwardBranch
        } else if is_forward {
            Terminator::ForwardTailCall
        } else {
            Terminator::BackwardTailCall
        }
    }

    fn classify_indirect_jump(&self, block: &Range<usize>) -> Terminator {
        let jump = block.end - 1;
        if !self.body.structure.tables_of(jump).is_empty() {
            return Terminator::JumpTable;
        }

        let was_observed_inside = self
            .body
            .observed_jumps
            .binary_search_by_key(&(jump as u32), |observed| observed.source)
            .is_ok();
        // This jump may lead to code that nothing else reaches, or be one more computed goto. A
        // jump through a fixed slot or after an epilogue leaves the function all the same.
        let may_stay = (self.has_unreachable_code || self.has_shared_table)
            && !self.body.code[jump].has(Traits::REFERENCE)
            && !self.ends_in_epilogue(block);
        if was_observed_inside || may_stay {
            Terminator::UnresolvedJump
        } else {
            Terminator::IndirectTailCall
        }
    }

    /// Whether a direct branch leads into the function or one of its cold parts.
    fn stays_in_function(&self, branch: &Instruction) -> bool {
        let Some(target) = branch.target() else {
            return false;
        };
        // Most branches stay in the function itself, which saves looking up its parts.
        let function = self.body.function;
        if function.contains(target) {
            return true;
        }
        let mut parts = self.body.binary.parts(function.id);
        parts.any(|part| part.contains(target))
    }

    fn ends_in_epilogue(&self, block: &Range<usize>) -> bool {
        self.body.code[block.clone()]
            .iter()
            .rev()
            .take(EPILOGUE_LENGTH)
            .any(|instruction| self.body.binary.effect(instruction).shrinks_stack)
    }
}
