//! The two routines that all translated code shares: stopping for the tracer, and changing chunks.
//!
//! A thread stops by sending itself a signal, with all others blocked. A breakpoint would not do:
//! if its signal were blocked, the kernel would reset the program's handler.

use std::ops::Range;

use iced_x86::Register;

use super::assembler::Assembler;
use super::encodings::*;
use crate::exact::shared::slot;

/// Linux never sends it on x86.
pub const STOP_SIGNAL: i32 = libc::SIGSTKFLT;

/// How long a thread sleeps while its ring is full. A third of the ring is read in that time.
const NAP_NANOSECONDS: u64 = 80_000;

pub const SAVED_BY_A_NAP: &[Register] = &[Register::RAX, Register::RSI, Register::RDI];
pub const SAVED_BY_A_STOP: &[Register] = &[
    Register::RAX,
    Register::RCX,
    Register::RDX,
    Register::RSI,
    Register::RDI,
    Register::R10,
    Register::R11,
];

/// The offsets at which each step of a routine has been done.
#[derive(Default)]
pub struct Routines {
    pub stop: Range<u32>,
    pub registers_saved: u32,
    pub signals_blocked: u32,
    pub signal_sent: u32,

    /// It takes the address to go on at in `rcx`.
    pub change_chunk: Range<u32>,
    pub chunk_published: u32,
    /// Where [`SAVED_BY_A_NAP`] are in the slot.
    pub nap: Range<u32>,
}

impl Routines {
    pub(super) fn write(code: &mut Assembler) -> Self {
        let mut routines = Self::default();
        routines.write_stop(code);
        routines.write_change_of_chunk(code);
        routines
    }

    pub fn system_call(&self) -> u32 {
        self.signal_sent - SYSCALL.len() as u32
    }

    pub(super) fn write_stop_request(&self, code: &mut Assembler) {
        code.store_number(slot::STOPPED_FROM, code.position());
        code.jump(self.stop.start);
    }

    fn write_stop(&mut self, code: &mut Assembler) {
        let all_other_signals = code.position();
        code.emit(&(!(1_u64 << (STOP_SIGNAL - 1))).to_le_bytes());

        self.stop.start = code.position();
        fields_of(SAVED_BY_A_STOP).for_each(|(field, register)| code.store(field, register));
        self.registers_saved = code.position();

        code.set(Register::RAX, libc::SYS_rt_sigprocmask as u64);
        code.set(Register::RDI, libc::SIG_SETMASK as u64);
        code.emit_relative(ADDRESS_TO_RSI, all_other_signals);
        code.load(Register::RDX, slot::SIGNAL_MASK_ADDRESS);
        code.set(Register::R10, 8);
        code.emit(SYSCALL);
        self.signals_blocked = code.position();

        // In a namespace, its id is not the one that the tracer knows.
        code.set(Register::RAX, libc::SYS_gettid as u64);
        code.emit(SYSCALL);
        code.emit(MOV_EDI_EAX);
        code.set(Register::RSI, STOP_SIGNAL as u64);
        code.set(Register::RAX, libc::SYS_tkill as u64);
        code.emit(SYSCALL);
        self.signal_sent = code.position();
        code.emit(UD2);
        self.stop.end = code.position();
    }

    fn write_change_of_chunk(&mut self, code: &mut Assembler) {
        let nap_time = code.position();
        code.emit([0, NAP_NANOSECONDS].map(u64::to_le_bytes).as_flattened());

        self.change_chunk.start = code.position();
        code.store(slot::RESUME, Register::RCX);
        code.load(Register::RCX, slot::CHUNK);
        code.emit_with_byte(R11_TO_DESCRIPTOR, slot::LAST_WORD);
        self.chunk_published = code.position();
        code.emit_with_byte(DESCRIPTOR_TO_RCX, slot::NEXT_DESCRIPTOR);
        code.store(slot::CHUNK, Register::RCX);

        let try_next_chunk = code.position();
        code.load(Register::RCX, slot::CHUNK);
        code.emit_with_byte(DESCRIPTOR_TO_R11, slot::WORD_BEFORE_START);
        code.emit_with_byte(DESCRIPTOR_TO_RCX, slot::LAST_WORD);
        let is_free = code.skip(JRCXZ);
        self.write_nap(code, nap_time);
        code.jump(try_next_chunk);

        code.land(is_free);
        code.emit_with_number(JUMP_BY_SLOT, slot::RESUME);
        self.change_chunk.end = code.position();
    }

    fn write_nap(&mut self, code: &mut Assembler, nap_time: u32) {
        fields_of(SAVED_BY_A_NAP).for_each(|(field, register)| code.store(field, register));
        self.nap.start = code.position();
        code.set(Register::RAX, libc::SYS_nanosleep as u64);
        code.emit_relative(ADDRESS_TO_RDI, nap_time);
        code.set(Register::RSI, 0);
        code.emit(SYSCALL);
        fields_of(SAVED_BY_A_NAP).for_each(|(field, register)| code.load(register, field));
        self.nap.end = code.position();
    }
}

/// Each register, with the field of the slot that it is saved in.
pub fn fields_of(registers: &[Register]) -> impl Iterator<Item = (u32, Register)> {
    (slot::SAVED_REGISTERS..)
        .step_by(8)
        .zip(registers.iter().copied())
}
