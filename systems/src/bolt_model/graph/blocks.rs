//! Cuts a part's code into blocks, given its exits and leaders, and connects them.

use smallvec::{SmallVec, smallvec};

use super::leaders::LeaderMarks;
use super::{BoltBlock, BoltGraph, Exit, obstacles};
use crate::bolt_model::indirect::{self, BoltJumpTable};

impl BoltGraph<'_> {
    /// Fills in `blocks`, without their successors, and `block_of`.
    pub(super) fn cut_into_blocks(&mut self, marks: &[LeaderMarks]) {
        let mut start = 0;
        for index in 0..self.code.len() {
            self.block_of.push(self.blocks.len() as u32);
            if self.ends_block(index, marks) {
                self.blocks.push(BoltBlock {
                    range: start..index + 1,
                    successors: SmallVec::new(),
                    is_entry: marks[start].contains(LeaderMarks::ENTRY),
                    is_landing_pad: marks[start].contains(LeaderMarks::LANDING_PAD),
                });
                start = index + 1;
            }
        }
    }

    #[inline]
    fn ends_block(&self, index: usize, marks: &[LeaderMarks]) -> bool {
        let Some(next_exit) = self.exits.get(index + 1) else {
            return true;
        };
        let can_share_block = match self.exits[index] {
            Exit::None | Exit::Erased => true,
            Exit::Conditional(_) => matches!(next_exit, Exit::Jump(_)),
            _ => false,
        };
        !can_share_block || marks[index + 1].contains(LeaderMarks::LEADER)
    }

    /// Applies the rules for indirect jumps that need the blocks.
    ///
    /// An unknown jump is a tail call if its block is the only one or leaves the stack frame. A
    /// jump table counts as recognized only if its whole pattern lies in one block. Any other
    /// indirect jump is an obstacle.
    pub(super) fn settle_indirect_jumps(&mut self) {
        for block in &self.blocks {
            let last = block.range.end - 1;
            if self.exits[last] == Exit::UnknownJump && self.can_end_in_tail_call(block) {
                self.exits[last] = Exit::TailCall;
            }

            let is_understood = match self.exits[last] {
                Exit::UnknownJump => false,
                Exit::Table(table) => self.tables[table].pattern_start >= block.range.start,
                _ => true,
            };
            if !is_understood {
                self.obstacle.get_or_insert(obstacles::UNKNOWN_JUMP);
            }
        }
    }

    fn can_end_in_tail_call(&self, block: &BoltBlock) -> bool {
        self.blocks.len() == 1
            || indirect::has_epilogue(self.binary, &self.code[block.range.clone()])
    }

    /// Fills in the successors of every block.
    pub(super) fn connect_blocks(&mut self) {
        for block in 0..self.blocks.len() {
            self.blocks[block].successors = self.find_successors(block);
        }
    }

    fn find_successors(&self, block: usize) -> SmallVec<[usize; 2]> {
        let block_of = |instruction: usize| self.block_of[instruction] as usize;
        let last_exit = self.exits[self.blocks[block].range.end - 1];
        let next = block + 1;
        let has_next = next < self.blocks.len();

        match (self.branch_of(block), last_exit) {
            (Exit::Conditional(taken), Exit::Jump(not_taken)) => {
                smallvec![block_of(taken), block_of(not_taken)]
            }
            (Exit::Conditional(taken), _) if has_next => smallvec![block_of(taken), next],
            (Exit::Conditional(target) | Exit::Jump(target), _) => smallvec![block_of(target)],
            (Exit::None | Exit::Erased | Exit::ConditionalTailCall, _) if has_next => {
                smallvec![next]
            }
            (Exit::Table(table), _) => self.target_blocks(&self.tables[table]),
            _ => SmallVec::new(),
        }
    }

    fn target_blocks(&self, table: &BoltJumpTable) -> SmallVec<[usize; 2]> {
        let mut blocks: SmallVec<_> = table
            .entries
            .iter()
            .filter_map(|target| self.block_at(*target))
            .collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }
}
