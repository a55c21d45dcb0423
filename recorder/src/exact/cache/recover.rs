//! Tells the program's own state from that of a thread in translated code.

use iced_x86::Register;
use libc::user_regs_struct;

use super::Cache;
use crate::exact::shared::slot::{self, Slot};
use crate::exact::translate::{SAVED_BY_A_NAP, SAVED_BY_A_STOP, State, fields_of};

#[derive(Clone, Copy)]
pub struct Recovered {
    /// The program's own.
    pub registers: user_regs_struct,
    pub log: LogEnd,
    /// An address in the stack, and what the program has there.
    pub stack_repair: Option<(u64, u64)>,
    /// It is between two of the program's instructions, in code of ours that can fault.
    pub is_in_transfer: bool,
}

#[derive(Clone, Copy)]
pub enum LogEnd {
    /// With the address after the last word.
    BetweenRuns(u64),
    /// With the address of the word that names the run, and whether a `rep` has begun.
    InRun(u64, bool),
    /// The last chunk is complete, and no other has begun.
    Published,
}

impl Cache {
    /// Whether the thread has put its own signal mask aside, to stop for the tracer.
    pub fn has_blocked_signals(&self, registers: &user_regs_struct) -> bool {
        let routines = &self.translator.routines;
        self.offset_of(registers.rip)
            .is_some_and(|offset| (routines.signals_blocked..routines.stop.end).contains(&offset))
    }

    pub fn has_sent_stop_signal(&self, registers: &user_regs_struct) -> bool {
        registers.rip == self.address_of(self.translator.routines.signal_sent)
    }

    /// The registers as they were when the thread asked to stop, if it is about to.
    pub fn before_stop(&self, mut registers: user_regs_struct, slot: &Slot) -> user_regs_struct {
        let routines = &self.translator.routines;
        let Some(offset) = self
            .offset_of(registers.rip)
            .filter(|offset| routines.stop.contains(offset))
        else {
            return registers;
        };
        if offset >= routines.registers_saved {
            restore(&mut registers, SAVED_BY_A_STOP, slot);
        }
        registers.rip = self.address_of(slot.get(slot::STOPPED_FROM) as u32);
        registers
    }

    /// `None` if the thread is not in this cache.
    pub fn recover(&self, registers: user_regs_struct, slot: &Slot) -> Option<Recovered> {
        let mut host = self.before_stop(registers, slot);
        let routines = &self.translator.routines;
        let offset = self.offset_of(host.rip)?;
        let is_changing_chunk = routines.change_chunk.contains(&offset);
        if routines.nap.contains(&offset) {
            restore(&mut host, SAVED_BY_A_NAP, slot);
        }
        if offset == routines.change_chunk.start {
            host.rip = host.rcx;
        } else if is_changing_chunk {
            host.rip = slot.get(slot::RESUME);
        }

        let mut recovered = self.recover_at_mark(&host, slot)?;
        if is_changing_chunk && offset >= routines.chunk_published {
            recovered.log = LogEnd::Published;
        }
        Some(recovered)
    }

    fn recover_at_mark(&self, host: &user_regs_struct, slot: &Slot) -> Option<Recovered> {
        let mark = self.translator.mark_at(self.offset_of(host.rip)?)?;
        let is = |state| mark.state.contains(state);
        let mut own = *host;
        own.rip = if is(State::TARGET_IN_R10) {
            host.r10
        } else {
            mark.address
        };
        if !is(State::OWN_R10) {
            own.r10 = slot.get(slot::OWN_R10);
        }
        let mut pointer = slot.get(slot::LOG);
        if !is(State::OWN_R11) {
            own.r11 = slot.get(slot::OWN_R11);
            pointer = host.r11;
        }

        let borrowed = [
            (State::RCX_BORROWED, &mut own.rcx),
            (State::RSI_BORROWED, &mut own.rsi),
            (State::RDI_BORROWED, &mut own.rdi),
        ];
        for (_, register) in borrowed.into_iter().filter(|(state, _)| is(*state)) {
            *register = slot.get(slot::BORROWED);
        }
        if is(State::RCX_IN_R10) {
            own.rcx = host.r10;
        } else if is(State::RCX_IS_ADDRESS) {
            own.rcx = own.rip;
        }
        if is(State::PUSHED) {
            own.rsp = own.rsp.wrapping_add(8);
        }

        let mut stack_repair = is(State::RETURN_UNWRITTEN).then_some((own.rsp, host.r10));
        if is(State::RETURN_OVERWRITTEN) {
            stack_repair = Some((own.rsp.wrapping_sub(8), host.r10));
        }
        let log = if is(State::IN_RUN) {
            LogEnd::InRun(pointer, is(State::REPEATING))
        } else {
            LogEnd::BetweenRuns(pointer.wrapping_add(4 * u64::from(mark.final_words)))
        };
        Some(Recovered {
            registers: own,
            log,
            stack_repair,
            is_in_transfer: is(State::TARGET_IN_R10),
        })
    }
}

/// Undoes the preparations for a system call of ours, so that the kernel does not restart it.
fn restore(registers: &mut user_regs_struct, saved: &[Register], slot: &Slot) {
    for (field, register) in fields_of(saved) {
        *field_of(registers, register) = slot.get(field);
    }
    registers.orig_rax = u64::MAX;
}

fn field_of(registers: &mut user_regs_struct, register: Register) -> &mut u64 {
    match register {
        Register::RAX => &mut registers.rax,
        Register::RCX => &mut registers.rcx,
        Register::RDX => &mut registers.rdx,
        Register::RSI => &mut registers.rsi,
        Register::RDI => &mut registers.rdi,
        Register::R10 => &mut registers.r10,
        _ => &mut registers.r11,
    }
}
