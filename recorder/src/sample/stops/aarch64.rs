//! On AArch64 a stop shows neither which system call it ended nor that call's first argument, so
//! none can be mended.

use libc::user_regs_struct;

use crate::trace::{Stop, Task};

#[derive(Default)]
pub struct Mending {}

impl Mending {
    pub fn goes_on(&mut self, _: Task, _: Stop) -> bool {
        false
    }

    pub fn give_up(&mut self) {}
}

pub fn is_in_system_call(task: Task, registers: &user_regs_struct) -> bool {
    const SVC: u32 = 0xd400_0001;

    let mut instruction = [0; 4];
    task.read_memory(registers.pc.wrapping_sub(4), &mut instruction);
    u32::from_le_bytes(instruction) == SVC
}
