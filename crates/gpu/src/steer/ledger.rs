//! Counts what finishes on each side, and turns the counts into rounds and costs.
//!
//! A round is a whole number of laps, closed by the first worker to begin its next
//! one. Each worker counts in a [`Tally`] of its own, which others read only then.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Ask, Side};

/// Kernels whose costs are learnt apart. Any more share the last slot.
pub(super) const SLOTS: usize = 32;
/// Seconds to move a byte of persistent data: 10 GB/s, for one short copy after another.
pub(super) const MOVE_COST: f64 = 1e-10;
/// The wait for a move of any size, as bytes.
const MOVE_DELAY: u64 = 100_000;
/// Rounds for which a first measurement waits for data to stop moving.
pub(super) const PATIENCE: u32 = 6;

pub(super) fn nanos(time: Duration) -> u64 {
    time.as_secs().wrapping_mul(1_000_000_000).wrapping_add(time.subsec_nanos().into())
}

/// A running total with one writer, which therefore needs no locked instruction.
#[derive(Default)]
struct Counter(AtomicU64);

impl Counter {
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    fn add(&self, more: u64) {
        self.set(self.get().wrapping_add(more));
    }

    /// The growth since `seen`, which is brought up to date.
    fn since(&self, seen: &mut u64) -> f64 {
        let now = self.get();
        now.wrapping_sub(std::mem::replace(seen, now)) as f64
    }
}

#[derive(Default)]
struct Finished<T> {
    host_items: T,
    host_nanos: T,
    device_items: T,
}

/// One worker's counts, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Tally {
    flying: Counter,
    finished: Counter,
    last_done: Counter,
    width: Counter,
    moves: Counter,
    sticky_bytes: Counter,
    kernels: [Finished<Counter>; SLOTS],
}

impl Tally {
    /// Items placed and not yet finished.
    pub(super) fn flying(&self) -> u64 {
        self.flying.get()
    }

    pub(super) fn set_width(&self, width: u64) {
        self.width.set(width);
    }

    /// Notes that a sticky actor changed sides, moving `bytes`.
    pub(super) fn moved(&self, bytes: u64) {
        self.moves.add(bytes.saturating_add(MOVE_DELAY));
    }

    pub(super) fn placed(&self, ask: &Ask) {
        self.flying.add(ask.items);
        if ask.sticky {
            self.sticky_bytes.add(ask.to_device.max(ask.to_host));
        }
    }

    pub(super) fn done(&self, now: Duration, slot: usize, side: Side, items: u64, took: Duration) {
        self.flying.set(self.flying.get().saturating_sub(items));
        self.finished.add(items);
        self.last_done.set(nanos(now));
        let finished = &self.kernels[slot];
        match side {
            Side::Host => {
                finished.host_items.add(items);
                finished.host_nanos.add(nanos(took));
            }
            Side::Device => finished.device_items.add(items),
        }
    }
}

/// A smoothed time. Delays only add, so a big fall is believed at once and a big rise
/// when it repeats, or when there is no recent sample to set against it.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    value: Option<f64>,
    last: Option<f64>,
}

impl Estimate {
    const BIG: f64 = 1.35;

    pub(super) fn get(&self) -> Option<f64> {
        self.value
    }

    pub(super) fn learn(&mut self, sample: f64) {
        self.value = Some(match (self.value, self.last.replace(sample)) {
            (Some(value), Some(last)) if sample * Self::BIG >= value => {
                if sample.min(last) > value * Self::BIG {
                    sample.min(last)
                } else {
                    value + 0.25 * (sample.min(value * Self::BIG) - value)
                }
            }
            _ => sample,
        });
    }

    fn age(&mut self) {
        self.last = None;
    }
}

/// Seconds for one item: of one worker on the host, and of the whole device.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub(super) host: f64,
    pub(super) device: f64,
}

/// What one round measured. Costs are seconds of the round for each item in it.
pub(super) struct Round {
    /// Its length in seconds, less any pause of the program.
    pub(super) time: f64,
    pub(super) items: f64,
    /// The cost of the busiest worker if all ran on the host, and of the device if all
    /// ran there, once both are known.
    pub(super) costs: Option<Costs>,
    /// The cost of moving every sticky actor's data.
    pub(super) moving: f64,
    /// Actors changed sides, so the time includes a cost that will not recur.
    pub(super) moved: bool,
    /// It finished work that was placed in the round before.
    pub(super) overlapped: bool,
    /// The number of parts in which the busiest worker can deal a step's work.
    pub(super) width: f64,
}

