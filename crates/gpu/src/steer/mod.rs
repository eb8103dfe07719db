//! Chooses the side, host or device, on which each call runs.
//!
//! Each worker has a [`Helm`], which decides from its own state and counts what
//! finishes. The helms that feed one device share a [`Steering`], which turns
//! those counts into costs and a share about once a step. Time is an argument,
//! so the whole module runs under a model in its tests.
//!
//! - `roster`: a worker's actors, their sides, and where its steps begin.
//! - `ledger`: the counts, and the rounds and costs made from them.
//! - `climb`: the `auto` strategy.
//! - `greedy`: the `greedy` strategy.

mod climb;
mod greedy;
mod ledger;
#[cfg(test)]
mod model;
mod roster;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use climb::Climb;
use greedy::Greedy;
use ledger::{Ledger, Tally, nanos};
use roster::Roster;

/// How calls are divided between the sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    /// This fraction of the items goes to the device.
    Share(f64),
    /// Each call goes to the side that would finish it sooner.
    Greedy,
    /// The share with the best measured throughput.
    Auto,
}

/// Where a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Host,
    Device,
}

/// What steering knows about a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub(crate) actor: u64,
    /// Any number that is the same for all calls of one kernel.
    pub(crate) kernel: usize,
    pub(crate) items: u64,
    /// It writes persistent data, so its actor should keep to one side.
    pub(crate) sticky: bool,
    /// Its items may be divided between the sides.
    pub(crate) splittable: bool,
    /// Bytes of persistent data that running on the device would move.
    pub(crate) to_device: u64,
    /// Bytes of persistent data that running on the host would move.
    pub(crate) to_host: u64,
    /// There is no choice; the call is only accounted for.
    pub(crate) only: Option<Side>,
}

/// What the workers that feed one device share.
pub(crate) struct Steering {
    strategy: Strategy,
    workers: usize,
    helms: AtomicUsize,
    /// The bits of the share in force.
    share: AtomicU64,
    /// How many rounds have closed.
    round: AtomicU64,
    /// The earliest time, in nanoseconds, at which the open round may close.
    due: AtomicU64,
    books: Mutex<Books>,
}

struct Books {
    ledger: Ledger,
    climb: Climb,
}

impl Steering {
    /// Steering for a device that `workers` workers feed.
    pub(crate) fn new(strategy: Strategy, workers: usize) -> Arc<Self> {
        let share = match strategy {
            Strategy::Share(share) => share,
            Strategy::Greedy | Strategy::Auto => 1.0,
        };
        Arc::new(Self {
            strategy,
            workers: workers.max(1),
            helms: AtomicUsize::new(0),
            share: AtomicU64::new(share.to_bits()),
            round: AtomicU64::new(0),
            due: AtomicU64::new(0),
            books: Mutex::new(Books { ledger: Ledger::default(), climb: Climb::new() }),
        })
    }

    /// Records that `items` items of `kernel` took `busy` of the device's wall time.
    pub(crate) fn device_worked(&self, kernel: usize, items: u64, busy: Duration) {
        if self.learns() {
            self.books().ledger.device_worked(kernel, items, busy);
        }
    }

    fn learns(&self) -> bool {
        !matches!(self.strategy, Strategy::Share(_))
    }

    fn share(&self) -> f64 {
        f64::from_bits(self.share.load(Relaxed))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes round number `round` if it is still open and has lasted long enough.
    ///
    /// Workers that start a step together wait here for the first of them, so
    /// that all of the step is dealt by one share.
    fn close(&self, round: u64, now: Duration) {
        if self.round.load(Relaxed) != round || nanos(now) < self.due.load(Relaxed) {
            return;
        }
        let mut books = self.books();
        if self.round.load(Relaxed) != round {
            return;
        }
        let Some(measured) = books.ledger.close(now) else { return };
        if self.strategy == Strategy::Auto {
            self.share.store(books.climb.after(&measured).to_bits(), Relaxed);
        }
        self.due.store(nanos(now + books.ledger.shortest_round()), Relaxed);
        self.round.store(round + 1, Relaxed);
    }
}

/// The host's part of a splittable call that is first to time a kernel there.
const SCOUTED_PART: u64 = 256;

/// What one worker keeps for one kernel.
struct Lane {
    kernel: usize,
    slot: usize,
    /// Items that the share owes the device.
    owed: f64,
    /// This worker is to send the kernel's first call to the host.
    scout: bool,
}

/// One worker's steering.
pub(crate) struct Helm {
    steering: Arc<Steering>,
    tally: Arc<Tally>,
    /// Where this worker rounds a fraction of a call. The workers' phases are
    /// spread over (0, 1), so that their errors cancel.
    phase: f64,
    lanes: Vec<Lane>,
    roster: Roster,
    /// The round that was open when this worker's lap began.
    round: u64,
    greedy: Option<Greedy>,
}

impl Helm {
    /// A helm for one of the workers that feed the device.
    pub(crate) fn new(steering: Arc<Steering>) -> Self {
        let index = steering.helms.fetch_add(1, Relaxed);
        let tally = steering.books().ledger.enrol();
        Self {
            tally,
            phase: ((index % steering.workers) as f64 + 0.5) / steering.workers as f64,
            lanes: Vec::new(),
            roster: Roster::default(),
            round: steering.round.load(Relaxed),
            greedy: (steering.strategy == Strategy::Greedy).then(|| Greedy::new(index)),
            steering,
        }
    }

