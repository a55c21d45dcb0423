//! A thread's slot, which `gs` points at: a few saved values, and the ring of its log.
//!
//! The ring is a row of chunks. Each begins a little after a multiple of 64 KiB and is full once it
//! passes the next, so the program can tell from one byte of its pointer. It then publishes where
//! the chunk ends, and goes on in the next if that has been read.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::SharedMemory;

/// The program's `r10`, while the register serves as scratch.
pub const OWN_R10: u32 = 0;
/// The program's `r11`, while the register points into the log.
pub const OWN_R11: u32 = 8;
/// The pointer into the log, while `r11` is the program's.
pub const LOG: u32 = 16;
/// A register that is borrowed for a few instructions.
pub const BORROWED: u32 = 24;
/// The offset of the code that asked the thread to stop.
pub const STOPPED_FROM: u32 = 32;
/// Where to go on after a change of chunk.
pub const RESUME: u32 = 40;
/// The address of the current chunk's descriptor.
pub const CHUNK: u32 = 48;
/// Not 0 during a system call.
pub const IN_SYSTEM_CALL: u32 = 56;
/// The program's signal mask during a stop, and then the address of that field.
pub const SIGNAL_MASK: u32 = 64;
pub const SIGNAL_MASK_ADDRESS: u32 = 72;
/// The registers that a stop overwrites.
pub const SAVED_REGISTERS: u32 = 80;

/// The fields of a chunk's descriptor. The first is the address of its last word, or 0 while the
/// chunk is the program's to fill.
pub const LAST_WORD: u32 = 0;
pub const NEXT_DESCRIPTOR: u32 = 8;
pub const WORD_BEFORE_START: u32 = 16;

/// A chunk is full while the pointer is in this many words after a multiple of its size.
pub const FULL_ZONE_WORDS: u32 = 64;

pub const CHUNKS: usize = 16;
const CHUNK_SIZE: u64 = 1 << 16;
const CHUNK_MARGIN: u64 = 512;
const DESCRIPTORS: u32 = 256;
/// A cache line each, since both sides write them.
const DESCRIPTOR_SIZE: u32 = 64;
pub const SIZE: u64 = (CHUNKS as u64 + 2) * CHUNK_SIZE;

pub struct Slot(SharedMemory);

impl Slot {
    pub fn new(memory: SharedMemory) -> Self {
        let slot = Self(memory);
        slot.set(SIGNAL_MASK_ADDRESS, slot.address_of(SIGNAL_MASK));
        for chunk in 0..CHUNKS {
            let next = slot.address_of(descriptor((chunk + 1) % CHUNKS));
            slot.set(descriptor(chunk) + NEXT_DESCRIPTOR, next);
            slot.set(
                descriptor(chunk) + WORD_BEFORE_START,
                slot.chunk_start(chunk) - 4,
            );
        }
        slot.set_current_chunk(0);
        slot
    }

    pub fn address(&self) -> u64 {
        self.0.address
    }

    pub fn get(&self, field: u32) -> u64 {
        self.field(field).load(Ordering::Acquire)
    }

    pub fn set(&self, field: u32, value: u64) {
        self.field(field).store(value, Ordering::Release);
    }

    pub fn chunk_start(&self, chunk: usize) -> u64 {
        self.address() + (chunk as u64 + 1) * CHUNK_SIZE + CHUNK_MARGIN
    }

    /// `None` unless the chunk is full and unread.
    pub fn published_end(&self, chunk: usize) -> Option<u64> {
        let last_word = self.get(descriptor(chunk) + LAST_WORD);
        (last_word != 0).then(|| last_word.wrapping_add(4))
    }

    pub fn free(&self, chunk: usize) {
        self.set(descriptor(chunk) + LAST_WORD, 0);
    }

    pub fn set_current_chunk(&self, chunk: usize) {
        self.set(CHUNK, self.address_of(descriptor(chunk)));
    }

    /// The words between two of the program's addresses. `None` if they are not of one chunk.
    pub fn words(&self, start: u64, end: u64) -> Option<&[AtomicU32]> {
        let first = start.checked_sub(self.address())? as usize / 4;
        let size = end.checked_sub(start).filter(|size| *size <= CHUNK_SIZE)?;
        self.0.words().get(first..first + size as usize / 4)
    }

    fn field(&self, field: u32) -> &AtomicU64 {
        &self.0.quads()[field as usize / 8]
    }

    fn address_of(&self, field: u32) -> u64 {
        self.address() + u64::from(field)
    }
}

fn descriptor(chunk: usize) -> u32 {
    DESCRIPTORS + chunk as u32 * DESCRIPTOR_SIZE
}
