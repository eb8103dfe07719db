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
        let mut arena = lock(&self.arena);
        let address = match arena.take(len) {
            Some(address) => address,
            None => {
                let slab = if exact { len } else { arena.held().clamp(LEAST_SLAB, MOST_SLAB) };
                // Unused slabs are all too small. They stay unless that would waste much.
                if len > MOST_SLAB || self.grow(&mut arena, len, slab).is_err() {
                    self.shed_from(&mut arena);
                    self.grow(&mut arena, len, len)?;
                }
                arena.take(len).expect("the new slab holds it")
            }
        };
        Ok(Block { pool: self.clone(), address, len })
    }

    fn grow(&self, arena: &mut Arena, least: u64, wanted: u64) -> Result<(), Lack> {
        let room = self.limit - arena.held();
        if room < least {
            return Err(Lack::Limit);
        }
        let len = wanted.min(room).max(least);
        let address = match self.is_pinned {
            true => self.device.pin(len as usize).map(|at| at.as_ptr().expose_provenance() as u64),
            false => self.device.alloc(len as usize).map_err(Lack::Failed)?,
        };
        arena.add_slab(address.ok_or(Lack::Taken)?, len);
        Ok(())
    }

    /// Gives unused slabs back to the driver.
    pub(crate) fn shed(&self) {
        self.shed_from(&mut lock(&self.arena));
    }

    fn shed_from(&self, arena: &mut Arena) {
        for address in arena.shed() {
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
