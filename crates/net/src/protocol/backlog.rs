//! The frames that wait to leave for one rank.

use super::outgoing::{Outgoing, Turn};
use imbrex_core::Priority;
use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

/// One packet in this many is of the oldest frame, whatever its priority.
pub(super) const OLDEST_EVERY: u8 = 8;

/// A frame's place in the order of queueing. It wraps, so tickets compare by their distance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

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
    /// How many frames have a priority behind `NORMAL`.
    lowly: usize,
}

impl Backlog {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether a frame is waiting that a bundle would overtake though it is ordinary.
    #[inline]
    pub(super) fn has_lowly(&self) -> bool {
        self.lowly > 0
    }

    pub(super) fn push(&mut self, frame: Outgoing) {
        if self.best.len() > 2 * self.frames.len() {
            self.best.retain(|&Reverse((_, ticket))| ticket >= self.oldest);
        }
        let ticket = Ticket(self.oldest.0.wrapping_add(self.frames.len() as u64));
        self.lowly += usize::from(frame.priority() > Priority::NORMAL);
        self.best.push(Reverse((frame.priority(), ticket)));
        self.frames.push_back(Some(frame));
    }

    /// The frame to send the next packet of: the best or the oldest, if `may_go` lets it.
    pub(super) fn choose(
        &mut self,
        may_go: impl Fn(&Outgoing) -> bool,
    ) -> Option<(Ticket, &mut Outgoing)> {
        let (best, oldest) = (self.best()?, self.oldest);
        let order = if self.served >= OLDEST_EVERY - 1 { [oldest, best] } else { [best, oldest] };
        let ticket = order.into_iter().find(|&ticket| may_go(self.frame(ticket)))?;
        self.served = if ticket == oldest { 0 } else { self.served.saturating_add(1) };
        Some((ticket, self.frame(ticket)))
    }

    /// The best frame or else the oldest, if it lacks its turn on the link.
    pub(super) fn awaiting(&mut self) -> Option<&mut Outgoing> {
        let mut tickets = [self.best()?, self.oldest].into_iter();
        let ticket = tickets.find(|&ticket| self.frame(ticket).turn == Turn::Awaited)?;
        Some(self.frame(ticket))
    }

    /// Takes out the frame that was just chosen.
    pub(super) fn remove(&mut self, ticket: Ticket) -> Outgoing {
        if self.best() == Some(ticket) {
            self.best.pop();
        }
        let frame = self.place(ticket).take().expect("a hole has no ticket");
        self.lowly -= usize::from(frame.priority() > Priority::NORMAL);
        while let Some(None) = self.frames.front() {
            self.frames.pop_front();
            self.oldest.0 = self.oldest.0.wrapping_add(1);
        }
        frame
    }

    fn best(&mut self) -> Option<Ticket> {
        loop {
            match *self.best.peek()? {
                Reverse((_, ticket)) if ticket >= self.oldest => return Some(ticket),
                _ => self.best.pop(),
            };
        }
    }

    fn place(&mut self, ticket: Ticket) -> &mut Option<Outgoing> {
        &mut self.frames[ticket.0.wrapping_sub(self.oldest.0) as usize]
    }

    fn frame(&mut self, ticket: Ticket) -> &mut Outgoing {
        self.place(ticket).as_mut().expect("a hole has no ticket")
    }
}
