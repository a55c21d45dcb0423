//! Answers the watched system calls, before and after they are made.

use std::fs;
use std::ops::Range;

use fastrand::Rng;
use libc::user_regs_struct;

use super::thread::{CountedThread, Phase};
use super::watched::{Effect, WatchedCall};
use super::{Next, Session};
use crate::exact::Refusal;
use crate::exact::error::Outcome;
use crate::exact::shared::RESERVED;

const PAGE_SIZE: u64 = 4096;
const ARCH_SET_GS: u64 = 0x1001;
const ARCH_GET_GS: u64 = 0x1004;
const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
const RANDOM_DEVICES: [&str; 2] = ["/dev/urandom", "/dev/random"];

impl CountedThread {
    /// `own` are the program's registers. Returns what to do when the call ends, if anything.
    pub fn before_system_call(
        &mut self,
        own: user_regs_struct,
        session: &Session,
    ) -> Outcome<Option<WatchedCall>> {
        let number = i64::from(own.rax as i32);
        if let Some(cause) = self.refusal_of(number, &own) {
            return Err(cause.into());
        }
        let effect = match number {
            libc::SYS_rt_sigreturn => Some(Effect::ReturnsFromHandler),
            libc::SYS_arch_prctl if own.rdi == ARCH_GET_GS => Some(Effect::WritesGsBase(own.rsi)),
            libc::SYS_getrandom if session.options.fixes_randomness => {
                Some(Effect::WritesRandomBytes(own.rdi))
            }
            libc::SYS_read => self
                .is_random_device(own.rdi as i32)
                .then_some(Effect::WritesRandomBytes(own.rsi)),
            libc::SYS_open | libc::SYS_openat => {
                self.before_open(if number == libc::SYS_open {
                    own.rdi
                } else {
                    own.rsi
                });
                None
            }
            _ => self.before_change_of_memory(number, &own)?,
        };
        Ok(effect.map(|effect| WatchedCall {
            effect,
            has_begun: false,
        }))
    }

    fn refusal_of(&self, number: i64, own: &user_regs_struct) -> Option<Refusal> {
        let is_untraced = |flags: u64| flags & libc::CLONE_UNTRACED as u64 != 0;
        // Libraries ask whether there is seccomp by giving it no filter.
        let installs = |is_strict: bool, is_filter: bool| is_strict || (is_filter && own.rdx != 0);
        match number {
            libc::SYS_arch_prctl if own.rdi == ARCH_SET_GS => Some(Refusal::GsRegister),
            libc::SYS_arch_prctl if own.rdi == ARCH_SHSTK_ENABLE => Some(Refusal::ShadowStack),
            libc::SYS_ptrace => Some(Refusal::Debugging),
            libc::SYS_clone if is_untraced(own.rdi) => Some(Refusal::Debugging),
            libc::SYS_clone3
                if self
                    .space
                    .borrow()
                    .code
                    .memory
                    .word(own.rdi)
                    .is_ok_and(is_untraced) =>
            {
                Some(Refusal::Debugging)
            }
            libc::SYS_seccomp
                if installs(
                    own.rdi as u32 == 0 && own.rsi as u32 == 0,
                    own.rdi as u32 == 1,
                ) =>
            {
                Some(Refusal::Seccomp)
            }
            libc::SYS_prctl => match own.rdi as i32 {
                libc::PR_SET_SECCOMP if installs(own.rsi == 1, own.rsi == 2) => {
                    Some(Refusal::Seccomp)
                }
                PR_SET_SYSCALL_USER_DISPATCH if own.rsi != 0 => Some(Refusal::Seccomp),
                _ => None,
            },
            _ => None,
        }
    }

