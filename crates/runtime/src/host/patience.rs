//! How long a thread with nothing to do spins, and then how long it sleeps.

use imbrex_core::Time;
use imbrex_net::Idle;
use std::time::Duration;

/// Waking a thread takes tens of microseconds.
const SPIN: Duration = Duration::from_micros(200);
/// MPI cannot wake a thread, so a sleep always delays a message, and spinning pays for longer.
const SPIN_POLLING: Duration = Duration::from_millis(1);
/// With more threads than cores, the one that would end the wait may need this core.
const SPIN_CROWDED: Duration = Duration::from_micros(50);
/// A thread that must poll sleeps for this share of the time that it has been idle.
const NAP_SHARE: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(5);
const LONGEST_NAP_IN_TRANSFER: Duration = Duration::from_micros(100);

/// `polling` says that the link has no bell.
#[inline]
pub(super) fn spin(crowded: bool, polling: bool) -> Duration {
    match (crowded, polling) {
        (true, _) => SPIN_CROWDED,
        (false, true) => SPIN_POLLING,
        (false, false) => SPIN,
    }
}

/// The longest that a thread may sleep, given its link's state and its own `deadline`.
pub(super) fn sleep(
    (idle, busy): (Idle, bool),
    deadline: Option<Time>,
    (idle_since, now): (Time, Time),
    crowded: bool,
) -> Option<Duration> {
    let longest = if busy { LONGEST_NAP_IN_TRANSFER } else { LONGEST_NAP };
    let link_due = match idle {
        Idle::Rung => None,
        Idle::Until(due) => Some(due),
        Idle::Poll => Some(now + ((now - idle_since) / NAP_SHARE).min(longest)),
    };
    let left = deadline.into_iter().chain(link_due).min()? - now;
    // A sleep overshoots by about as long as a short spin, so a near deadline is spun for.
    Some(if idle != Idle::Poll && !crowded { left.saturating_sub(SPIN / 2) } else { left })
}