#[derive(Default)]
struct Kernel {
    id: usize,
    met: bool,
    host: Estimate,
    device: Estimate,
    /// Earlier rounds in which the device ran it. The first loads code and fills pools.
    device_rounds: u32,
    device_items: f64,
    device_time: f64,
    /// Its items in the last round.
    items: f64,
}

struct Account {
    tally: Arc<Tally>,
    seen: [Finished<u64>; SLOTS],
    moves: u64,
    sticky_bytes: u64,
    /// Its items in the last round, and its smoothed part of all the items.
    items: f64,
    part: f64,
}

#[derive(Default)]
pub(super) struct Ledger {
    accounts: Vec<Account>,
    kernels: Vec<Kernel>,
    opened: Option<Duration>,
    rounds: u32,
    /// All the items finished when the round opened.
    finished: u64,
    /// The round opened with work in flight, and so many seconds of moving data.
    overlapped: bool,
    still_moving: f64,
    /// The usual time between one step's last result and the next step's first call.
    usual_gap: f64,
}

impl Ledger {
    pub(super) fn enrol(&mut self) -> Arc<Tally> {
        let tally = Arc::<Tally>::default();
        let seen = Default::default();
        let account = Account {
            tally: tally.clone(),
            seen,
            moves: 0,
            sticky_bytes: 0,
            items: 0.0,
            part: 0.0,
        };
        self.accounts.push(account);
        tally
    }

    /// The kernel's slot, and whether the caller is the first worker to ask for it.
    pub(super) fn meet(&mut self, now: Duration, kernel: usize) -> (usize, bool) {
        self.opened.get_or_insert(now);
        let slot = self.slot(kernel);
        (slot, !std::mem::replace(&mut self.kernels[slot].met, true))
    }

    fn slot(&mut self, id: usize) -> usize {
        self.kernels.iter().position(|kernel| kernel.id == id).unwrap_or_else(|| {
            if self.kernels.len() < SLOTS {
                self.kernels.push(Kernel { id, ..Kernel::default() });
            }
            self.kernels.len() - 1
        })
    }

    pub(super) fn device_worked(&mut self, kernel: usize, items: u64, busy: Duration) {
        let slot = self.slot(kernel);
        self.kernels[slot].device_items += items as f64;
        self.kernels[slot].device_time += busy.as_secs_f64();
    }

    /// Early rounds are short, to decide soon; later ones make the lock rare.
    pub(super) fn shortest_round(&self) -> Duration {
        Duration::from_micros((20 + u64::from(self.rounds) / 2).min(1000))
    }

