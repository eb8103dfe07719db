//! Free lists of blocks, by powers of two.
//!
//! The pool is an allocator: it changes speed and never behaviour, so it may use statics.

use super::block::Block;
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

const SMALLEST: u32 = 6;
/// Up to 64 KiB each thread has its own lists. Larger blocks are worth a lock.
const LARGEST_LOCAL: u32 = 16;
/// Above 64 MiB, blocks have their exact size and go straight back to the allocator.
const LARGEST: u32 = 26;
const LOCAL_BYTES_PER_CLASS: usize = 512 << 10;
const SHARED_BYTES: usize = 128 << 20;

type Lists = [Vec<Block>; LARGEST as usize + 1];

thread_local! {
    static LOCAL: RefCell<Lists> = const { RefCell::new([const { Vec::new() }; _]) };
}
/// The large blocks, and the sum of their sizes.
static SHARED: Mutex<(Lists, usize)> = Mutex::new(([const { Vec::new() }; _], 0));

/// The most that the large blocks may add up to.
static ALLOWED: AtomicUsize = AtomicUsize::new(SHARED_BYTES);

/// While it lasts, the pool keeps more large buffers for reuse.
pub struct Allowance(usize);

impl Allowance {
    /// Room for buffers that hold `bytes` in all.
    pub fn new(bytes: usize) -> Self {
        // A block is up to twice as large as what it holds, though the rest is never touched.
        ALLOWED.fetch_add(2 * bytes, Ordering::Relaxed);
        Self(2 * bytes)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        let allowed = ALLOWED.fetch_sub(self.0, Ordering::Relaxed) - self.0;
        let (lists, bytes) = &mut *SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        while *bytes > allowed
            && let Some(block) = lists.iter_mut().rev().find_map(Vec::pop)
        {
            *bytes -= block.capacity();
        }
    }
}

/// A block of at least `len` bytes, with whatever it held before.
#[inline]
pub(super) fn take(len: usize) -> Block {
    if len > 1 << LARGEST {
        return Block::zeroed(len);
    }
    let class = len.next_power_of_two().trailing_zeros().max(SMALLEST);
    let reused = if class <= LARGEST_LOCAL {
        LOCAL.try_with(|lists| lists.borrow_mut()[class as usize].pop()).ok().flatten()
    } else {
        take_shared(class)
    };
    reused.unwrap_or_else(|| Block::zeroed(1 << class))
}

fn take_shared(class: u32) -> Option<Block> {
    let (lists, bytes) = &mut *SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    lists[class as usize].pop().inspect(|block| *bytes -= block.capacity())
}

/// Keeps `block` for reuse if nobody else holds it and there is room.
// Out of line, so that dropping an empty buffer inlines to one test.
#[inline(never)]
pub(super) fn give(block: Block) {
    let capacity = block.capacity();
    if capacity > 1 << LARGEST || !block.is_sole() {
        return;
    }
    let class = capacity.trailing_zeros();
    if class > LARGEST_LOCAL {
        return give_shared(block, class);
    }
    // While the thread exits its lists are gone, and the block is simply freed.
    let _ = LOCAL.try_with(|lists| {
        let list = &mut lists.borrow_mut()[class as usize];
        if list.len() < LOCAL_BYTES_PER_CLASS >> class {
            list.push(block);
        }
    });
}

fn give_shared(block: Block, class: u32) {
    let (lists, bytes) = &mut *SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if *bytes + block.capacity() <= ALLOWED.load(Ordering::Relaxed) {
        *bytes += block.capacity();
        lists[class as usize].push(block);
    }
}
