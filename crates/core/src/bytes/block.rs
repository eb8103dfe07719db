//! A counted reference to one allocation.
//!
//! Rules that the `unsafe` here rests on:
//! 1. An allocation is a `Header` followed by `capacity` bytes, all initialised (they start zeroed).
//! 2. `owners` counts the `Block`s that point at it, and it is freed when the last one drops.
//! 3. The bytes are written only through a `&mut Block` that is the sole owner.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ptr::NonNull;

#[cfg(loom)]
use loom::sync::atomic::{AtomicUsize, Ordering};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicUsize, Ordering};

/// The alignment of a block's bytes. Up to 16, the allocator hands out zeroed pages untouched.
pub(crate) const ALIGN: usize = 16;

#[repr(C, align(16))]
struct Header {
    owners: AtomicUsize,
    capacity: usize,
}

pub(super) struct Block(NonNull<Header>);

// SAFETY: the count is atomic, and rule 3 keeps writes apart from every other access.
unsafe impl Send for Block {}
// SAFETY: as above; `&Block` only reads.
unsafe impl Sync for Block {}

fn layout(capacity: usize) -> Layout {
    size_of::<Header>()
        .checked_add(capacity)
        .and_then(|size| Layout::from_size_align(size, ALIGN).ok())
        .expect("a buffer cannot be larger than the address space")
}

impl Block {
    pub(super) fn zeroed(capacity: usize) -> Self {
        let layout = layout(capacity);
        // SAFETY: the layout holds a header, so its size is not zero.
        let start = unsafe { alloc_zeroed(layout) }.cast::<Header>();
        let Some(header) = NonNull::new(start) else { handle_alloc_error(layout) };
        // SAFETY: the allocation is new, and large and aligned enough for a header.
        unsafe { header.write(Header { owners: AtomicUsize::new(1), capacity }) };
        Self(header)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: by rule 2 the header lives as long as `self`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.header().capacity
    }

    /// Asks for huge pages under the first `len` bytes, which are about to be written. Faults on
    /// small pages would take several times as long as the writing.
    pub(super) fn prefer_huge_pages(&self, len: usize) {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = self.start().align_offset(HUGE_PAGE);
        let whole = len.min(self.capacity()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            #[cfg(all(target_os = "linux", not(miri)))]
            // SAFETY: the range lies within the block, and this advice changes no byte of it.
            unsafe {
                libc::madvise(self.start().add(skipped).cast(), whole, libc::MADV_HUGEPAGE);
            }
        }
    }

    /// Acquire pairs with the release in `drop`: former owners have finished reading.
    #[inline]
    pub(super) fn is_sole(&self) -> bool {
        self.header().owners.load(Ordering::Acquire) == 1
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: rule 1 gives the extent, and by rule 3 nobody writes while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(self.start(), self.capacity()) }
    }

    /// The bytes, unless another owner can see them.
    #[inline]
    pub(super) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: there is no other owner, and `&mut self` keeps one from being cloned.
        self.is_sole()
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.start(), self.capacity()) })
    }
}

impl Clone for Block {
    #[inline]
    fn clone(&self) -> Self {
        // Only leaked clones can get this far; wrapping round would free a block in use.
        if self.header().owners.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.header().owners.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last owner, and the layout is the one it was allocated with.
            unsafe { dealloc(self.0.as_ptr().cast(), layout(self.capacity())) };
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::Block;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    /// The cell stands for the block's bytes, which loom cannot watch.
    #[test]
    fn a_sole_owner_writes_only_after_the_others_have_read() {
        loom::model(|| {
            let contents = Arc::new(UnsafeCell::new(0));
            let mut mine = Block::zeroed(1);
            let (theirs, seen) = (mine.clone(), contents.clone());
            let reader = loom::thread::spawn(move || {
                seen.with(|_| ());
                drop(theirs);
            });
            if mine.bytes_mut().is_some() {
                contents.with_mut(|_| ());
            }
            reader.join().unwrap();
            assert!(mine.is_sole());
        });
    }
}
