//! Host memory that a device may be copying, and so is reached only through raw pointers.

#![allow(unsafe_code)]

use crate::pool::{Block, Pool};
use crate::{Error, ErrorKind, Region, Result};
use std::ptr;
use std::sync::Arc;

/// The most that an element may be aligned to.
pub(crate) const MOST_ALIGN: usize = align_of::<u128>();

/// Initialised bytes: pinned if a pool was given and had room, and otherwise on the heap.
pub(crate) struct Memory {
    owner: Owner,
    start: Pointer,
}

enum Owner {
    Heap(#[expect(dead_code, reason = "it is only dropped")] Vec<u128>),
    Pinned(#[expect(dead_code, reason = "it is only dropped")] Block),
}

/// The start of some [`Memory`]. Whoever uses it follows the rules of that memory's owner.
#[derive(Clone, Copy)]
pub(crate) struct Pointer(pub(crate) *mut u8);

// SAFETY: it is only an address; every use is in an `unsafe` block with its own reason.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}

impl Memory {
    /// `len` bytes, which start as `values` and are zero after those.
    pub(crate) fn new(len: usize, values: &[u8], pool: Option<&Arc<Pool>>) -> Result<Self> {
        assert!(values.len() <= len);
        let (start, owner) = match pool.and_then(|pool| pool.take(len, false).ok()) {
            Some(block) => {
                // SAFETY: the block is new, and has `len` bytes.
                unsafe { block.pointer().add(values.len()).write_bytes(0, len - values.len()) };
                (block.pointer(), Owner::Pinned(block))
            }
            None => {
                let words = bytemuck::try_zeroed_vec::<u128>(len.div_ceil(size_of::<u128>()));
                let mut words = words.map_err(|()| no_room(len))?;
                (words.as_mut_ptr().cast(), Owner::Heap(words))
            }
        };
        // SAFETY: the memory is new, and no shorter than `values`.
        unsafe { ptr::copy_nonoverlapping(values.as_ptr(), start, values.len()) };
        Ok(Self { owner, start: Pointer(start) })
    }

    pub(crate) fn start(&self) -> Pointer {
        self.start
    }

    pub(crate) fn is_pinned(&self) -> bool {
        matches!(self.owner, Owner::Pinned(_))
    }
}

pub(crate) fn no_room(bytes: usize) -> Error {
    let why = format!("the host has no room for a buffer of {bytes} bytes; make it smaller");
    Error::new(ErrorKind::TooLarge, why)
}

impl Pointer {
    /// Copies the bytes of `region` to `packed`, without the gaps.
    ///
    /// # Safety
    ///
    /// The region may be read, and as many other bytes at `packed` may be written.
    pub(crate) unsafe fn gather(self, region: Region, packed: *mut u8) {
        let (Region { width, pitch, .. }, from) = (region, self.0.wrapping_add(region.start));
        // SAFETY: the caller's promise.
        unsafe { copy_rows(region, (from, pitch), (packed, width)) }
    }

    /// The reverse of `gather`.
    ///
    /// # Safety
    ///
    /// The region may be written, and as many other bytes at `packed` may be read.
    pub(crate) unsafe fn scatter(self, region: Region, packed: *const u8) {
        let (Region { width, pitch, .. }, to) = (region, self.0.wrapping_add(region.start));
        // SAFETY: the caller's promise.
        unsafe { copy_rows(region, (packed, width), (to, pitch)) }
    }
}

/// # Safety
///
/// Both sides, each a start and a pitch, have `shape`'s rows, and do not overlap.
unsafe fn copy_rows(shape: Region, from: (*const u8, usize), to: (*mut u8, usize)) {
    let rows = |width| {
        for row in 0..shape.rows {
            // SAFETY: the caller's promise.
            unsafe { from.0.add(row * from.1).copy_to_nonoverlapping(to.0.add(row * to.1), width) }
        }
    };
    // A column of numbers is copied without a call for each.
    match shape.width {
        4 => rows(4),
        8 => rows(8),
        width => rows(width),
    }
}
