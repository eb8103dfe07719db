//! The frames that wait for credit towards one rank.

use super::outgoing::Outgoing;
use crate::link::{Kind, Packet};
use imbrex_core::Priority;
use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

/// One packet in this many is of the oldest frame, whatever its priority.
pub(super) const OLDEST_EVERY: u8 = 8;

/// A frame's place in the order of queueing. It wraps, so tickets compare by their distance.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Ticket(u64);

impl Default for Ticket {
    /// Just below the limit, so that every run exercises the wrap.
    fn default() -> Self {
        Self(u64::MAX - 4)
    }
}

impl Ord for Ticket {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.wrapping_sub(other.0).cast_signed().cmp(&0)
    }
}

impl PartialOrd for Ticket {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Oldest first. A frame that has left leaves a hole, though never at the front.
    frames: VecDeque<Option<Outgoing>>,
    /// The ticket of the front of `frames`.
    oldest: Ticket,
    /// Lists every waiting frame. It may still list those that left for being the oldest, which
    /// are the ones with tickets before `oldest`.
    best: BinaryHeap<Reverse<(Priority, Ticket)>>,
    /// Packets served since the oldest frame's last turn.
    served: u8,
}

impl Backlog {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(super) fn push(&mut self, priority: Priority, frame: Outgoing) {
        if self.best.len() > 2 * self.frames.len() {
            self.best.retain(|&Reverse((_, ticket))| ticket >= self.oldest);
        }
        let ticket = Ticket(self.oldest.0.wrapping_add(self.frames.len() as u64));
        self.best.push(Reverse((priority, ticket)));
        self.frames.push_back(Some(frame));
    }

    /// The next packet to send, and its frame if that has now wholly left.
    pub(super) fn next_packet(&mut self) -> Option<(Packet, Option<Outgoing>)> {
        let best = loop {
            match *self.best.peek()? {
                Reverse((_, ticket)) if ticket >= self.oldest => break ticket,
                _ => self.best.pop(),
            };
        };
        self.served = (self.served + 1) % OLDEST_EVERY;
        let ticket = if self.served == 0 { self.oldest } else { best };
        let place = &mut self.frames[ticket.0.wrapping_sub(self.oldest.0) as usize];
        let packet = place.as_mut().expect("a hole has no ticket").next_packet();
        if packet.kind == Kind::Part {
            return Some((packet, None));
        }
        let finished = place.take();
        if ticket == best {
            self.best.pop();
        }
        while let Some(None) = self.frames.front() {
            self.frames.pop_front();
            self.oldest.0 = self.oldest.0.wrapping_add(1);
        }
        Some((packet, finished))
    }
}