    fn before_change_of_memory(
        &mut self,
        number: i64,
        own: &user_regs_struct,
    ) -> Outcome<Option<Effect>> {
        let space = &mut *self.space.borrow_mut();
        let pages = |start: u64, size: u64| {
            start..start.saturating_add(size).saturating_add(PAGE_SIZE - 1) & !(PAGE_SIZE - 1)
        };
        let has = |value: u64, flags: i32| value & flags as u64 == flags as u64;
        let mut ranges = Vec::new();
        let mut makes_code_writable = false;
        match number {
            libc::SYS_mmap if has(own.r10, libc::MAP_FIXED) => ranges.push(pages(own.rdi, own.rsi)),
            libc::SYS_munmap => ranges.push(pages(own.rdi, own.rsi)),
            libc::SYS_mprotect | libc::SYS_pkey_mprotect => {
                ranges.push(pages(own.rdi, own.rsi));
                makes_code_writable = has(own.rdx, libc::PROT_WRITE | libc::PROT_EXEC);
            }
            libc::SYS_mremap => {
                ranges.push(pages(own.rdi, own.rsi));
                ranges.extend(has(own.r10, libc::MREMAP_FIXED).then(|| pages(own.r8, own.rdx)));
            }
            libc::SYS_shmdt => ranges.extend(space.code.extent_at(own.rdi)),
            _ => {}
        }
        if ranges
            .iter()
            .any(|range| range.start < RESERVED.end && RESERVED.start < range.end)
        {
            return Err(Refusal::AddressesTaken.into());
        }

        ranges.retain(|range| makes_code_writable || space.code.has_run_in(range));
        // Both before and after, since other threads run and translate meanwhile.
        ranges.iter().for_each(|range| space.forget_code(range));
        Ok((!ranges.is_empty()).then_some(Effect::ChangesCode(ranges)))
    }

    fn before_open(&mut self, path: u64) {
        let space = &mut *self.space.borrow_mut();
        if space
            .code
            .memory
            .text(path)
            .is_ok_and(|path| RANDOM_DEVICES.iter().any(|device| path == *device))
        {
            space.watch_reads();
        }
    }

    fn is_random_device(&self, descriptor: i32) -> bool {
        let path = fs::read_link(self.task.file(&format!("fd/{descriptor}")));
        path.is_ok_and(|path| {
            RANDOM_DEVICES
                .iter()
                .any(|device| path.as_os_str() == *device)
        })
    }

    /// At the start or the end of a watched call.
    pub fn on_system_call(&mut self, randomness: &mut Rng, session: &mut Session) -> Outcome<Next> {
        /// The results with which the kernel starts a call again.
        const RESTARTS: Range<i64> = -516..-511;

        if let Phase::Translated(Some(call)) = &mut self.phase {
            call.has_begun = !call.has_begun;
            if !call.has_begun {
                let effect = call.effect.clone();
                let registers = self.task.registers()?;
                let is_back = self.cache.borrow().offset_of(registers.rip).is_some();
                if !is_back || !RESTARTS.contains(&(registers.rax as i64)) {
                    self.phase = Phase::Translated(None);
                    self.after_system_call(effect, registers, randomness, session)?;
                }
            }
        }
        Ok(self.as_before(0))
    }

    fn after_system_call(
        &mut self,
        effect: Effect,
        registers: user_regs_struct,
        randomness: &mut Rng,
        session: &mut Session,
    ) -> Outcome {
        let result = registers.rax as i64;
        match effect {
            // With a damaged frame, it stays where it is and gets a signal.
            Effect::ReturnsFromHandler
                if self.cache.borrow().offset_of(registers.rip).is_none() =>
            {
                self.settle_after_system_call()?;
                self.log
                    .with_position(|position| position.leave_handler(registers.rsp));
                self.enter(registers, session)?;
            }
            Effect::ChangesCode(ranges) => {
                ranges
                    .iter()
                    .for_each(|range| self.space.borrow_mut().forget_code(range));
                self.enter_afresh(registers, session)?;
            }
            Effect::WritesGsBase(address) if result == 0 => {
                self.space.borrow().code.memory.write(address, &[0; 8])?
            }
            Effect::WritesRandomBytes(address) if result > 0 => {
                let mut bytes = vec![0; result as usize];
                randomness.fill(&mut bytes);
                self.space.borrow().code.memory.write(address, &bytes)?;
            }
            _ => {}
        }
        Ok(())
    }
}
