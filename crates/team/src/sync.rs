//! What the protocols are built from: std's primitives, or loom's when it checks them.

#[cfg(loom)]
pub(crate) use loom::{
    cell::Cell,
    sync::{Condvar, Mutex, atomic},
};
#[cfg(not(loom))]
pub(crate) use std::{
    cell::Cell,
    sync::{Condvar, Mutex, atomic},
};

use std::time::{Duration, Instant};

/// About what it costs to wake a sleeping thread on a deeply idle core.
const SPIN_TIME: Duration = Duration::from_micros(100);
const POLLS_PER_CLOCK_READ: u32 = 64;
const CROWDED_YIELDS: u32 = 16;

/// Polls `ready` for a short while. If it returns false, it is time to sleep.
pub(crate) fn spin(crowded: bool, mut ready: impl FnMut() -> bool) -> bool {
    if cfg!(loom) {
        // More polls add interleavings, and no behaviour.
        return ready();
    }
    let mut poll = |times: u32, pause: fn()| {
        (0..times).any(|_| {
            ready() || {
                pause();
                false
            }
        })
    };
    if crowded {
        return poll(CROWDED_YIELDS, std::thread::yield_now);
    }
    let mut since = None;
    while !poll(POLLS_PER_CLOCK_READ, std::hint::spin_loop) {
        let now = Instant::now();
        if now - *since.get_or_insert(now) > SPIN_TIME {
            return false;
        }
    }
    true
}
