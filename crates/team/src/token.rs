//! The token that lets one scheduler of a group run tasks while the others work on its loops.
//!
//! It guards no data, so all that can go wrong is that somebody waits for ever.
//!
//! # Why nobody does
//!
//! 1. The holder and the queue are one word, changed in one step. A scheduler joins the queue only
//!    while another holds the token, and a holder that leaves names a successor if there is a
//!    queue. So the token is never free while anyone waits.
//! 2. The successor is the next in the queue round the group, so each waits for fewer than `width`
//!    holders.
//! 3. Whoever names a successor then rings its bell, and a sleeper checks whether it is the holder.
//! 4. A scheduler that stops waiting leaves in the same way as a holder. If it has just been named,
//!    it passes the token on.

use crate::sync::atomic::{AtomicU64, Ordering};

/// The most schedulers in a group: the queue has one bit for each.
pub(crate) const MAX_WIDTH: usize = 32;

/// The queue in the low half. In the high half the holder plus one, or zero.
pub(crate) struct Token(AtomicU64);

fn holder(state: u64) -> Option<usize> {
    ((state >> 32) as usize).checked_sub(1)
}

fn held(by: usize, queue: u32) -> u64 {
    (by as u64 + 1) << 32 | u64::from(queue & !(1 << by))
}

impl Token {
    pub(crate) fn new() -> Token {
        Token(AtomicU64::new(0))
    }

    #[inline]
    pub(crate) fn holder(&self) -> Option<usize> {
        holder(self.0.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn has_queue(&self) -> bool {
        self.0.load(Ordering::Relaxed) as u32 != 0
    }

    /// Returns whether `me` now holds the token. If not, it is in the queue.
    pub(crate) fn ask(&self, me: usize) -> bool {
        let change = |state| match holder(state) {
            None => Some(held(me, 0)),
            Some(holder) if holder == me || state & 1 << me != 0 => None,
            Some(_) => Some(state | 1 << me),
        };
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, change);
        holder(before).is_none_or(|holder| holder == me)
    }

    /// Gives up the token or the place in its queue. Returns the successor, who must be rung.
    pub(crate) fn leave(&self, me: usize) -> Option<usize> {
        let mut successor = None;
        let _ = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, |state| {
            let queue = state as u32;
            if holder(state) != Some(me) {
                return Some(state & !(1 << me));
            }
            let ahead = queue.rotate_right(me as u32).trailing_zeros() as usize;
            successor = (queue != 0).then_some((me + ahead) % MAX_WIDTH);
            Some(successor.map_or(0, |next| held(next, queue)))
        });
        successor
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_token_goes_round_the_queue() {
        let token = Token::new();
        assert!(token.ask(5) && token.ask(5) && !token.has_queue());
        assert!([2, 31, 7, 9, 2].iter().all(|&other| !token.ask(other)));
        assert_eq!(token.leave(9), None);
        assert_eq!((token.leave(5), token.ask(5)), (Some(7), false));
        assert_eq!([7, 31, 2, 5].map(|me| token.leave(me)), [Some(31), Some(2), Some(5), None]);
        assert_eq!(token.holder(), None);
    }
}
