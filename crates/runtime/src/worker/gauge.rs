//! Measuring each actor's load and whom it sends to, and the worker's speed.
//!
//! Reading the clock costs as much as a short task. So where tasks are short, one in some random
//! number is timed and stands for all of those, which keeps the cost near 0.5%. An actor that has
//! had a long task has its next few timed too, since missing one of those would matter. Sends are
//! counted in timed tasks.
//!
//! A worker's speed is learnt from actors that arrive: they bring the work that they needed for a
//! step, and take more or less time over it here, beside those that stayed.

use super::{Element, Worker};
use crate::array::{ArrayId, Ordinal};
use crate::step::Length;
use imbrex_core::Time;
use imbrex_trace::Record;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};

/// Nanoseconds of work between timings, and the length from which a task is long.
const SPACING: u64 = 20_000;
const LONGEST_STRIDE: u64 = 1024;
/// How many of an actor's tasks are timed after a long one.
const VIGIL: u8 = 8;
/// The mean length of a task is that of about this many of the latest.
const MEMORY: u64 = 4096;
/// The most sends that are counted in one task, and the most receivers kept for one actor.
const MOST_SENDS: u32 = 64;
const MOST_LINKS: usize = 32;
/// A difference in speed of less than this factor is taken for a change in the actors' work.
const NOTABLE: f64 = 1.25;
const MOST_SPEED: f64 = 16.0;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) to: (ArrayId, Ordinal),
    pub(super) messages: u32,
}

/// What one actor has done since the gauge was restarted.
#[derive(Default)]
pub(super) struct Load {
    nanos: u64,
    links: Vec<Link>,
    first_step: u64,
    /// Its work for one step before that, and whether it was on another worker then.
    past: f64,
    is_newcomer: bool,
}

pub(super) struct Gauge {
    /// Tasks until the next that is timed, which stands for `stride` of them.
    countdown: Cell<u64>,
    stride: Cell<u64>,
    dice: Cell<u64>,
    /// The nanoseconds and the number of recent tasks.
    recent: Cell<(u64, u64)>,
    /// The length of the last task that was timed, until that is asked.
    length: Cell<Option<Length>>,
    /// How many more of the running task's sends are counted, and those that were.
    room: Cell<u32>,
    sends: RefCell<Vec<(ArrayId, Ordinal)>>,
    /// Nanoseconds since the restart, and since the trace last had a load if a run has begun since.
    busy: Cell<u64>,
    untraced: Cell<Option<u64>>,
    speed: Cell<f64>,
}

impl Default for Gauge {
    fn default() -> Self {
        let (recent, length, room, sends, busy, untraced) = Default::default();
        let (countdown, stride, dice, speed) = (u64::MAX.into(), 1.into(), 1.into(), 1.0.into());
        Self { countdown, stride, dice, recent, length, room, sends, busy, untraced, speed }
    }
}

/// A timed task's beginning, and how many tasks it stands for.
pub(super) struct Timing(Time, u64);

impl Gauge {
    pub(super) fn switch_on(&self) {
        self.countdown.set(1);
    }

    pub(super) fn busy(&self) -> u64 {
        self.busy.get()
    }

    /// The length of the task that has just ended, if it was timed.
    #[inline(always)]
    pub(super) fn take_length(&self) -> Option<Length> {
        self.length.take()
    }

    #[inline(always)]
    pub(super) fn count_send(&self, array: ArrayId, ordinal: Ordinal) {
        if self.room.get() > 0 {
            self.keep_send(array, ordinal);
        }
    }

    #[cold]
    fn keep_send(&self, array: ArrayId, ordinal: Ordinal) {
        self.room.set(self.room.get() - 1);
        self.sends.borrow_mut().push((array, ordinal));
    }

    /// Chooses the next task to time. A fixed stride could fall in with a program's own rhythm.
    fn wind(&self) {
        let (nanos, tasks) = self.recent.get();
        let stride = (SPACING * tasks / nanos.max(1)).clamp(1, LONGEST_STRIDE);
        self.dice.set(self.dice.get().wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        self.stride.set(stride);
        self.countdown.set(1 + (self.dice.get() >> 33) % (2 * stride - 1));
    }
}

impl Load {
    /// Seconds for one step, or in all for an actor that takes none.
    fn rate(&self, step: u64) -> f64 {
        self.nanos as f64 * 1e-9 / step.saturating_sub(self.first_step).max(1) as f64
    }
}

impl Element {
    /// Its seconds, and whom it sent to.
    pub(super) fn load(&self) -> (f64, Vec<Link>) {
        let extras = self.extras_if_any();
        extras.map_or((0.0, Vec::new()), |extras| {
            (extras.load.nanos as f64 * 1e-9, extras.load.links.clone())
        })
    }

    pub(super) fn past_work(&self) -> f64 {
        self.extras_if_any().map_or(0.0, |extras| extras.load.past)
    }

    pub(super) fn arrive_with(&self, past: f64) {
        if past > 0.0 {
            self.site.vigil.set(VIGIL);
            self.extras().load =
                Load { first_step: self.step(), past, is_newcomer: true, ..Load::default() };
        }
    }
}

impl Worker {
    /// Begins to time the task of `element`, if it is one to time.
    #[inline(always)]
    pub(super) fn begin_timing(&self, element: &Element) -> Option<Timing> {
        if element.site.vigil.get() > 0 {
            return Some(self.time(1));
        }
        self.gauge.countdown.set(self.gauge.countdown.get() - 1);
        (self.gauge.countdown.get() == 0).then(|| self.time_sample())
    }

