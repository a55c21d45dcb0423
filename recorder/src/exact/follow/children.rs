//! Takes on the threads and processes that a thread starts.

use std::cell::RefCell;
use std::rc::Rc;

use libc::user_regs_struct;

use super::space::{AddressSpace, Shared, open_code};
use super::thread::CountedThread;
use super::{Thread, Tracer};
use crate::exact::error::{Failure, Outcome};
use crate::exact::replay::Position;
use crate::exact::shared::slot;
use crate::trace::{Memory, Resume, Stop, Task};

/// The size of a `syscall` instruction.
const SYSTEM_CALL_SIZE: u64 = 2;

/// What a counted child takes over from its parent.
struct Inheritance {
    /// `None` if it gets a copy.
    space: Option<Shared<AddressSpace>>,
    position: Position,
    watches_reads: bool,
}

impl Tracer<'_> {
    /// A child can stop before its parent has told of it.
    pub(super) fn keep_for_parent(&mut self, task: Task, stop: Stop) {
        match stop {
            Stop::Ended(_) => _ = self.unclaimed.remove(&task),
            Stop::Exiting => {
                self.unclaimed.remove(&task);
                task.resume(Resume::Untraced, 0).ok();
            }
            _ => _ = self.unclaimed.insert(task, stop),
        }
    }

    /// A parent that is killed just after it has forked never tells of its child.
    pub(super) fn adopt_unreported_child(&mut self, parent: Task) {
        let Ok(registers) = parent.registers() else {
            return;
        };
        let child = Task::new(registers.rax as u32);
        let forks = [
            libc::SYS_fork,
            libc::SYS_vfork,
            libc::SYS_clone,
            libc::SYS_clone3,
        ];
        if forks.contains(&(registers.orig_rax as i64))
            && registers.rax as i64 > 0
            && !self.threads.contains_key(&child)
        {
            self.adopt_child(parent, child).ok();
        }
    }

    pub(super) fn adopt_child(&mut self, parent: Task, child: Task) -> Outcome {
        let at_call = parent.registers();
        let first_stop = match self.unclaimed.remove(&child) {
            Some(stop) => stop,
            None if let Ok(stop) = child.wait() => stop,
            None => return Ok(()),
        };
        let mut at_start = child.registers();
        // The child's registers tell as much, if the parent has died meanwhile.
        let flags = at_call
            .as_ref()
            .or(at_start.as_ref())
            .map_or(0, |registers| clone_flags(child, registers));

        let thread = self.threads.get_mut(&parent).ok_or(Failure::Gone)?;
        let is_thread = flags & libc::CLONE_THREAD as u64 != 0;
        let new_thread = Thread {
            process: if is_thread { thread.process } else { child },
            counted: None,
            randomness: thread.randomness.fork(),
            is_in_scope: thread.is_in_scope,
        };
        let mut inheritance = None;
        if let (Some(counted), Ok(registers)) = (&thread.counted, &mut at_start) {
            let has_own_stack = at_call
                .as_ref()
                .is_ok_and(|at_call| at_call.rsp != registers.rsp);
            *registers = counted.recover(*registers)?.registers;
            registers.gs_base = 0;
            if child.set_registers(registers).is_ok() {
                inheritance = Some(counted.inheritance(flags, has_own_stack));
            }
        }

        self.threads.insert(child, new_thread);
        self.session.postponed.push_back((child, first_stop));
        if let Some(inheritance) = inheritance.filter(|_| !self.is_letting_go) {
            match self.count_child(child, inheritance?) {
                Err(Failure::Gone) => self
                    .session
                    .postponed
                    .retain(|event| *event != (child, first_stop)),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// It is entered when its first stop is answered.
    fn count_child(&mut self, child: Task, inheritance: Inheritance) -> Outcome {
        let space = match inheritance.space {
            Some(space) => space,
            None => {
                let own_call = child.registers()?.rip - SYSTEM_CALL_SIZE;
                let mut space =
                    AddressSpace::create(child, open_code(child)?, own_call, &mut self.session)?;
                if inheritance.watches_reads {
                    space.watch_reads();
                }
                Rc::new(RefCell::new(space))
            }
        };
        let counted = CountedThread::new(child, space, inheritance.position, &mut self.session)?;
        self.threads.get_mut(&child).ok_or(Failure::Gone)?.counted = Some(counted);
        Ok(())
    }
}

impl CountedThread {
    /// It is in the system call that has started the child.
    fn inheritance(&self, flags: u64, has_own_stack: bool) -> Outcome<Inheritance> {
        self.log.read_all(Some(self.slot.get(slot::LOG) + 4), &[])?;
        let position = self.log.with_position(|position| {
            if has_own_stack {
                position.of_thread()
            } else {
                position.of_fork()
            }
        });
        Ok(Inheritance {
            space: (flags & libc::CLONE_VM as u64 != 0).then(|| self.space.clone()),
            position,
            watches_reads: self.space.borrow().watches_reads,
        })
    }
}

/// `registers` are in the call that started `child`, which has not yet run.
fn clone_flags(child: Task, registers: &user_regs_struct) -> u64 {
    match registers.orig_rax as i64 {
        libc::SYS_vfork => libc::CLONE_VM as u64,
        libc::SYS_clone => registers.rdi,
        libc::SYS_clone3 => Memory::of(child)
            .and_then(|memory| memory.word(registers.rdi))
            .unwrap_or(0),
        _ => 0,
    }
}
