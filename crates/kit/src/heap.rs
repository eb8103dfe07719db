//! An allocator that counts, for each thread, what that thread asks of it.
//!
//! Counts are per thread so that tests running side by side do not see each other, and so that
//! counting costs a timed loop no atomic operation.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What a thread has done with the heap. All zero unless [`Counting`] is the global allocator.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Allocations and reallocations.
    pub allocations: u64,
    /// Bytes allocated less bytes freed, without the allocator's own overhead.
    pub bytes: i64,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { allocations: 0, bytes: 0 }) };
}

/// The calling thread's counts so far.
pub fn usage() -> Usage {
    USAGE.get()
}

fn count(allocations: u64, bytes: i64) {
    let old = USAGE.get();
    USAGE.set(Usage {
        allocations: old.allocations.wrapping_add(allocations),
        bytes: old.bytes.wrapping_add(bytes),
    });
}

/// The system's allocator, with counts.
///
/// ```
/// use imbrex_kit::heap;
///
/// #[global_allocator]
/// static HEAP: heap::Counting = heap::Counting;
///
/// let before = heap::usage();
/// let mut kept = std::hint::black_box(vec![0_u8; 100]);
/// kept.reserve_exact(50);
/// drop(std::hint::black_box(Box::new(1)));
/// assert_eq!(heap::usage().allocations - before.allocations, 3);
/// assert_eq!(heap::usage().bytes - before.bytes, 150);
/// ```
#[derive(Debug)]
pub struct Counting;

// SAFETY: every call goes to `System` unchanged, and counting neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(1, size as i64 - layout.size() as i64);
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, -(layout.size() as i64));
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
