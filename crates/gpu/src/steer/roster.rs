//! One worker's actors: the side that each keeps to, and where a lap of them ends.
//!
//! A lap ends when an actor calls a kernel that it has already called in that
//! lap. In a program that works in steps this is the first call of the next
//! step, in whatever order the actors come.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::{Ask, Side};

/// A lap ends at this many calls even if no actor has come twice.
const LONGEST_LAP: u64 = 1 << 16;
/// A new actor that finds the worker idle ends a lap of at least this many calls, so
/// that a program whose actors each call once has laps too.
const LAP_OF_STRANGERS: u64 = 64;
/// An actor is forgotten once it has missed this many laps, and [`SWEEP_CALLS`] calls.
const SWEEP_LAPS: u64 = 8;
const SWEEP_CALLS: u64 = 1024;
/// The number of parts into which a splittable call is taken to divide.
const SPLIT_WIDTH: u64 = 1024;

/// One multiplication, since actors' numbers are not chosen by an adversary.
#[derive(Default)]
struct Scatter(u64);

impl Hasher for Scatter {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        let wide = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = wide as u64 ^ (wide >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

struct Seat {
    actor: u64,
    /// The last lap in which the actor called.
    lap: u64,
    /// A bit for the slot of each kernel that it called in that lap.
    called: u32,
    /// Its side has been chosen for that lap.
    decided: bool,
    side: Side,
    /// The items of its first sticky call, or zero before that.
    weight: u64,
    /// The lap in which it took its side.
    since: u64,
}

/// How a worker's sticky actors are divided, as one of them sees it.
pub(super) struct Standing {
    pub(super) side: Side,
    /// The weight of this actor, of those on the device, and of all of them.
    pub(super) weight: f64,
    pub(super) on_device: f64,
    pub(super) total: f64,
    /// Sticky items in a lap for each unit of weight: above 1 with several calls a step.
    pub(super) scale: f64,
    /// Laps that this actor has spent on its side.
    pub(super) stayed: u64,
}

impl Standing {
    /// The side on which this actor keeps the worker within one actor of `share`.
    ///
    /// An actor moves only while the worker is further off than that, so a new share
    /// moves the fewest actors that can meet it, and a steady one moves none.
    pub(super) fn side_for(&self, share: f64, phase: f64) -> Side {
        let joining = if self.side == Side::Host { self.weight } else { 0.0 };
        let surplus = self.on_device + joining - share * self.total;
        // The margin keeps rounding from deciding a tie both ways in turn.
        if share > 0.0 && surplus <= (phase + 1e-6) * self.weight {
            Side::Device
        } else {
            Side::Host
        }
    }
}

#[derive(Default)]
pub(super) struct Roster {
    index: HashMap<u64, usize, BuildHasherDefault<Scatter>>,
    seats: Vec<Seat>,
    /// The seat of the last visitor.
    current: usize,
    lap: u64,
    counts: Counts,
    last_sticky_items: u64,
    swept: u64,
    calls_since_sweep: u64,
    on_device: u64,
    total: u64,
}

/// What a lap has seen so far.
#[derive(Default)]
struct Counts {
    calls: u64,
    sticky_items: u64,
    /// The most parts into which any of its work could be divided.
    parts: u64,
}

impl Roster {
    /// Notes a call, made while `flying` items are unfinished. If it begins a lap, returns
    /// the number of parts in which the last lap's work could be dealt.
    pub(super) fn visit(&mut self, ask: &Ask, slot: usize, flying: u64) -> Option<u64> {
        let mut found = self.index.get(&ask.actor).copied();
        let calls = self.counts.calls;
        let ends = match found.map(|at| &self.seats[at]) {
            // One actor that runs ahead of the rest, or sends a burst, does not end the lap.
            Some(seat) if seat.lap == self.lap && seat.called & (1 << slot) != 0 => {
                flying == 0
                    || (calls >= self.seats.len() as u64
                        && calls.saturating_mul(ask.items) > flying)
            }
            Some(_) => false,
            None => flying == 0 && calls >= LAP_OF_STRANGERS && self.total == 0,
        };
        let width = (ends || calls >= LONGEST_LAP).then(|| {
            let width = self.end_lap();
            found = self.index.get(&ask.actor).copied();
            width
        });
        self.current = found.unwrap_or_else(|| self.admit(ask.actor));
        let seat = &mut self.seats[self.current];
        if seat.lap != self.lap || seat.called == 0 {
            (seat.lap, seat.called, seat.decided) = (self.lap, 0, false);
        }
        if seat.called & (1 << slot) != 0 {
            self.counts.parts = self.counts.parts.max(flying / ask.items + 1);
        }
        seat.called |= 1 << slot;
        self.counts.calls += 1;
        if ask.sticky {
            self.counts.sticky_items = self.counts.sticky_items.saturating_add(ask.items);
        } else if ask.splittable {
            self.counts.parts = self.counts.parts.max(ask.items.min(SPLIT_WIDTH));
        }
        width
    }

    /// The last visitor's side, if it has been chosen in this lap.
    pub(super) fn decided(&self) -> Option<Side> {
        let seat = &self.seats[self.current];
        seat.decided.then_some(seat.side)
    }

    /// The last visitor's standing. At its first sticky call it is weighed, and counted
    /// on the side that holds most of its data.
    pub(super) fn standing(&mut self, ask: &Ask) -> Standing {
        let seat = &mut self.seats[self.current];
        if seat.weight == 0 {
            seat.weight = ask.items;
            self.total += ask.items;
            if ask.to_host > ask.to_device {
                seat.side = Side::Device;
                self.on_device += ask.items;
            }
        }
        Standing {
            side: seat.side,
            weight: seat.weight as f64,
            on_device: self.on_device as f64,
            total: self.total as f64,
            scale: (self.last_sticky_items as f64 / self.total as f64).max(1.0),
            stayed: self.lap - seat.since,
        }
    }

    /// Puts the last visitor on `side` for this lap, and says whether that moves it.
    pub(super) fn decide(&mut self, side: Side) -> bool {
        let seat = &mut self.seats[self.current];
        seat.decided = true;
        if seat.side == side {
            return false;
        }
        (seat.side, seat.since) = (side, self.lap);
        match side {
            Side::Device => self.on_device += seat.weight,
            Side::Host => self.on_device -= seat.weight,
        }
        true
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.seats.len()
    }

    fn admit(&mut self, actor: u64) -> usize {
        let (lap, side) = (self.lap, Side::Host);
        self.index.insert(actor, self.seats.len());
        self.seats.push(Seat {
            actor,
            lap,
            called: 0,
            decided: false,
            side,
            weight: 0,
            since: lap,
        });
        self.seats.len() - 1
    }

    fn end_lap(&mut self) -> u64 {
        let counts = std::mem::take(&mut self.counts);
        self.lap += 1;
        self.last_sticky_items = counts.sticky_items;
        self.calls_since_sweep += counts.calls;
        if self.lap - self.swept >= SWEEP_LAPS && self.calls_since_sweep >= SWEEP_CALLS {
            self.sweep();
        }
        counts.parts.max(self.seats.len() as u64)
    }

    /// Forgets the actors that have not called since the last sweep.
    fn sweep(&mut self) {
        let (before, swept) = (self.seats.len(), self.swept);
        (self.swept, self.calls_since_sweep) = (self.lap, 0);
        self.seats.retain(|seat| seat.lap >= swept);
        if self.seats.len() < before {
            self.index = self.seats.iter().enumerate().map(|(at, seat)| (seat.actor, at)).collect();
            self.total = self.seats.iter().map(|seat| seat.weight).sum();
            let on_device = self.seats.iter().filter(|seat| seat.side == Side::Device);
            self.on_device = on_device.map(|seat| seat.weight).sum();
        }
    }
}
