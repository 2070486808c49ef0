//! Asking Linux for huge pages, for zstd's window and tables.
//!
//! zstd reads all over those, and with small pages spends a tenth of its time or more on finding
//! them. Many distributions give huge pages only to a program that asks.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

/// The system's allocator, which asks for huge pages within each large block.
pub struct HugePages;

/// A refusal does no harm.
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.addr().next_multiple_of(HUGE_PAGE) - block.addr();
        let len = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the block, and this advice changes none of its bytes.
        unsafe { libc::madvise(block.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every block is the system's own, and goes back to it.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the system's allocator asks for.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
