//! Has code that the program can overwrite check its original, each time before it runs.

use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, Register};

use super::control::Control;
use super::encodings::{ADD_TO_ECX, CHECKSUMS, JRCXZ};
use super::state::State;
use super::{Request, Translator};
use crate::exact::shared::slot;

/// How many of these instructions one check covers. A store may change the very next.
pub(super) fn instructions_per_check(
    instructions: &[(Instruction, Control)],
    is_label: impl Fn(u64) -> bool,
) -> usize {
    let mut factory = InstructionInfoFactory::new();
    let mut is_last = |(instruction, control): &(Instruction, Control)| {
        let mut accesses = factory.info(instruction).used_memory().iter();
        let may_change_code = accesses.any(|memory| {
            memory.base() != Register::RSP
                && !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead)
        });
        may_change_code || *control != Control::Next || is_label(instruction.next_ip())
    };
    let last = instructions.iter().position(&mut is_last);
    last.map_or(instructions.len(), |last| last + 1)
}

impl Translator {
    /// `bytes` are expected at the program's next instruction.
    pub(super) fn write_check(&mut self, bytes: &[u8], fragment: u32) {
        self.take_r10_back();
        self.borrow_rcx();
        self.hot.set(Register::R10, self.hot.address);
        self.hot.set(Register::RCX, 0);
        let mut done = 0;
        while done < bytes.len() {
            // The program may have turned alignment checks on, as Java does to tell processors apart.
            let address = self.hot.address as usize + done;
            let fits = |(size, _): &(usize, _)| {
                address.is_multiple_of(*size) && done + size <= bytes.len()
            };
            let (size, opcode) = CHECKSUMS.into_iter().find(fits).expect("one byte fits");
            self.hot.emit_with_number(opcode, done as u32);
            done += size;
        }
        self.hot
            .emit_with_number(ADD_TO_ECX, checksum(bytes).wrapping_neg());

        let is_unchanged = self.hot.skip(JRCXZ);
        self.jump_to_ask(Request::Stale(fragment));
        self.hot.land(is_unchanged);
        self.hot.load(Register::RCX, slot::BORROWED);
        self.hot.state.remove(State::RCX_BORROWED);
    }
}

/// What `crc32` gives, from 0. It is the one instruction that sums bytes well and keeps the flags.
fn checksum(bytes: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = 0x82f6_3b78;

    let mut sum = 0;
    for byte in bytes {
        sum ^= u32::from(*byte);
        for _ in 0..8 {
            sum = (sum >> 1) ^ ((sum & 1) * POLYNOMIAL);
        }
    }
    sum
}
