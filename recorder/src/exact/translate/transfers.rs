//! Translates the instructions that end a run without a direct jump.

use iced_x86::{Instruction, Register};

use super::encodings::*;
use super::state::State;
use super::{INDIRECT_TABLE, RETURN_TABLE, Request, Translator};
use crate::exact::Refusal;
use crate::exact::replay::REPEAT_WORDS;
use crate::exact::shared::slot;

impl Translator {
    /// Returns the offset of the distance in its `call`, which is still to be linked.
    pub(super) fn write_call(&mut self, call: &Instruction) -> u32 {
        self.log_stack_pointer(LOG_ESP);
        self.hot.set(Register::R10, call.next_ip());
        self.hot.emit_patchable(CALL, 0)
    }

    pub(super) fn write_indirect_jump(&mut self, jump: &Instruction) -> Result<(), Refusal> {
        self.write_load_of_target(jump)?;
        self.log_stack_pointer(LOG_ESP);
        self.leave_for_r10(State::empty());
        self.borrow_rcx();
        self.look_up(INDIRECT_TABLE, JUMP_BY_TABLE);
        Ok(())
    }

    /// Its `call` goes to code that [`Self::finish_indirect_call`] adds later. Returns the offset
    /// of the distance.
    pub(super) fn write_indirect_call(&mut self, call: &Instruction) -> Result<u32, Refusal> {
        self.write_load_of_target(call)?;
        self.log_stack_pointer(LOG_ESP);
        Ok(self.hot.emit_with_number(CALL, 0))
    }

    pub(super) fn finish_indirect_call(&mut self, call: &Instruction) {
        self.hot.address = call.ip();
        self.hot.state = State::IN_RUN | State::PUSHED;
        self.hot.final_words = 0;
        self.borrow_rcx();
        self.hot.set(Register::RCX, call.next_ip());
        self.hot.emit(RCX_TO_TOP_OF_STACK);
        self.leave_for_r10(State::RCX_BORROWED);
        self.look_up(INDIRECT_TABLE, JUMP_BY_TABLE);
    }

    pub(super) fn write_return(&mut self, instruction: &Instruction, is_jump: bool) {
        self.log_stack_pointer(if is_jump { LOG_ESP_AFTER_POP } else { LOG_ESP });
        if instruction.op_count() > 0 {
            self.hot.emit(TOP_OF_STACK_TO_R10);
            self.hot
                .emit_with_number(ADD_TO_RSP, 8 + u32::from(instruction.immediate16()));
            self.leave_for_r10(State::empty());
            self.borrow_rcx();
            return self.look_up(INDIRECT_TABLE, JUMP_BY_TABLE);
        }
        self.hot.emit(POP_R10);
        self.leave_for_r10(State::empty());
        self.borrow_rcx();
        self.look_up(RETURN_TABLE, PUSH_FROM_TABLE);
        self.hot
            .state
            .insert(State::PUSHED | State::RETURN_OVERWRITTEN);
        self.hot.emit(RET);
    }

    pub(super) fn write_system_call(&mut self, instruction: &Instruction) {
        self.borrow_rcx();
        self.hot.set(Register::R10, self.base);
        self.hot.emit(BYTE_FOR_SYSTEM_CALL);
        let is_unwatched = self.hot.skip(JRCXZ);
        let after_jump = self.hot.position() + JMP.len() as u32 + 4;
        self.jump_to_ask(Request::SystemCall(after_jump));
        self.hot.land(is_unwatched);

        self.lend_r10();
        self.lend_r11();
        self.hot.store_number(slot::IN_SYSTEM_CALL, 1);
        self.hot.emit(SYSCALL);

        let lent = State::OWN_R10 | State::OWN_R11;
        self.hot
            .between_runs(instruction.next_ip(), lent | State::RCX_IS_ADDRESS);
        self.hot.store_number(slot::IN_SYSTEM_CALL, 0);
        self.hot.set(Register::RCX, instruction.next_ip());
        self.hot.state = State::OWN_R11;
        self.changed = State::OWN_R11;
        self.take_registers_back();
    }

    /// The log gets `rcx` before and after.
    pub(super) fn write_repeat(&mut self, bytes: &[u8]) {
        self.hot.emit_with_byte(LOG_RCX, 4);
        self.hot.state.insert(State::REPEATING);
        self.hot.copy(bytes);
        self.hot.emit_with_byte(LOG_RCX, 12);
        self.hot
            .emit_with_byte(ADVANCE_LOG, 4 * REPEAT_WORDS as u32);
        self.hot.between_runs(self.hot.address, State::empty());
    }

    fn log_stack_pointer(&mut self, store: &[u8]) {
        if self.follows_calls {
            self.hot.emit(store);
        }
    }

    /// From here on, the transfer counts as made.
    fn leave_for_r10(&mut self, more: State) {
        self.hot.between_runs(0, State::TARGET_IN_R10 | more);
        if self.follows_calls {
            self.hot.final_words = 2;
            self.hot.emit_with_byte(ADVANCE_LOG, 4);
            self.hot.final_words = 1;
        }
    }

    /// A table is aligned to its size, so the target's low bits can replace those of its address.
    fn look_up(&mut self, table: u32, access: &[u8]) {
        self.hot
            .set(Register::RCX, (self.base + u64::from(table)) / 8);
        self.hot.emit(MOV_CX_R10W);
        self.hot.emit(access);
    }
}
