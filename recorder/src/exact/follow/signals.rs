//! Delivers signals so that handlers see the program's own state.
//!
//! The kernel is shown the program's registers, and builds the handler's frame from them. The
//! thread is made to stop again before it executes anything. If a handler is then about to run, it
//! is entered like any other code; if not, the thread gets back the registers that it had.

use libc::user_regs_struct;

use super::thread::{CountedThread, Delivery, Phase};
use super::{Next, Session};
use crate::exact::Refusal;
use crate::exact::error::Outcome;
use crate::exact::shared::slot;
use crate::exact::translate::STOP_SIGNAL;
use crate::trace::{Resume, Stop, Task, restart_if_interrupted};

const TRAP_FLAG: u64 = 1 << 8;
const ALIGNMENT_CHECK_FLAG: u64 = 1 << 18;

impl CountedThread {
    pub fn on_signal(&mut self, signal: i32, session: &mut Session) -> Outcome<Next> {
        // No handler can run for it.
        if signal == libc::SIGSTOP {
            return Ok(self.as_before(signal));
        }
        let mut registers = self.task.registers()?;
        let Phase::Translated(watched) = self.phase.clone() else {
            return self.deliver_while_faulting(signal, registers);
        };

        if self.cache.borrow().has_blocked_signals(&registers) {
            if signal != STOP_SIGNAL {
                // Only a filter can have failed our system calls.
                return Err(Refusal::Seccomp.into());
            }
            let mask = self.slot.get(slot::SIGNAL_MASK);
            self.task.set_signal_mask(mask)?;
            let is_ours = self.cache.borrow().has_sent_stop_signal(&registers);
            registers = self.cache.borrow().before_stop(registers, &self.slot);
            // One of the program's that it blocks is handed back, and so waits again.
            if is_ours || mask & (1 << (signal - 1)) != 0 {
                self.answer_request(registers, session)?;
                return Ok(self.as_before(if is_ours { 0 } else { signal }));
            }
        }

        restart_if_interrupted(&mut registers);
        let recovered = self.recover(registers)?;
        if signal == libc::SIGTRAP && registers.eflags & TRAP_FLAG != 0 {
            return Err(Refusal::Debugging.into());
        }
        if self.task.has_faulted()? {
            // It may have been a write to the log that was not aligned.
            if signal == libc::SIGBUS && registers.eflags & ALIGNMENT_CHECK_FLAG != 0 {
                return Err(Refusal::AlignmentChecks.into());
            }
            if recovered.is_in_transfer {
                self.enter_afresh(registers, session)?;
                return Ok(self.as_before(0));
            }
            self.task
                .replace_fault_address(registers.rip, recovered.registers.rip)?;
        }

        self.task.set_registers(&recovered.registers)?;
        self.phase = Phase::Delivering(Box::new(Delivery {
            translated: registers,
            watched,
            recovered,
        }));
        self.task.interrupt()?;
        Ok(Next(Resume::Freely, signal))
    }

    fn deliver_while_faulting(
        &mut self,
        signal: i32,
        registers: user_regs_struct,
    ) -> Outcome<Next> {
        if signal == libc::SIGTRAP && self.task.has_faulted()? {
            return Err(Refusal::UnknownInstruction.into());
        }
        self.phase = Phase::Settled(Box::new(registers));
        self.task.interrupt()?;
        Ok(Next(Resume::Freely, signal))
    }

    /// It has stopped for no cause of its own, perhaps after a signal was delivered.
    pub fn on_pause(&mut self, session: &mut Session) -> Outcome<Next> {
        let mut registers = self.task.registers()?;
        match self.phase.clone() {
            Phase::Delivering(delivery)
                if has_entered_handler(&delivery.recovered.registers, &registers) =>
            {
                self.settle(&delivery.recovered, session)?;
                self.enter_handler(&delivery.recovered.registers, registers, session)?;
            }
            Phase::Delivering(delivery) => {
                self.task.set_registers(&delivery.translated)?;
                self.phase = Phase::Translated(delivery.watched);
            }
            Phase::Settled(own) if has_entered_handler(&own, &registers) => {
                self.enter_handler(&own, registers, session)?
            }
            Phase::Settled(own) => self.enter(*own, session)?,
            _ if restart_if_interrupted(&mut registers) => self.task.set_registers(&registers)?,
            _ => {}
        }
        Ok(self.as_before(0))
    }

    fn enter_handler(
        &mut self,
        interrupted: &user_regs_struct,
        handler: user_regs_struct,
        session: &mut Session,
    ) -> Outcome {
        self.log
            .with_position(|position| position.enter_handler(interrupted.rsp, handler.rsp));
        self.enter(handler, session)
    }

    /// Whether it is about to send itself the signal of a stop, or has.
    pub fn is_about_to_stop(&self) -> Outcome<bool> {
        let is_translated = matches!(self.phase, Phase::Translated(_));
        Ok(is_translated
            && self
                .cache
                .borrow()
                .has_blocked_signals(&self.task.registers()?))
    }
}

/// For a thread that runs its own code.
pub fn pass_on(task: Task, stop: Stop) -> Outcome<Next> {
    if matches!(stop, Stop::Signal(_) | Stop::Interrupted) {
        let mut registers = task.registers()?;
        if restart_if_interrupted(&mut registers) {
            task.set_registers(&registers)?;
        }
    }
    match stop {
        Stop::Signal(signal) => Ok(Next(Resume::Freely, signal)),
        _ => Ok(Next(Resume::Freely, 0)),
    }
}

/// While it is traced, the first process of a namespace does not die of a fault, but repeats it.
pub fn survives_only_if_traced(task: Task, signal: i32) -> Outcome<bool> {
    if signal == STOP_SIGNAL || !task.has_faulted()? {
        return Ok(false);
    }
    let is_first = task.status("NStgid").is_some_and(|id| id == "1");
    Ok(is_first && !task.has_signal_in("SigCgt", signal))
}

fn has_entered_handler(before: &user_regs_struct, after: &user_regs_struct) -> bool {
    after.rsp != before.rsp
}
