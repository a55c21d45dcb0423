//! Reads a running process's stack, a few pages at a time.

use std::cell::RefCell;

use dynoscope_recorder::trace::Task;

const PAGE: u64 = 4096;
/// Most stacks end within it.
const WINDOW: usize = 2 * PAGE as usize;

pub struct ProcessMemory {
    task: Task,
    /// The latest read, and its address.
    window: RefCell<(u64, Vec<u8>)>,
}

impl ProcessMemory {
    pub fn of(tid: u32) -> Self {
        Self {
            task: Task::new(tid),
            window: RefCell::default(),
        }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let (start, bytes) = &mut *self.window.borrow_mut();
        let word_in = |start: u64, bytes: &[u8]| {
            let word = bytes
                .get(address.wrapping_sub(start) as usize..)?
                .first_chunk()?;
            Some(u64::from_le_bytes(*word))
        };
        // Unknown registers are 0, and need no system call to be told so.
        if address >= PAGE && word_in(*start, bytes).is_none() {
            *start = address - address % PAGE;
            bytes.resize(WINDOW, 0);
            let length = self.task.read_memory(*start, bytes);
            bytes.truncate(length);
        }
        word_in(*start, bytes)
    }
}
