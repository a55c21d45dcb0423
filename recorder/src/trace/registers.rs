//! A thread's registers, as unwind tables number them.

use libc::user_regs_struct;

/// The program counter comes last, at 16 on x86-64 and at 32 on AArch64.
#[derive(Clone, Copy)]
pub struct RegisterValues(pub [u64; 33]);

impl RegisterValues {
    /// The others are 0.
    pub fn at(program_counter: u64, stack_pointer: u64) -> Self {
        let numbers = if cfg!(target_arch = "x86_64") {
            [16, 7]
        } else {
            [32, 31]
        };
        let mut values = [0; 33];
        values[numbers[0]] = program_counter;
        values[numbers[1]] = stack_pointer;
        Self(values)
    }

    #[cfg(target_arch = "x86_64")]
    pub fn of(all: &user_regs_struct) -> Self {
        let general = [
            all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp, all.r8, all.r9,
            all.r10, all.r11, all.r12, all.r13, all.r14, all.r15,
        ];
        let mut values = Self::at(all.rip, all.rsp);
        values.0[..general.len()].copy_from_slice(&general);
        values
    }

    #[cfg(target_arch = "aarch64")]
    pub fn of(all: &user_regs_struct) -> Self {
        let mut values = Self::at(all.pc, all.sp);
        values.0[..all.regs.len()].copy_from_slice(&all.regs);
        values
    }
}

/// A stop wakes a thread, and so does a signal that a traced thread ignores. That fails calls such
/// as `epoll_wait`. This has the kernel start such a call again, unless a handler runs.
#[cfg(target_arch = "x86_64")]
pub fn restart_if_interrupted(registers: &mut user_regs_struct) -> bool {
    const RESTART_UNLESS_HANDLED: i64 = -514;

    let call = registers.orig_rax as i64;
    let can_restart = call >= 0 && ![libc::SYS_close, libc::SYS_connect].contains(&call);
    let is_interrupted = can_restart && registers.rax as i64 == -i64::from(libc::EINTR);
    if is_interrupted {
        registers.rax = RESTART_UNLESS_HANDLED as u64;
    }
    is_interrupted
}
