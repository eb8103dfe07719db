//! What each consumer has yet to take of one producer's batches, and so where the next may go.

use crate::Route;
use crate::channel::{Options, Overflow};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The least window of a pair, unless the capacity is less.
const LEAST_WINDOW: usize = 16 << 10;
/// The largest batch that adapting leads to. It stays in a core's cache.
const LARGEST_BATCH: usize = 256 << 10;
/// However small or large batches are, a window holds between these numbers of them.
const BATCHES: Range<usize> = 2..64;

pub(super) struct Accounts {
    route: Route,
    consumers: usize,
    /// The consumer that is next in turn, or the fixed one.
    next: usize,
    /// The bytes that one consumer may owe.
    window: usize,
    is_bounded: bool,
    /// Those that owe anything.
    unpaid: FxHashMap<usize, usize>,
    left: FxHashSet<usize>,
}

impl Accounts {
    pub(super) fn new(
        options: &Options,
        (me, producers): (usize, usize),
        consumers: usize,
    ) -> Self {
        let (route, capacity) = (options.route, options.capacity);
        let (peers, next) = match route {
            Route::Fixed => (producers.div_ceil(consumers), me * consumers / producers),
            _ => (producers.max(consumers), me % consumers),
        };
        let window = (capacity / peers).max(capacity.min(LEAST_WINDOW)).max(BATCHES.start);
        let (is_bounded, (unpaid, left)) = (options.overflow != Overflow::Grow, Default::default());
        Self { route, consumers, next, window, is_bounded, unpaid, left }
    }

    pub(super) fn largest_batch(&self) -> usize {
        (self.window / 4).clamp(1, LARGEST_BATCH)
    }

    fn owes(&self, consumer: usize) -> usize {
        self.unpaid.get(&consumer).copied().unwrap_or(0)
    }

    /// Who is to get the next batch, which may be for a `keyed` consumer, if they all have room.
    pub(super) fn receivers(&self, keyed: Option<usize>) -> Option<Range<usize>> {
        let one = |consumer| consumer..consumer + 1;
        let receivers = match (keyed, self.route) {
            (Some(consumer), _) => one(consumer),
            (None, Route::Fixed | Route::RoundRobin) => one(self.next),
            (None, Route::Broadcast) => 0..self.consumers,
            (None, Route::LeastLoaded) => {
                let in_turn = (self.next..self.consumers).chain(0..self.next);
                let idle = in_turn.clone().find(|&consumer| self.owes(consumer) == 0);
                one(idle.or_else(|| in_turn.min_by_key(|&consumer| self.owes(consumer)))?)
            }
        };
        let has_room = |consumer| !self.is_bounded || self.owes(consumer) < self.window;
        receivers.clone().all(has_room).then_some(receivers)
    }

    /// Whether one of them has taken all that it was sent.
    pub(super) fn has_idle(&self, mut receivers: Range<usize>) -> bool {
        receivers.any(|consumer| self.owes(consumer) == 0)
    }

    /// Charges a batch of `bytes`, and returns the charge, unless the consumer has left.
    pub(super) fn charge(&mut self, consumer: usize, bytes: usize) -> Option<usize> {
        if self.route != Route::Fixed {
            self.next = (consumer + 1) % self.consumers;
        }
        let charge = bytes.clamp(self.window.div_ceil(BATCHES.end), self.window / BATCHES.start);
        (!self.left.contains(&consumer)).then(|| {
            *self.unpaid.entry(consumer).or_default() += charge;
            charge
        })
    }

    pub(super) fn pay(&mut self, consumer: usize, charge: usize) {
        match self.owes(consumer).saturating_sub(charge) {
            0 => self.unpaid.remove(&consumer),
            owed => self.unpaid.insert(consumer, owed),
        };
    }

    /// Closes the account of a consumer that has left, and says whether it owed anything.
    pub(super) fn write_off(&mut self, consumer: usize) -> bool {
        self.left.insert(consumer);
        self.unpaid.remove(&consumer).is_some()
    }

    pub(super) fn are_settled(&self) -> bool {
        self.unpaid.is_empty()
    }
}
