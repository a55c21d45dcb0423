//! Has a stopped thread make system calls for the recorder.

use std::collections::VecDeque;

use libc::user_regs_struct;

use crate::exact::error::{Failure, Outcome};
use crate::trace::{Resume, Stop, Task};

pub struct Injector<'a> {
    pub task: Task,
    /// The address of some `syscall` instruction.
    pub instruction: u64,
    /// Takes the thread's last stop, if it dies.
    pub postponed: &'a mut VecDeque<(Task, Stop)>,
}

impl Injector<'_> {
    /// Returns the result, or `None` for an error. Registers and signal mask are left as they were.
    pub fn call(&mut self, number: i64, arguments: &[u64]) -> Outcome<Option<u64>> {
        const LAST_ERROR: u64 = -4095_i64 as u64;

        let saved = self.task.registers()?;
        let mask = self.task.signal_mask()?;
        let argument = |position: usize| arguments.get(position).copied().unwrap_or(0);
        self.task.set_signal_mask(u64::MAX)?;
        self.task.set_registers(&user_regs_struct {
            rip: self.instruction,
            rax: number as u64,
            orig_rax: u64::MAX,
            rdi: argument(0),
            rsi: argument(1),
            rdx: argument(2),
            r10: argument(3),
            r8: argument(4),
            r9: argument(5),
            ..saved
        })?;
        self.pass_system_call_stops(2)?;

        let result = self.task.registers()?.rax;
        self.task.set_registers(&saved)?;
        self.task.set_signal_mask(mask)?;
        Ok((result < LAST_ERROR).then_some(result))
    }

    /// No instruction runs but the system call's.
    pub fn pass_system_call_stops(&mut self, mut count: u32) -> Outcome {
        let mut is_job_stopped = false;
        let mut signal = 0;
        while count > 0 {
            self.task.resume(Resume::UntilSystemCall, signal)?;
            signal = 0;
            match self.task.wait()? {
                Stop::SystemCall => count -= 1,
                // It cannot be blocked.
                Stop::Signal(libc::SIGSTOP) => signal = libc::SIGSTOP,
                Stop::JobStopped => is_job_stopped = true,
                Stop::Interrupted => {}
                other => {
                    self.postponed.push_back((self.task, other));
                    return Err(Failure::Gone);
                }
            }
        }
        if is_job_stopped {
            // That has it report the stop again.
            self.task.interrupt()?;
        }
        Ok(())
    }
}
