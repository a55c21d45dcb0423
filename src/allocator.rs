//! The allocator: mimalloc for small blocks, and a mapping of huge pages for each large one.
//!
//! Page faults and `malloc` would take a third of a run. mimalloc alone would copy a component
//! column each time it grows, and keep the old copy resident; `mremap` does neither.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use mimalloc::MiMalloc;
use rustix::mm::{
    Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap, munmap,
};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

/// For `#[global_allocator]`, in the command and in the Python package.
pub struct Allocator;

// SAFETY: a block's layout, which the caller passes back unchanged, decides whether mimalloc or a
// mapping holds it. Mappings are aligned to a page, zeroed, and at least as long as asked.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => map_huge_pages(length),
            // SAFETY: the caller's guarantees are those that mimalloc needs.
            None => unsafe { MiMalloc.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => map_huge_pages(length),
            // SAFETY: the caller's guarantees are those that mimalloc needs.
            None => unsafe { MiMalloc.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => {
                // SAFETY: a block of this layout is a mapping of this length. A failure only leaks
                // it, and an allocator has no way to report that.
                unsafe { munmap(block.cast(), length) }.ok();
            }
            // SAFETY: a block of this layout came from mimalloc.
            None => unsafe { MiMalloc.dealloc(block, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let old_length = mapped_length(layout.size(), layout.align());
        let new_length = mapped_length(new_size, layout.align());

        // SAFETY: as in `dealloc`, the layout tells where the block came from and how long its
        // mapping is. The caller's guarantees are passed on unchanged.
        unsafe {
            match (old_length, new_length) {
                (Some(old_length), Some(new_length)) => {
                    mremap(block.cast(), old_length, new_length, MremapFlags::MAYMOVE)
                        .map_or(ptr::null_mut(), |start| start.cast())
                }
                (None, None) if !shrinks_noticeably(layout.size(), new_size) => {
                    MiMalloc.realloc(block, layout, new_size)
                }
                _ => self.move_to_new_block(block, layout, new_size),
            }
        }
    }
}

impl Allocator {
    /// Reallocates by copying. If that fails, it returns null and leaves the block as it was.
    ///
    /// # Safety
    ///
    /// The arguments must be valid for [`GlobalAlloc::realloc`].
    #[inline]
    unsafe fn move_to_new_block(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller guarantees that the new layout is valid. The two blocks are distinct,
        // and the copy goes no further than the shorter one.
        unsafe {
            let new_block = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !new_block.is_null() {
                ptr::copy_nonoverlapping(block, new_block, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            new_block
        }
    }
}

/// The length of the mapping that holds a large block, or `None` if the block is mimalloc's.
#[inline]
fn mapped_length(size: usize, alignment: usize) -> Option<usize> {
    if size >= HUGE_PAGE && alignment <= PAGE {
        Some(size.next_multiple_of(HUGE_PAGE))
    } else {
        None
    }
}

/// Whether a block loses more than a sixteenth, and so is worth moving. mimalloc keeps a block that
/// shrinks by less than half, which would make `shrink_to_fit` do nothing.
#[inline]
fn shrinks_noticeably(old_size: usize, new_size: usize) -> bool {
    new_size < old_size - old_size / 16
}

/// Maps zeroed memory, or returns null.
fn map_huge_pages(length: usize) -> *mut u8 {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let mapping = unsafe { mmap_anonymous(ptr::null_mut(), length, protection, MapFlags::PRIVATE) };
    let Ok(start) = mapping else {
        return ptr::null_mut();
    };

    // SAFETY: the advice only changes how the mapping is backed. If the kernel refuses it, small
    // pages serve as well.
    unsafe { madvise(start, length, Advice::LinuxHugepage) }.ok();
    start.cast()
}

#[cfg(test)]
mod tests {
    #[global_allocator]
    static ALLOCATOR: super::Allocator = super::Allocator;

    #[test]
    fn contents_survive_growing_and_shrinking_across_the_threshold() {
        const COUNT: u64 = 3_000_000;
        let mut numbers = Vec::new();
        for number in 0..COUNT {
            numbers.push(number);
        }
        assert!(numbers.iter().copied().eq(0..COUNT));

        numbers.truncate(10);
        numbers.shrink_to_fit();
        assert!(numbers.into_iter().eq(0..10));
    }

    #[test]
    fn a_large_zeroed_block_is_zero() {
        let block = vec![0_u8; super::HUGE_PAGE];
        assert!(block.iter().all(|&byte| byte == 0));
    }
}
