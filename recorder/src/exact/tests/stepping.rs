//! Finds what a program does by executing one instruction at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use libc::user_regs_struct;

use super::generate::STATUS_FLAGS;
use crate::trace::{Memory, Resume, Stop, Task, spawn};

const TRAP_FLAG: u64 = 1 << 8;

/// The registers in the order of a signal's context: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx,
/// rsp, rip and the flags.
pub type State = [u64; 18];
pub const RIP: usize = 16;
pub const FLAGS: usize = 17;

/// With addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Execution(u64),
    Repetition(u64),
    Branch(u64, u64),
}

pub type Tally = BTreeMap<Event, u64>;

#[derive(Default)]
pub struct Stepped {
    pub tally: Tally,
    pub states: BTreeSet<State>,
    /// The addresses of the returns, and of the instructions with `rep`.
    pub returns: BTreeSet<u64>,
    pub repeating: BTreeSet<u64>,
    pub signals: usize,
}

pub fn step_through(command: Command) -> Stepped {
    #[expect(clippy::zombie_processes, reason = "its end is one of the stops")]
    let child = spawn(command, &[]).unwrap();
    let task = Task::new(child.id());
    let memory = Memory::of(task).unwrap();
    let mut stepped = Stepped::default();

    // The first step only leaves execve, as the one that delivers a signal only enters its handler.
    step(task, 0);
    loop {
        let before = task.registers().unwrap();
        stepped.states.insert(state_of(&before));
        let instruction = decode(&memory, before.rip);
        let signal = match step(task, 0) {
            Stop::Signal(signal) => signal,
            Stop::Ended(0) => return stepped,
            other => panic!("{other:?} at {:#x}", before.rip),
        };

        if signal == libc::SIGTRAP {
            let mut after = task.registers().unwrap();
            stepped.add_step(&instruction, &before, &after);
            if instruction.mnemonic() == Mnemonic::Syscall && after.rip == instruction.next_ip() {
                // `syscall` copies the flags, and with them the one that steps.
                after.r11 &= !TRAP_FLAG;
                task.set_registers(&after).unwrap();
            }
        }
        if signal != libc::SIGTRAP || instruction.mnemonic() == Mnemonic::Int3 {
            stepped.signals += 1;
            stepped.states.insert(state_of(&task.registers().unwrap()));
            assert_eq!(step(task, signal), Stop::Signal(libc::SIGTRAP));
        }
    }
}

impl Stepped {
    fn add_step(
        &mut self,
        instruction: &Instruction,
        before: &user_regs_struct,
        after: &user_regs_struct,
    ) {
        let address = before.rip;
        if instruction.has_rep_prefix() {
            self.repeating.insert(address);
            // The last pass is the execution itself.
            let repetitions =
                (before.rcx - after.rcx).saturating_sub((after.rip != address).into());
            *self.tally.entry(Event::Repetition(address)).or_default() += repetitions;
            if after.rip == address {
                return;
            }
        }
        *self.tally.entry(Event::Execution(address)).or_default() += 1;

        match instruction.mnemonic() {
            Mnemonic::Ret => _ = self.returns.insert(address),
            Mnemonic::Syscall => {}
            _ if after.rip == instruction.next_ip() => {}
            _ => {
                *self
                    .tally
                    .entry(Event::Branch(address, after.rip))
                    .or_default() += 1
            }
        }
    }
}

fn step(task: Task, signal: i32) -> Stop {
    task.resume(Resume::OneInstruction, signal).unwrap();
    task.wait().unwrap()
}

fn decode(memory: &Memory, address: u64) -> Instruction {
    let mut bytes = [0; 15];
    let length = memory.read_some(address, &mut bytes);
    Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE).decode()
}

#[rustfmt::skip]
fn state_of(from: &user_regs_struct) -> State {
    [
        from.r8, from.r9, from.r10, from.r11, from.r12, from.r13, from.r14, from.r15,
        from.rdi, from.rsi, from.rbp, from.rbx, from.rdx, from.rax, from.rcx, from.rsp,
        from.rip, from.eflags & STATUS_FLAGS,
    ]
}