    #[cold]
    fn time_sample(&self) -> Timing {
        let stride = self.gauge.stride.get();
        self.gauge.wind();
        self.time(stride)
    }

    #[cold]
    fn time(&self, stands_for: u64) -> Timing {
        self.gauge.room.set(MOST_SENDS);
        Timing(self.ports.now(), stands_for)
    }

    #[cold]
    pub(super) fn end_timing(&self, element: &Element, Timing(began, stands_for): Timing) {
        let (gauge, vigil) = (&self.gauge, &element.site.vigil);
        let took = self.ports.now().0.saturating_sub(began.0);
        // A long task counts once: those like it will be timed from now on.
        let (nanos, is_long) =
            (if took >= SPACING { took } else { took * stands_for }, took >= SPACING);
        vigil.set(if is_long { VIGIL } else { vigil.get().saturating_sub(1) });
        let recent = (gauge.recent.get().0 + nanos, gauge.recent.get().1 + stands_for);
        gauge.recent.set(if recent.1 > MEMORY { (recent.0 / 2, recent.1 / 2) } else { recent });
        gauge.busy.set(gauge.busy.get() + nanos);
        gauge.untraced.set(gauge.untraced.get().map(|before| before + nanos));
        gauge.room.set(0);
        gauge.length.set(Some(if is_long { Length::of_nanos(took) } else { Length::SHORT }));
        let mut sends = gauge.sends.borrow_mut();
        if element.site.shard.is_movable() {
            let load = &mut element.extras().load;
            load.nanos += nanos;
            for &to in sends.iter() {
                let (messages, has_room) = (stands_for as u32, load.links.len() < MOST_LINKS);
                match load.links.iter_mut().find(|link| link.to == to) {
                    Some(link) => link.messages = link.messages.saturating_add(messages),
                    None if has_room => load.links.push(Link { to, messages }),
                    None => {}
                }
            }
        }
        sends.clear();
    }

    /// Calls `visit` with the load and the step of each actor that has been timed.
    fn each_load(&self, mut visit: impl FnMut(&mut Load, u64)) {
        for shard in self.shards.borrow().iter().filter(|shard| shard.is_movable()) {
            for element in
                shard.elements().iter().filter(|element| element.extras_if_any().is_some())
            {
                visit(&mut element.extras().load, element.step());
            }
        }
    }

    /// Forgets what has been measured, but for each actor's work for a step.
    pub(super) fn restart_gauge(&self) {
        if self.gauge.busy() == 0 {
            return;
        }
        let speed = self.learn_speed();
        self.gauge.busy.set(0);
        self.each_load(|load, step| {
            (load.past, load.nanos, load.first_step) = (load.rate(step) * speed, 0, step);
            load.links.clear();
        });
    }

    /// This worker's speed, with what its newcomers show.
    pub(super) fn learn_speed(&self) -> f64 {
        let mut seen = [Vec::new(), Vec::new()];
        self.each_load(|load, step| {
            let is_newcomer = std::mem::take(&mut load.is_newcomer);
            if load.nanos > 0 && load.past > 0.0 {
                seen[usize::from(is_newcomer)].push((load.past / load.rate(step), load.nanos));
            }
        });
        let (speed, enough) = (self.gauge.speed.get(), self.gauge.busy() / 20);
        if let [stayers, Some(newcomers)] = seen.map(|speeds| weighted_median(speeds, enough)) {
            self.gauge.speed.set(corrected(speed, stayers.unwrap_or(speed), newcomers));
        }
        self.gauge.speed.get()
    }

    /// Begins the run's load in the trace, after that of the run before.
    pub(super) fn begin_load(&self) {
        self.trace_load();
        self.gauge.untraced.set(Some(0));
    }

    pub(super) fn trace_load(&self) {
        let Some(busy) = self.gauge.untraced.take() else { return };
        self.trace(|tracer, at| {
            let actors =
                self.shards.borrow().iter().map(|shard| shard.elements().len() as u64).sum();
            tracer.push(Record::Load { at, busy, actors });
        });
    }
}

/// A worker's speed, given the speeds that the actors that stayed and those that came seem to run at.
fn corrected(speed: f64, stayers: f64, newcomers: f64) -> f64 {
    let factor = newcomers / stayers;
    if factor.max(factor.recip()) <= NOTABLE {
        return speed;
    }
    // Half of the way, since a worker that traded with this one sees the same difference.
    (speed * factor.sqrt()).clamp(MOST_SPEED.recip(), MOST_SPEED)
}

/// Of values with weights, if those add up to more than `enough`.
fn weighted_median(mut values: Vec<(f64, u64)>, enough: u64) -> Option<f64> {
    let total: u64 = values.iter().map(|(_, weight)| weight).sum();
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut below = 0;
    let passes_half = |(_, weight): &(f64, u64)| {
        below += weight;
        2 * below >= total
    };
    values.into_iter().find(passes_half).filter(|_| total > enough).map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_workers_that_trade_actors_settle_on_the_ratio_of_their_speeds() {
        let (real, mut learnt) = ([1.0, 4.0], [1.0, 1.0]);
        for _ in 0..3 {
            // An actor's work is its time where it was, by the speed that was assumed there.
            let seems = |from: usize, on: usize| learnt[from] / real[from] * real[on];
            learnt = [0, 1].map(|on| corrected(learnt[on], seems(on, on), seems(1 - on, on)));
            assert_eq!(learnt[1] / learnt[0], 4.0);
        }
    }
}