    /// Ends the open round, unless it has finished less than is still in flight.
    pub(super) fn close(&mut self, now: Duration) -> Option<Round> {
        let sum = |count: fn(&Tally) -> u64| {
            self.accounts.iter().map(|account| count(&account.tally)).fold(0, u64::wrapping_add)
        };
        let (flying, all) = (sum(Tally::flying), sum(|tally| tally.finished.get()));
        if all.wrapping_sub(self.finished) < flying {
            return None;
        }
        self.finished = all;
        let mut host = [(0.0, 0.0); SLOTS];
        let mut finished = [0.0; SLOTS];
        for account in &mut self.accounts {
            account.items = 0.0;
            for slot in 0..self.kernels.len() {
                let (counts, seen) = (&account.tally.kernels[slot], &mut account.seen[slot]);
                let on_host = counts.host_items.since(&mut seen.host_items);
                let items = on_host + counts.device_items.since(&mut seen.device_items);
                host[slot].0 += on_host;
                host[slot].1 += counts.host_nanos.since(&mut seen.host_nanos) * 1e-9;
                finished[slot] += items;
                account.items += items;
            }
        }
        let items: f64 = finished.iter().sum();
        if items == 0.0 {
            return None;
        }
        let (mut moves, mut bytes, mut busiest, mut width) = (0.0, 0.0, 0.0_f64, 1);
        self.rounds = self.rounds.saturating_add(1);
        for account in &mut self.accounts {
            account.part += (account.items / items - account.part) / f64::from(self.rounds.min(8));
            moves += account.tally.moves.since(&mut account.moves);
            bytes += account.tally.sticky_bytes.since(&mut account.sticky_bytes);
            if account.items > 0.0 {
                busiest = busiest.max(account.part);
                width = width.max(account.tally.width.get());
            }
        }
        let overlapped = std::mem::replace(&mut self.overlapped, flying as f64 > items / 32.0);
        let wall = now.saturating_sub(self.opened.replace(now).unwrap_or(now)).as_secs_f64();
        let time = (wall - self.pause(now)).max(1e-9);
        let moving = moves * MOVE_COST + self.still_moving;
        // Moves that are in flight delay the next round too, and their wake dies away slowly.
        let wake = moves * MOVE_COST + self.still_moving / 3.0;
        self.still_moving = if self.overlapped { wake } else { 0.0 };
        let moved = moving > 0.1 * time;
        for (slot, kernel) in self.kernels.iter_mut().enumerate() {
            kernel.learn(finished[slot], host[slot], moving, moved);
        }
        Some(Round {
            time,
            items,
            costs: self.mean_costs().map(|mean| Costs { host: mean.host * busiest, ..mean }),
            moving: bytes * MOVE_COST / items,
            moved,
            overlapped,
            width: width as f64,
        })
    }

    /// The unusual part of the time for which no call has been in flight.
    fn pause(&mut self, now: Duration) -> f64 {
        let tallies = || self.accounts.iter().map(|account| &account.tally);
        let last_done = tallies().map(|tally| tally.last_done.get()).max().unwrap_or(0);
        if tallies().any(|tally| tally.flying() > 0) {
            return 0.0;
        }
        let gap = nanos(now).saturating_sub(last_done) as f64 * 1e-9;
        let counted = if self.rounds == 1 { gap } else { gap.min(2.0 * self.usual_gap + 2e-6) };
        self.usual_gap = counted;
        gap - counted
    }

    pub(super) fn costs(&self, slot: usize) -> Option<Costs> {
        let kernel = self.kernels.get(slot)?;
        Some(Costs { host: kernel.host.get()?, device: kernel.device.get()? })
    }

    /// The costs of an average item of the last round, among kernels timed on both sides.
    pub(super) fn mean_costs(&self) -> Option<Costs> {
        let (mut host, mut device, mut items) = (0.0, 0.0, 0.0);
        for (slot, kernel) in self.kernels.iter().enumerate() {
            if let Some(costs) = self.costs(slot) {
                host += costs.host * kernel.items;
                device += costs.device * kernel.items;
                items += kernel.items;
            }
        }
        (items > 0.0).then(|| Costs { host: host / items, device: device / items })
    }

    /// The items of all workers, for each item of worker `index`.
    pub(super) fn crowd(&self, index: usize) -> f64 {
        let active = self.accounts.iter().filter(|account| account.items > 0.0).count();
        match self.accounts.get(index) {
            Some(own) if own.items > 0.0 => 1.0 / own.part,
            _ => active as f64 + 1.0,
        }
    }
}

impl Kernel {
    /// Takes in a round. A time that may be swollen by `moving` seconds of moving data
    /// counts only where it is good news or there is nothing better.
    fn learn(&mut self, items: f64, (host_items, host_time): (f64, f64), moving: f64, moved: bool) {
        let take = |estimate: &mut Estimate, time: f64, count: f64| {
            let sample = (time / count).max(1e-15);
            if count == 0.0 {
                estimate.age();
            } else if moving <= 0.1 * time || estimate.get().is_none_or(|known| sample < known) {
                estimate.learn(sample);
            }
        };
        self.items = items;
        take(&mut self.host, host_time, host_items);
        let count = std::mem::take(&mut self.device_items);
        let time = std::mem::take(&mut self.device_time);
        if self.device_rounds >= if moved { PATIENCE } else { 1 } {
            take(&mut self.device, time, count);
        }
        self.device_rounds = self.device_rounds.saturating_add(u32::from(count > 0.0));
    }
}