    /// How many of the call's items go to the device: none, all, or any number if it is
    /// splittable. Each side's items must be reported when they finish or fail.
    pub(crate) fn place(&mut self, now: Duration, ask: &Ask) -> u64 {
        let only = match (ask.only, self.steering.strategy) {
            (None, Strategy::Share(share)) if share <= 0.0 => Some(Side::Host),
            (None, Strategy::Share(share)) if share >= 1.0 => Some(Side::Device),
            (only, _) => only,
        };
        let forced = only.map(|side| if side == Side::Device { ask.items } else { 0 });
        let learns = self.steering.learns();
        if ask.items == 0 || (forced.is_some() && !learns) {
            return forced.unwrap_or(0);
        }
        let lane = self.lane(now, ask.kernel);
        let slot = self.lanes[lane].slot;
        if learns || ask.sticky {
            let flying = if learns { self.tally.flying() } else { 0 };
            if let Some(width) = self.roster.visit(ask, slot, flying).filter(|_| learns) {
                self.tally.set_width(width);
                self.steering.close(self.round, now);
                self.round = self.steering.round.load(Relaxed);
                if let Some(greedy) = &mut self.greedy {
                    greedy.new_lap();
                }
            }
        }
        if let Some(greedy) = &mut self.greedy {
            greedy.refresh(&self.steering);
        }
        let on_device = match forced {
            Some(items) => items,
            None if ask.sticky => self.seat(now, ask, lane),
            None => self.deal(now, ask, lane),
        };
        if learns {
            self.tally.placed(ask);
        }
        if let Some(greedy) = &mut self.greedy {
            greedy.placed(now, slot, ask.items - on_device, on_device);
        }
        on_device
    }

    /// Records that `items` items of `kernel` ran on the host, in `took`.
    pub(crate) fn host_done(&mut self, now: Duration, kernel: usize, items: u64, took: Duration) {
        self.done(now, kernel, Side::Host, items, took);
    }

    /// Records that `items` items of `kernel` came back from the device, or failed there.
    pub(crate) fn device_done(&mut self, now: Duration, kernel: usize, items: u64) {
        self.done(now, kernel, Side::Device, items, Duration::ZERO);
    }

    fn done(&mut self, now: Duration, kernel: usize, side: Side, items: u64, took: Duration) {
        if items == 0 || !self.steering.learns() {
            return;
        }
        let lane = self.lane(now, kernel);
        let slot = self.lanes[lane].slot;
        self.tally.done(now, slot, side, items, took);
        if let Some(greedy) = &mut self.greedy {
            greedy.done(now, slot, side, items);
        }
    }

    fn lane(&mut self, now: Duration, kernel: usize) -> usize {
        self.lanes.iter().position(|lane| lane.kernel == kernel).unwrap_or_else(|| {
            let (slot, first) = self.steering.books().ledger.meet(now, kernel);
            let scout = first && self.steering.learns();
            self.lanes.push(Lane { kernel, slot, owed: 0.0, scout });
            self.lanes.len() - 1
        })
    }

    /// Places a call whose actor keeps its side until there is a reason to change it.
    fn seat(&mut self, now: Duration, ask: &Ask, lane: usize) -> u64 {
        let side = self.roster.decided().unwrap_or_else(|| {
            let standing = self.roster.standing(ask);
            let side = if std::mem::take(&mut self.lanes[lane].scout) {
                Side::Host
            } else if let Some(greedy) = &mut self.greedy {
                greedy.seat(now, ask, &standing)
            } else {
                standing.side_for(self.steering.share(), self.phase)
            };
            if self.roster.decide(side) {
                self.tally.moved(if side == Side::Host { ask.to_host } else { ask.to_device });
            }
            side
        });
        if side == Side::Device { ask.items } else { 0 }
    }

    /// Places a call that is free to go either way. Each kernel meets the share by
    /// itself, or two that take turns could each end up on one side.
    fn deal(&mut self, now: Duration, ask: &Ask, lane: usize) -> u64 {
        let lane = &mut self.lanes[lane];
        if std::mem::take(&mut lane.scout) {
            return if ask.splittable { ask.items - ask.items.div_ceil(SCOUTED_PART) } else { 0 };
        }
        if let Some(greedy) = &mut self.greedy {
            return greedy.deal(now, ask, lane.slot);
        }
        let (share, items) = (self.steering.share(), ask.items as f64);
        if share <= 0.0 || share >= 1.0 {
            return if share <= 0.0 { 0 } else { ask.items };
        }
        lane.owed += share * items;
        let on_device = if ask.splittable {
            ((lane.owed + self.phase) as u64).min(ask.items)
        } else if lane.owed >= (1.0 - self.phase) * items {
            ask.items
        } else {
            0
        };
        lane.owed -= on_device as f64;
        on_device
    }
}
