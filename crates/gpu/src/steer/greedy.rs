//! The `greedy` strategy: each call goes to the side that would finish it sooner.
//!
//! The host would finish after this worker's backlog there and the call itself. The
//! device would finish after its own backlog, the call, and the delay of the way there
//! and back. Every worker reasons alike at about the same time, so each takes the
//! device's backlog to be its own part of it times the crowd of workers. That needs no
//! shared counter, and allows for calls that the others are about to make.
//!
//! A sticky actor compares whole laps instead, since a backlog depends on who came first.
//! It moves when the saving, over as many laps as it has already stayed, pays for moving
//! its data: a fresh move is hard to undo, and no mistake lasts for ever.
//!
//! A side that gets no calls would never be timed again, so it gets one whenever the
//! loss is a small part of the time since its last.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::ledger::{Costs, Estimate, MOVE_COST, SLOTS};
use super::roster::Standing;
use super::{Ask, Side, Steering};

/// The part of the time that may be lost to timing an unused side.
const CURIOSITY: f64 = 0.005;
/// A sticky actor moves only to a side that finishes in this part of the time.
const HYSTERESIS: f64 = 0.93;
/// Laps over which a move is expected to pay, beyond those already stayed.
const HORIZON: f64 = 16.0;

#[derive(Default)]
struct Backlog {
    items: u64,
    seconds: f64,
    last_used: Duration,
}

/// A stretch within one lap during which this worker has calls on the device.
struct Trip {
    began: Duration,
    work: f64,
}

pub(super) struct Greedy {
    index: usize,
    round: u64,
    /// When this worker placed its first call.
    began: Option<Duration>,
    /// The device's costs are multiplied by the crowd.
    costs: [Option<Costs>; SLOTS],
    mean: Option<Costs>,
    host: Backlog,
    device: Backlog,
    trip: Option<Trip>,
    delay: Estimate,
    /// When the last call was placed, if nothing has finished since.
    last_placed: Option<Duration>,
    /// Seconds spent going from one call to the next, in this lap and as a rule. Host
    /// calls wait for that too.
    placing: f64,
    usual_placing: Estimate,
}

impl Greedy {
    pub(super) fn new(index: usize) -> Self {
        Self {
            index,
            round: 0,
            began: None,
            costs: [None; SLOTS],
            mean: None,
            host: Backlog::default(),
            device: Backlog::default(),
            trip: None,
            delay: Estimate::default(),
            last_placed: None,
            placing: 0.0,
            usual_placing: Estimate::default(),
        }
    }

    /// Copies the costs if a round has closed. It waits only while it has none.
    pub(super) fn refresh(&mut self, steering: &Steering) {
        let round = steering.round.load(Relaxed);
        if round == self.round {
            return;
        }
        let waited = || self.mean.is_none().then(|| steering.books());
        let Some(books) = steering.books.try_lock().ok().or_else(waited) else { return };
        let crowd = books.ledger.crowd(self.index);
        let crowded = |costs: Costs| Costs { device: costs.device * crowd, ..costs };
        self.round = round;
        self.costs = std::array::from_fn(|slot| books.ledger.costs(slot).map(crowded));
        self.mean = books.ledger.mean_costs().map(crowded).or(self.mean);
    }

    pub(super) fn new_lap(&mut self) {
        self.trip = None;
        self.usual_placing.learn(std::mem::take(&mut self.placing));
    }

    /// The items of a free call that go to the device: all, until its costs are known.
    pub(super) fn deal(&mut self, now: Duration, ask: &Ask, slot: usize) -> u64 {
        let Some(costs) = self.costs[slot] else { return ask.items };
        let items = ask.items as f64;
        let host_start = self.host.seconds + ask.to_host as f64 * MOVE_COST / HORIZON;
        let device_start =
            self.device.seconds + self.delay() + ask.to_device as f64 * MOVE_COST / HORIZON;
        let host = host_start + costs.host * items;
        let device = device_start + costs.device * items;
        if ask.splittable {
            // Both sides finish together.
            let even = (host - device_start) / (costs.host + costs.device);
            let even = (even.ceil() as u64).min(ask.items);
            let sample = ask.items.div_ceil(super::SCOUTED_PART);
            let part = sample as f64;
            return match even {
                0 if self.curious(now, Side::Device, device_start + costs.device * part) => sample,
                all if all == ask.items && self.curious(now, Side::Host, costs.host * part) => {
                    all - sample
                }
                even => even,
            };
        }
        let on_device = if device <= host {
            !self.curious(now, Side::Host, host)
        } else {
            self.curious(now, Side::Device, device)
        };
        if on_device { ask.items } else { 0 }
    }

