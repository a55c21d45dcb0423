//! The allocator: mimalloc for most blocks, and a mapping of huge pages for each large one.
//!
//! Page faults and `malloc` would take a third of a run. mimalloc alone would copy a component
//! column each time it grows, and keep the old copy resident; `mremap` does neither.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::RangeInclusive;
use std::ptr;

use mimalloc::MiMalloc;
use rustix::mm::{
    Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap, munmap,
};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

/// A mapping wastes half a huge page on average, which is too much for a smaller block.
const LEAST_MAPPED_SIZE: usize = 2 * HUGE_PAGE;

/// For each size class among these, mimalloc gives every thread 512 KiB, and huge pages make all of
/// that resident. The C library packs them.
const MEDIUM_SIZES: RangeInclusive<usize> = (10 << 10) + 1..=80 << 10;

/// For `#[global_allocator]`, in the command and in the Python package.
pub struct Allocator;

/// Where a block is held. Its layout alone decides that.
#[derive(Clone, Copy)]
enum Home {
    Mimalloc,
    System,
    Mapping { length: usize },
}

impl Home {
    #[inline]
    fn of(size: usize, alignment: usize) -> Self {
        if size >= LEAST_MAPPED_SIZE && alignment <= PAGE {
            let length = size.next_multiple_of(HUGE_PAGE);
            Self::Mapping { length }
        } else if MEDIUM_SIZES.contains(&size) {
            Self::System
        } else {
            Self::Mimalloc
        }
    }
}

// SAFETY: a block's layout, which the caller passes back unchanged, decides its home. Mappings are
// aligned to a page, zeroed, and at least as long as asked.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that any allocator needs.
        unsafe {
            match Home::of(layout.size(), layout.align()) {
                Home::Mimalloc => MiMalloc.alloc(layout),
                Home::System => System.alloc(layout),
                Home::Mapping { length } => map_huge_pages(length),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe {
            match Home::of(layout.size(), layout.align()) {
                Home::Mimalloc => MiMalloc.alloc_zeroed(layout),
                Home::System => System.alloc_zeroed(layout),
                Home::Mapping { length } => map_huge_pages(length),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the layout tells where the block came from, and how long its mapping is.
        unsafe {
            match Home::of(layout.size(), layout.align()) {
                Home::Mimalloc => MiMalloc.dealloc(block, layout),
                Home::System => System.dealloc(block, layout),
                // A failure only leaks the mapping, and an allocator has no way to report that.
                Home::Mapping { length } => _ = munmap(block.cast(), length),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let old_home = Home::of(layout.size(), layout.align());
        let new_home = Home::of(new_size, layout.align());

        // SAFETY: as in `dealloc`. The caller's guarantees are passed on unchanged.
        unsafe {
            match (old_home, new_home) {
                (Home::Mapping { length: old }, Home::Mapping { length: new }) => {
                    mremap(block.cast(), old, new, MremapFlags::MAYMOVE)
                        .map_or(ptr::null_mut(), |start| start.cast())
                }
                (Home::System, Home::System) => System.realloc(block, layout, new_size),
                (Home::Mimalloc, Home::Mimalloc)
                    if !shrinks_noticeably(layout.size(), new_size) =>
                {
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
        let block = vec![0_u8; super::LEAST_MAPPED_SIZE];
        assert!(block.iter().all(|&byte| byte == 0));
    }
}
