//! One piece of memory that is mapped both here and in the program.

use std::fs::File;

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::{io, ptr, slice};

use memmap2::{MmapOptions, MmapRaw};

/// The program runs meanwhile, so this never lends out plain bytes.
pub struct SharedMemory {
    map: MmapRaw,
    /// Where the program has it.
    pub address: u64,
}

#[expect(unsafe_code, reason = "another process has the same pages")]
impl SharedMemory {
    pub(super) fn map(file: &File, offset: u64, size: u64, address: u64) -> io::Result<Self> {
        let map = MmapOptions::new()
            .offset(offset)
            .len(size as usize)
            .map_raw(file)?;
        Ok(Self { map, address })
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the mapping is aligned and as long as `self` lives, and any bytes are valid.
        unsafe { slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len()) }
    }

    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: as for `bytes`.
        unsafe { slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 4) }
    }

    pub fn quads(&self) -> &[AtomicU64] {
        // SAFETY: as for `bytes`.
        unsafe { slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) }
    }

    /// For code that nothing leads to yet.
    pub fn write(&self, offset: u32, bytes: &[u8]) {
        let target = &self.bytes()[offset as usize..][..bytes.len()];
        // SAFETY: the range was checked, atomics may be written through, and only the tracer's
        // thread touches code.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                target.as_ptr().cast_mut().cast(),
                bytes.len(),
            )
        };
    }

    /// Changes four bytes of code that may be running, with one store, after all earlier writes.
    pub fn patch(&self, offset: u32, value: u32) {
        let target = &self.bytes()[offset as usize..][..4];
        std::sync::atomic::fence(Ordering::Release);
        // SAFETY: the range was checked. Rust has no single unaligned store, and x86 makes one
        // within a cache line at once.
        unsafe {
            std::arch::asm!("mov [{}], {:e}", in(reg) target.as_ptr(), in(reg) value, options(nostack, preserves_flags))
        };
    }
}
