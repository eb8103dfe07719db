//! The allocator of every test binary that uses this crate: the system's, with a gauge.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[global_allocator]
static HEAP: Gauged = Gauged;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Runs `work`, and gives the most bytes that it had asked for at once on this thread.
pub(crate) fn peak<R>(work: impl FnOnce() -> R) -> (R, usize) {
    HELD.set((0, 0));
    (work(), HELD.get().1)
}

fn change(freed: usize, taken: usize) {
    let (held, most) = HELD.get();
    let held = held.saturating_sub(freed).saturating_add(taken);
    HELD.set((held, most.max(held)));
}

struct Gauged;

// SAFETY: every call goes to `System` unchanged, and `change` neither allocates nor panics.
unsafe impl GlobalAlloc for Gauged {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        change(0, layout.size());
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        change(0, layout.size());
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        change(layout.size(), size);
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        change(layout.size(), 0);
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
