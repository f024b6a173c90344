//! Fails any allocation that a false count could have sized. libFuzzer's own `-malloc_limit_mb` needs a sanitizer, and
//! its `-rss_limit_mb` misses memory that is reserved but never touched.

use std::alloc::{GlobalAlloc, Layout, System};

/// Above what a fuzzer's few kilobytes can honestly need, even compressed.
const MAX_ALLOCATION_BYTES: usize = 64 << 20;

struct Limited;

#[global_allocator]
static ALLOCATOR: Limited = Limited;

// SAFETY: every block comes from `System` and returns to it. The provided `realloc` and `alloc_zeroed` call `alloc`.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_ALLOCATION_BYTES { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
