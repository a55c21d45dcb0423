//! Gives an instruction the registers and the memory operand that it would have had.

use iced_x86::{Code, Instruction, InstructionInfoOptions, OpAccess, OpKind, Register};

use super::Translator;
use super::control::names;
use super::state::State;
use crate::exact::Refusal;
use crate::exact::shared::slot;

impl Translator {
    /// An instruction that does not branch.
    pub(super) fn write_plain(
        &mut self,
        instruction: &Instruction,
        bytes: &[u8],
    ) -> Result<(), Refusal> {
        self.lend_registers_to(instruction);
        if instruction.is_ip_rel_memory_operand() {
            return self.write_relocated(instruction);
        }
        self.hot.copy(bytes);
        Ok(())
    }

    /// Puts the target of an indirect jump or call into `r10`. The program does not move on.
    pub(super) fn write_load_of_target(&mut self, branch: &Instruction) -> Result<(), Refusal> {
        let mut load = *branch;
        load.set_code(Code::Mov_r64_rm64);
        load.set_op1_kind(branch.op0_kind());
        load.set_op1_register(branch.op0_register());
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(Register::R10);
        load.set_has_repne_prefix(false);
        load.set_has_repe_prefix(false);

        self.lend_registers_to(branch);
        // The slot has both values already, since the last stretch gave them back.
        self.hot.state.remove(State::OWN_R10);
        if load.is_ip_rel_memory_operand() {
            self.hot.set(Register::R10, load.ip_rel_memory_address());
            load = with_base(&load, Register::R10);
        }
        self.encode(&load)?;
        self.take_registers_back();
        Ok(())
    }

    fn lend_registers_to(&mut self, instruction: &Instruction) {
        if names(instruction, Register::R10) {
            self.lend_r10();
            self.note_if_changed(instruction, Register::R10, State::OWN_R10);
        }
        if names(instruction, Register::R11) {
            self.lend_r11();
            self.note_if_changed(instruction, Register::R11, State::OWN_R11);
        }
    }

    fn note_if_changed(&mut self, instruction: &Instruction, register: Register, lent: State) {
        let info = self
            .info
            .info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let mut uses = info
            .used_registers()
            .iter()
            .filter(|used| used.register().full_register() == register);
        if uses.any(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)) {
            self.changed.insert(lent);
        }
    }

    pub(super) fn lend_r10(&mut self) {
        if !self.hot.state.contains(State::OWN_R10) {
            self.hot.load(Register::R10, slot::OWN_R10);
            self.hot.state.insert(State::OWN_R10);
        }
    }

    pub(super) fn lend_r11(&mut self) {
        if !self.hot.state.contains(State::OWN_R11) {
            self.hot.store(slot::LOG, Register::R11);
            self.hot.load(Register::R11, slot::OWN_R11);
            self.hot.state.insert(State::OWN_R11);
        }
    }

    pub(super) fn take_r10_back(&mut self) {
        if self.changed.contains(State::OWN_R10) {
            self.hot.store(slot::OWN_R10, Register::R10);
        }
        self.changed.remove(State::OWN_R10);
        self.hot.state.remove(State::OWN_R10);
    }

    pub(super) fn take_registers_back(&mut self) {
        self.take_r10_back();
        if std::mem::take(&mut self.changed).contains(State::OWN_R11) {
            self.hot.store(slot::OWN_R11, Register::R11);
        }
        if self.hot.state.contains(State::OWN_R11) {
            self.hot.load(Register::R11, slot::LOG);
            self.hot.state.remove(State::OWN_R11);
        }
    }

    pub(super) fn borrow_rcx(&mut self) {
        self.hot.store(slot::BORROWED, Register::RCX);
        self.hot.state.insert(State::RCX_BORROWED);
    }

    /// The copy is too far away for an operand that is relative to the instruction.
    fn write_relocated(&mut self, instruction: &Instruction) -> Result<(), Refusal> {
        let address = instruction.ip_rel_memory_address();
        let mut borrowed = None;
        if instruction.code() == Code::Lea_r64_m {
            self.hot.set(instruction.op0_register(), address);
        } else if i32::try_from(address).is_ok() {
            let mut absolute = with_base(instruction, Register::None);
            absolute.set_memory_displ_size(8);
            absolute.set_memory_displacement64(address);
            self.encode(&absolute)?;
        } else if can_take_r10(instruction) {
            self.take_r10_back();
            self.hot.set(Register::R10, address);
            self.encode(&with_base(instruction, Register::R10))?;
        } else {
            let (register, state) = if names(instruction, Register::RSI) {
                (Register::RDI, State::RDI_BORROWED)
            } else {
                (Register::RSI, State::RSI_BORROWED)
            };
            self.hot.store(slot::BORROWED, register);
            self.hot.state.insert(state);
            self.hot.set(register, address);
            self.encode(&with_base(instruction, register))?;
            borrowed = Some((register, state));
        }

        self.hot.address = instruction.next_ip();
        if let Some((register, state)) = borrowed {
            self.hot.load(register, slot::BORROWED);
            self.hot.state.remove(state);
        }
        Ok(())
    }

    fn encode(&mut self, instruction: &Instruction) -> Result<(), Refusal> {
        let encoded = self.encoder.encode(instruction, 0);
        let mut bytes = self.encoder.take_buffer();
        if encoded.is_ok() {
            self.hot.emit(&bytes);
        }
        bytes.clear();
        self.encoder.set_buffer(bytes);
        encoded.map(drop).map_err(|_| Refusal::UnknownInstruction)
    }
}

/// No encoding has both `r10` and one of `ah` to `dh`.
fn can_take_r10(instruction: &Instruction) -> bool {
    let is_high_byte =
        |operand| (Register::AH..=Register::BH).contains(&instruction.op_register(operand));
    !names(instruction, Register::R10) && !(0..instruction.op_count()).any(is_high_byte)
}

fn with_base(instruction: &Instruction, base: Register) -> Instruction {
    let mut changed = *instruction;
    changed.set_memory_base(base);
    changed.set_memory_displ_size(0);
    changed.set_memory_displacement64(0);
    changed
}
