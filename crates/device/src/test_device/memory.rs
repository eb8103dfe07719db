//! Blocks of the host's memory that stand for device memory and pinned memory.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

/// As a float it is not a number, and as an index it is out of bounds.
const POISON: u8 = 0xff;
const ALIGN: usize = 256;

/// The pinned memory of all test devices, since each copies from any of it at full speed.
pub(super) static PINNED: Mutex<Blocks> = Mutex::new(Blocks(BTreeMap::new()));

/// An allocation, which dropping frees.
pub(super) struct Block {
    address: usize,
    layout: Layout,
    /// The device that gave it.
    owner: usize,
}

impl Block {
    pub(super) fn new(bytes: usize, owner: usize, poisoned: bool) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGN).ok()?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        if start.is_null() {
            return None;
        }
        // SAFETY: the memory is new, and this long.
        unsafe { start.write_bytes(if poisoned { POISON } else { 0 }, layout.size()) };
        Some(Self { address: start.expose_provenance(), layout, owner })
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.address..self.address + self.layout.size()
    }

    /// # Safety
    ///
    /// Nothing is using the block.
    pub(super) unsafe fn poison(&self) {
        // SAFETY: the block is alive and this long.
        unsafe { pointer(self.address).write_bytes(POISON, self.layout.size()) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(pointer(self.address), self.layout) };
    }
}

pub(super) fn pointer(address: usize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address)
}

/// Blocks by their address.
#[derive(Default)]
pub(super) struct Blocks(BTreeMap<usize, Block>);

impl Blocks {
    pub(super) fn insert(&mut self, block: Block) -> usize {
        let address = block.address;
        self.0.insert(address, block);
        address
    }

    pub(super) fn remove(&mut self, address: usize) -> Option<Block> {
        self.0.remove(&address)
    }

    pub(super) fn free_all_of(&mut self, owner: usize) {
        self.0.retain(|_, block| block.owner != owner);
    }

    /// Where the block that holds `address` ends.
    pub(super) fn end_of(&self, address: usize) -> Option<usize> {
        let (_, block) = self.0.range(..=address).next_back()?;
        Some(block.range().end).filter(|&end| address < end)
    }
}