    /// The side for a sticky actor in this lap.
    pub(super) fn seat(&mut self, now: Duration, ask: &Ask, standing: &Standing) -> Side {
        let Some(costs) = self.mean else { return Side::Device };
        let (host, device) = (costs.host * standing.scale, costs.device * standing.scale);
        let on_device = device * standing.on_device + self.delay();
        let placing = self.usual_placing.get().unwrap_or(0.0).min(on_device);
        let on_host = placing + host * (standing.total - standing.on_device);
        let (other, here, there, relief, bytes) = match standing.side {
            Side::Host => {
                (Side::Device, on_host, on_device + device * standing.weight, host, ask.to_device)
            }
            Side::Device => {
                (Side::Host, on_device, on_host + host * standing.weight, device, ask.to_host)
            }
        };
        let moving = bytes as f64 * MOVE_COST;
        let saving = (here - there).min(relief.max(here / standing.total) * standing.weight);
        let pays = saving * (HORIZON + standing.stayed as f64) > moving;
        if (there < HYSTERESIS * here && pays) || self.curious(now, other, 2.0 * (there + moving)) {
            other
        } else {
            standing.side
        }
    }

    pub(super) fn placed(&mut self, now: Duration, slot: usize, on_host: u64, on_device: u64) {
        self.began.get_or_insert(now);
        self.placing +=
            now.saturating_sub(self.last_placed.replace(now).unwrap_or(now)).as_secs_f64();
        let costs = self.costs[slot].unwrap_or(Costs { host: 0.0, device: 0.0 });
        if on_host > 0 {
            self.host.add(now, on_host, costs.host);
        }
        if on_device > 0 {
            if self.device.items == 0 {
                self.trip = Some(Trip { began: now, work: 0.0 });
            }
            self.device.add(now, on_device, costs.device);
            match &mut self.trip {
                Some(trip) if self.costs[slot].is_some() => {
                    trip.work += costs.device * on_device as f64;
                }
                _ => self.trip = None,
            }
        }
    }

    pub(super) fn done(&mut self, now: Duration, slot: usize, side: Side, items: u64) {
        self.last_placed = None;
        let costs = self.costs[slot].unwrap_or(Costs { host: 0.0, device: 0.0 });
        if side == Side::Host {
            return self.host.remove(now, items, costs.host);
        }
        self.device.remove(now, items, costs.device);
        let Some(trip) = self.trip.take_if(|_| self.device.items == 0) else { return };
        let span = now.saturating_sub(trip.began);
        let delay = (span.as_secs_f64() - trip.work).max(0.0);
        // A worker that was busy with a host call hears late, so it learns only a bound.
        let waited = now.saturating_sub(self.host.last_used) > span / 16;
        if waited || delay < self.delay() {
            // It rises slowly, as a device that slows down looks like a delay at first.
            self.delay.learn(self.delay.get().map_or(delay, |known| delay.min(1.3 * known + 5e-6)));
        }
    }

    fn delay(&self) -> f64 {
        self.delay.get().unwrap_or(0.0)
    }

    /// Whether `side` has been unused for long enough to lose `loss` seconds on timing it.
    fn curious(&self, now: Duration, side: Side, loss: f64) -> bool {
        let backlog = if side == Side::Host { &self.host } else { &self.device };
        let since = backlog.last_used.max(self.began.unwrap_or(now));
        now.saturating_sub(since).as_secs_f64() * CURIOSITY > loss
    }
}

impl Backlog {
    fn add(&mut self, now: Duration, items: u64, cost: f64) {
        self.items = self.items.saturating_add(items);
        self.seconds += cost * items as f64;
        self.last_used = now;
    }

    fn remove(&mut self, now: Duration, items: u64, cost: f64) {
        self.items = self.items.saturating_sub(items);
        let left = (self.seconds - cost * items as f64).max(0.0);
        self.seconds = if self.items == 0 { 0.0 } else { left };
        self.last_used = now;
    }
}
