//! The events of a replay, in order of time and then of entry.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// A message is given to the network.
    Depart(usize),
    /// A wire finishes a message, unless its forecast has changed since this one.
    Leave { wire: u32, forecast: u32 },
    /// A message reaches its worker.
    Land(usize),
    /// One of the things that a task follows is over.
    Release(usize),
    /// A worker looks for mail and work.
    Turn(usize),
}

/// Times are nanoseconds and never negative, so their bits sort as they do.
#[derive(Default)]
pub(super) struct Agenda {
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    entered: u64,
}

impl Agenda {
    pub(super) fn push(&mut self, at: f64, event: Event) {
        // A turn sees all else that happens at its time.
        let rank = u64::from(matches!(event, Event::Turn(_))) << 63;
        self.entered += 1;
        self.events.push(Reverse((at.to_bits(), rank | self.entered, event)));
    }

    pub(super) fn pop(&mut self) -> Option<(f64, Event)> {
        self.events.pop().map(|Reverse((at, _, event))| (f64::from_bits(at), event))
    }
}
