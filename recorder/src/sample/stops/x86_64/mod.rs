//! Undoes what a stop did to the system call that it came in.
//!
//! To the kernel a stop is like a signal. Most calls then start again by themselves. A few fail
//! with EINTR, a transfer that has begun returns short, and an exec gains no privileges.

mod transfer;

use std::io;
use std::os::unix::fs::MetadataExt;

use libc::user_regs_struct;

use self::transfer::Transfer;
use crate::trace::{Memory, Resume, Stop, Task, restart_if_interrupted};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The code segment of a 64-bit program. Others number their calls otherwise.
const LONG_MODE: u64 = 0x33;

#[derive(Default)]
pub struct Mending {
    rest: Option<Rest>,
    has_given_up: bool,
}

/// A transfer that the thread is completing, by calls that we set up.
struct Rest {
    transfer: Transfer,
    /// As the program's own call left them.
    registers: user_regs_struct,
    is_in_call: bool,
}

impl Mending {
    /// Returns whether the thread has been resumed, and will stop again.
    pub fn goes_on(&mut self, task: Task, stop: Stop) -> bool {
        let outcome = match self.rest.take() {
            Some(rest) => self.continue_transfer(task, stop, rest),
            None => self.mend(task, stop),
        };
        // An error means that it was killed.
        outcome.unwrap_or(false)
    }

    pub fn give_up(&mut self) {
        self.has_given_up = true;
    }

    fn mend(&mut self, task: Task, stop: Stop) -> io::Result<bool> {
        let mut registers = task.registers()?;
        if !is_in_system_call(task, &registers) || stop == Stop::JobStopped {
            return Ok(false);
        }
        if restart_if_interrupted(&mut registers) {
            task.set_registers(&registers)?;
        } else if registers.cs != LONG_MODE || stop != Stop::Interrupted || self.has_given_up {
            return Ok(false);
        } else if registers.orig_rax as i64 == libc::SYS_execve && registers.rax == 0 {
            exec_again_if_privileged(task, registers)?;
        } else if let Some(transfer) = Transfer::cut_short(task, &registers) {
            let rest = Rest {
                transfer,
                registers,
                is_in_call: false,
            };
            return self.call_again(task, rest);
        }
        Ok(false)
    }

    fn continue_transfer(&mut self, task: Task, stop: Stop, mut rest: Rest) -> io::Result<bool> {
        match stop {
            Stop::SystemCall if !rest.is_in_call => {
                rest.is_in_call = true;
                self.resume(task, rest)
            }
            Stop::SystemCall => {
                let goes_on = rest.transfer.add_result(task.registers()?.rax as i64);
                if goes_on && !self.has_given_up {
                    return self.call_again(task, rest);
                }
                rest.finish(task)
            }
            // Without a tracer it would not have been delivered.
            Stop::Signal(signal) if task.ignores(signal) => self.resume(task, rest),
            _ => rest.finish(task),
        }
    }

    fn call_again(&mut self, task: Task, mut rest: Rest) -> io::Result<bool> {
        let mut registers = rest.registers;
        rest.transfer.prepare(&mut registers);
        registers.rip -= SYSCALL.len() as u64;
        task.set_registers(&registers)?;
        rest.is_in_call = false;
        self.resume(task, rest)
    }

    fn resume(&mut self, task: Task, rest: Rest) -> io::Result<bool> {
        task.resume(Resume::UntilSystemCall, 0)?;
        self.rest = Some(rest);
        Ok(true)
    }
}

impl Rest {
    fn finish(mut self, task: Task) -> io::Result<bool> {
        self.registers.rax = self.transfer.done;
        task.set_registers(&self.registers)?;
        Ok(false)
    }
}

pub fn is_in_system_call(_: Task, registers: &user_regs_struct) -> bool {
    registers.orig_rax as i64 >= 0
}

/// The new program has not run yet, and execs itself once it is untraced. If it did get its
/// privileges, its memory is closed to us, and nothing is done.
fn exec_again_if_privileged(task: Task, mut registers: user_regs_struct) -> io::Result<()> {
    const WORD: u64 = 8;

    let program = task.file("exe");
    let sets_ids = program.metadata()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
    let has_capabilities = rustix::fs::getxattr(&program, "security.capability", &mut [0_u8; 0]);
    if rustix::process::geteuid().is_root() || !(sets_ids || has_capabilities.is_ok()) {
        return Ok(());
    }

    let memory = Memory::of(task)?;
    let argument_count = memory.word(registers.rsp)?;
    registers.rax = libc::SYS_execve as u64;
    registers.rdi = task.auxiliary_value(libc::AT_EXECFN)?;
    registers.rsi = registers.rsp + WORD;
    registers.rdx = registers.rsi + (argument_count + 1) * WORD;
    memory.write(registers.rip, &SYSCALL)?;
    task.set_registers(&registers)
}
