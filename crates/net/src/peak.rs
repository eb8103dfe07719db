//! The longest of recent delays.

use imbrex_core::Time;
use std::time::Duration;

/// A delay is remembered for this many times its length, so that meeting it afresh costs little.
const MEMORY_FACTOR: u32 = 16;
const SHORTEST_MEMORY: Duration = Duration::from_millis(20);
const LONGEST_MEMORY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Peak {
    longest: Duration,
    /// The longest since `longest` was set, which replaces it when it expires.
    next: Duration,
    expires: Time,
}

impl Peak {
    #[inline]
    pub(crate) fn observe(&mut self, delay: Duration, now: Time) {
        self.next = self.next.max(delay);
        if delay > self.longest || now > self.expires {
            self.longest = std::mem::take(&mut self.next);
            let memory = self.longest.saturating_mul(MEMORY_FACTOR);
            self.expires = now + memory.clamp(SHORTEST_MEMORY, LONGEST_MEMORY);
        }
    }

    pub(crate) fn get(&self) -> Duration {
        self.longest
    }
}
