//! Pinned and device memory, which is slow to get and so is kept.

#![allow(unsafe_code)]

use crate::arena::Arena;
use crate::lock;
use imbrex_device::{Device, Trouble};
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};

pub(crate) const ALIGN: usize = 256;
/// A pool doubles, by slabs of these sizes. A larger block is a slab of its own.
const LEAST_SLAB: u64 = 2 << 20;
const MOST_SLAB: u64 = 64 << 20;

pub(crate) struct Pool {
    device: Arc<dyn Device>,
    is_pinned: bool,
    pub(crate) limit: u64,
    arena: Mutex<Arena>,
}

/// Why there was no block.
pub(crate) enum Lack {
    /// The pool is at its limit.
    Limit,
    /// Something else has the memory.
    Taken,
    Failed(Trouble),
}

/// Memory of a pool. Its owner drops it only when no stream can still touch it.
pub(crate) struct Block {
    pool: Arc<Pool>,
    pub(crate) address: u64,
    len: u64,
}

impl Pool {
    pub(crate) fn pinned(device: Arc<dyn Device>) -> Arc<Self> {
        Arc::new(Self { device, is_pinned: true, limit: u64::MAX, arena: Mutex::default() })
    }

    pub(crate) fn on_device(device: Arc<dyn Device>, limit: u64) -> Arc<Self> {
        Arc::new(Self { device, is_pinned: false, limit, arena: Mutex::default() })
    }

    /// With `exact`, the pool grows by no more than the block.
    pub(crate) fn take(self: &Arc<Self>, bytes: usize, exact: bool) -> Result<Block, Lack> {
        let len = bytes.max(1).checked_next_multiple_of(ALIGN).ok_or(Lack::Limit)? as u64;
        let (known, held) = {
            let mut arena = lock(&self.arena);
            (arena.take(len), arena.held())
        };
        let slab = if exact { len } else { held.clamp(LEAST_SLAB, MOST_SLAB) };
        // Unused slabs are all too small. They stay unless that would waste much.
        let grown = || (len <= MOST_SLAB).then(|| self.grow(len, slab).ok()).flatten();
        let address = known.or_else(grown).map(Ok).unwrap_or_else(|| {
            self.shed();
            self.grow(len, len)
        })?;
        Ok(Block { pool: self.clone(), address, len })
    }

    /// Adds a slab, and takes `len` bytes. The driver is slow, so it is not called under the lock;
    /// a pool with a limit is grown by one thread only.
    fn grow(&self, len: u64, wanted: u64) -> Result<u64, Lack> {
        let room = self.limit - lock(&self.arena).held();
        if room < len {
            return Err(Lack::Limit);
        }
        let slab = wanted.min(room).max(len);
        let address = match self.is_pinned {
            true => self.device.pin(slab as usize).map(|at| at.as_ptr().expose_provenance() as u64),
            false => self.device.alloc(slab as usize).map_err(Lack::Failed)?,
        };
        let mut arena = lock(&self.arena);
        arena.add_slab(address.ok_or(Lack::Taken)?, slab);
        Ok(arena.take(len).expect("the new slab holds it"))
    }

    /// Gives unused slabs back to the driver.
    pub(crate) fn shed(&self) {
        let unused = lock(&self.arena).shed();
        for address in unused {
            match NonNull::new(pointer(address)).filter(|_| self.is_pinned) {
                // SAFETY: the slab came from `pin`, and no block of it is left.
                Some(memory) => unsafe { self.device.unpin(memory) },
                // SAFETY: the slab came from `alloc`, and no block of it is left.
                None => unsafe { self.device.free(address) },
            }
        }
    }
}

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shed();
    }
}

impl Block {
    /// The start of a pinned block.
    pub(crate) fn pointer(&self) -> *mut u8 {
        pointer(self.address)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.pool.arena).give(self.address, self.len);
    }
}
