//! The command's allocator: mimalloc for small blocks, and a mapping of huge pages for each large one.
//!
//! Page faults and `malloc` would take a third of a run. mimalloc alone would copy a component column each time it
//! grows, and keep the old copy resident; `mremap` does neither.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use mimalloc::MiMalloc;
use rustix::mm::{
    Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap, munmap,
};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

pub struct Allocator;

/// The length of the mapping that holds a large block; `None` for a small one.
#[inline]
fn mapped_length(size: usize, layout: Layout) -> Option<usize> {
    (size >= HUGE_PAGE && layout.align() <= PAGE).then(|| size.next_multiple_of(HUGE_PAGE))
}

fn map(length: usize) -> *mut u8 {
    // SAFETY: a new anonymous mapping overlaps nothing, and the advice only changes how it is backed.
    unsafe {
        let mapping = mmap_anonymous(
            ptr::null_mut(),
            length,
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE,
        );
        mapping
            .inspect(|start| _ = madvise(*start, length, Advice::LinuxHugepage))
            .map_or(ptr::null_mut(), |start| start.cast())
    }
}

// SAFETY: a block's layout, which the caller passes back unchanged, decides which of the two owns it.
// Mappings are aligned to a page, zeroed, and at least as long as asked.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that mimalloc needs.
        mapped_length(layout.size(), layout).map_or_else(|| unsafe { MiMalloc.alloc(layout) }, map)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        mapped_length(layout.size(), layout)
            .map_or_else(|| unsafe { MiMalloc.alloc_zeroed(layout) }, map)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block goes back to whichever made it, with the length that it was made with.
        unsafe {
            match mapped_length(layout.size(), layout) {
                Some(length) => _ = munmap(block.cast(), length),
                None => MiMalloc.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`; a block that moves is copied, no further than the shorter length.
        unsafe {
            match (
                mapped_length(layout.size(), layout),
                mapped_length(size, layout),
            ) {
                // mimalloc keeps a block that shrinks by less than half, which would make `shrink_to_fit` do nothing.
                (None, None) if size >= layout.size() - layout.size() / 16 => {
                    MiMalloc.realloc(block, layout, size)
                }
                (Some(old), Some(new)) => mremap(block.cast(), old, new, MremapFlags::MAYMOVE)
                    .map_or(ptr::null_mut(), |start| start.cast()),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    /// The test binary runs on this allocator too.
    #[test]
    fn contents_survive_growing_and_shrinking_across_the_threshold() {
        let mut numbers: Vec<u64> = Vec::new();
        (0..3_000_000).for_each(|number| numbers.push(number));
        assert!(numbers.iter().copied().eq(0..3_000_000));
        numbers.truncate(10);
        numbers.shrink_to_fit();
        assert!(
            numbers.into_iter().eq(0..10)
                && vec![0_u8; super::HUGE_PAGE].iter().all(|byte| *byte == 0)
        );
    }
}
