//! Sleeping until another thread has work for us.
//!
//! # Why no wake-up is lost
//!
//! The sleeper sets `asleep`, fences, and looks for work. A ringer publishes work, fences, and
//! looks at `asleep`. The two fences are sequentially consistent, so one of them comes first.
//!
//! 1. If the ringer's is first, the sleeper sees the work and does not block.
//! 2. If the sleeper's is first, the ringer sees `asleep` set and clears it, or sees that it has
//!    been cleared since. Either way this sleep ends, and the argument starts over at the next.
//! 3. The sleeper holds the lock from reading `asleep` until it waits, and whoever clears the flag
//!    takes the lock before notifying. So the notification cannot fall between the two.

use std::fmt;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use crate::sync::atomic::{AtomicBool, Ordering, fence};
use crate::sync::{Condvar, Mutex, spin};

/// Lets one thread sleep until any other has work for it.
///
/// A ring is not remembered: the work itself, which [`sleep`](Bell::sleep) checks, is the record.
/// At most one thread may sleep on a bell at a time.
pub struct Bell {
    asleep: AtomicBool,
    lock: Mutex<()>,
    rung: Condvar,
}

impl Bell {
    /// A bell on which nobody sleeps.
    pub fn new() -> Bell {
        Bell { asleep: AtomicBool::new(false), lock: Mutex::new(()), rung: Condvar::new() }
    }

    /// Wakes the sleeper, and returns whether there was one. Call it after publishing work.
    ///
    /// When nobody sleeps, this costs a fence and a load.
    #[inline]
    pub fn ring(&self) -> bool {
        fence(Ordering::SeqCst);
        self.asleep.load(Ordering::Relaxed) && self.wake()
    }

    /// The second half of [`ring`](Bell::ring)'s test, for ringing many bells after one fence.
    #[inline]
    pub(crate) fn is_asleep(&self) -> bool {
        self.asleep.load(Ordering::Relaxed)
    }

    #[cold]
    fn wake(&self) -> bool {
        let first = self.asleep.swap(false, Ordering::Release);
        if first {
            drop(self.lock.lock());
            self.rung.notify_one();
        }
        first
    }

    /// Announces the sleep, and then, unless `has_work`, blocks until a ring or the timeout.
    ///
    /// A late ring for work already done also ends the sleep, so call this in a loop.
    pub fn sleep(&self, timeout: Option<Duration>, has_work: impl FnOnce() -> bool) {
        // Swaps rather than stores: loom does not order a plain store against a ringer's swap.
        self.asleep.swap(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        if !has_work() {
            self.block(timeout.and_then(|timeout| Instant::now().checked_add(timeout)));
        }
        self.asleep.swap(false, Ordering::Acquire);
    }

    /// Spins, and then sleeps, until `ready`.
    pub(crate) fn wait(&self, crowded: bool, ready: impl Fn() -> bool) {
        if !spin(crowded, &ready) {
            while !ready() {
                self.sleep(None, &ready);
            }
        }
    }

    fn block(&self, deadline: Option<Instant>) {
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        while self.asleep.load(Ordering::Relaxed) {
            guard = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => self.rung.wait(guard).unwrap_or_else(PoisonError::into_inner),
                Some(Duration::ZERO) => return,
                Some(left) => {
                    self.rung.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }
}

impl Default for Bell {
    fn default() -> Bell {
        Bell::new()
    }
}

impl fmt::Debug for Bell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bell").field("asleep", &self.asleep).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_ends_on_work_or_timeout_and_leaves_nobody_to_wake() {
        let bell = Bell::new();
        assert!(!bell.ring());
        bell.sleep(None, || true);
        assert!(!bell.ring());
        let (start, timeout) = (Instant::now(), Duration::from_millis(5));
        bell.sleep(Some(timeout), || false);
        assert!(start.elapsed() >= timeout);
        assert!(!bell.ring());
    }

    #[test]
    fn a_ring_ends_a_sleep_of_any_length() {
        for timeout in [None, Some(Duration::from_secs(3600)), Some(Duration::MAX)] {
            let bell = Bell::new();
            std::thread::scope(|scope| {
                scope.spawn(|| bell.sleep(timeout, || false));
                while !bell.ring() {
                    std::thread::yield_now();
                }
            });
            assert!(!bell.ring());
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use std::sync::Arc;

    /// A lost wake-up shows as a deadlock. The work is relaxed, so only the bell orders it.
    #[test]
    fn the_sleeper_sees_the_work_of_every_ringer() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let bell = Arc::new(Bell::new());
            let work = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
            let ringers = [0, 1].map(|index| {
                let (bell, work) = (bell.clone(), work.clone());
                loom::thread::spawn(move || {
                    work[index].store(true, Ordering::Relaxed);
                    bell.ring();
                })
            });
            let all_there = || work.iter().all(|item| item.load(Ordering::Relaxed));
            while !all_there() {
                bell.sleep(None, all_there);
            }
            ringers.into_iter().for_each(|ringer| ringer.join().unwrap());
        });
    }
}
