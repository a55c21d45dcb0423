//! Decides how each instruction passes control on, and notes the instructions that are obstacles to
//! BOLT.

use dynoscope_schemas::{Address, Flow, Instruction, Traits};

use super::leaders::LeaderMarks;
use super::{BoltGraph, Exit, obstacles};
use crate::bolt_model::indirect::{self, JumpPattern};

impl BoltGraph<'_> {
    /// Fills in `exits` and `tables`, and marks the targets of direct jumps as leaders.
    pub(super) fn find_exits(&mut self, marks: &mut [LeaderMarks]) {
        let code = self.code;
        self.exits.resize(code.len(), Exit::None);

        for (index, instruction) in code.iter().enumerate() {
            if is_plain(instruction) {
                continue;
            }
            self.note_obstacle_in(instruction);
            let exit = self.classify_exit(index);
            self.exits[index] = exit;
            if let Exit::Conditional(target) | Exit::Jump(target) = exit {
                marks[target] |= LeaderMarks::LEADER;
            }
        }

        self.end_each_table_at_the_next();
    }

    fn note_obstacle_in(&mut self, instruction: &Instruction) {
        if instruction.has(Traits::UNDECODED) {
            self.obstacle = Some(obstacles::UNDECODED_BYTES);
            self.has_graph = false;
        } else if self.refers_to_inner_label(instruction) {
            self.obstacle = Some(if self.binary.is_x86() {
                obstacles::LABEL_ADDRESS_TAKEN
            } else {
                obstacles::AARCH64_JUMP_TABLE
            });
        } else if self.is_counter_branch(instruction) {
            self.obstacle = Some(obstacles::COUNTER_BRANCH);
            self.has_graph = false;
        }
    }

    /// Whether an instruction takes the address of one of this part's instructions other than the
    /// first.
    fn refers_to_inner_label(&self, instruction: &Instruction) -> bool {
        instruction
            .reference()
            .is_some_and(|label| label != self.part.address && self.position_of(label).is_some())
    }

    /// Whether an instruction is one of the x86 branches that test `rcx`.
    fn is_counter_branch(&self, instruction: &Instruction) -> bool {
        instruction.flow() == Flow::Conditional
            && self.binary.is_x86()
            && matches!(
                self.binary.mnemonic(instruction),
                "loop" | "loope" | "loopne" | "jrcxz" | "jecxz"
            )
    }

    fn classify_exit(&mut self, index: usize) -> Exit {
        let instruction = &self.code[index];
        let part = self.part;
        match (instruction.flow(), instruction.target()) {
            (Flow::Jump, Some(target)) if part.contains(target) => {
                Exit::Jump(self.resolve_jump_target(target))
            }
            (Flow::Conditional, Some(target)) if part.contains(target) => {
                Exit::Conditional(self.resolve_jump_target(target))
            }
            (Flow::Jump | Flow::Conditional, Some(target))
                if target == part.end() && self.binary.function_at(target).is_none() =>
            {
                Exit::Erased
            }
            (Flow::Jump, _) => Exit::TailCall,
            (Flow::Conditional, _) => Exit::ConditionalTailCall,
            (Flow::Call, Some(target)) if target != part.address && part.contains(target) => {
                self.obstacle = Some(obstacles::INTERNAL_CALL);
                Exit::None
            }
            (Flow::IndirectJump, _) => self.classify_indirect_jump(index),
            (Flow::Trap, _) if self.binary.mnemonic(instruction) == "int3" => Exit::None,
            (Flow::Return | Flow::Trap, _) => Exit::Stop,
            _ => Exit::None,
        }
    }

    /// The index of the instruction that a jump within the part leads to.
    fn resolve_jump_target(&mut self, target: Address) -> usize {
        // BOLT takes a `lock` prefix for an instruction, so a jump over one is no obstacle.
        // `position_of` finds it too.
        if let Some(index) = self.position_of(target) {
            return index;
        }
        self.obstacle = Some(obstacles::JUMP_INTO_INSTRUCTION);
        self.index_at_or_before(target).unwrap_or(0)
    }

    fn classify_indirect_jump(&mut self, index: usize) -> Exit {
        let is_valid_target = |target: Address| {
            target == self.part.end() || self.function_code.position_of(target).is_some()
        };
        let up_to_jump = &self.code[..=index];
        match indirect::classify(self.binary, self.part, up_to_jump, &is_valid_target) {
            JumpPattern::Table(table) => {
                self.tables.push(table);
                Exit::Table(self.tables.len() - 1)
            }
            JumpPattern::TailCall => Exit::TailCall,
            JumpPattern::Unknown => Exit::UnknownJump,
        }
    }

    /// A table is read for as long as its entries look valid, which can run on into the function's
    /// next table.
    fn end_each_table_at_the_next(&mut self) {
        let mut starts: Vec<Address> = self.tables.iter().map(|table| table.address).collect();
        starts.sort_unstable();

        for table in &mut self.tables {
            let next = starts.partition_point(|start| *start <= table.address);
            if let Some(&next_start) = starts.get(next) {
                table.end_before(next_start);
            }
        }
    }
}

/// Whether an instruction can be neither an exit nor an obstacle, as is true of most.
fn is_plain(instruction: &Instruction) -> bool {
    instruction.flow() == Flow::Next
        && !instruction.has(Traits::REFERENCE)
        && !instruction.has(Traits::UNDECODED)
}
