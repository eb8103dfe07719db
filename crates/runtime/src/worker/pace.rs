//! Holding back actors that run far ahead of those they send to.
//!
//! Nothing else stops an actor that only sends from filling its receivers' inboxes. So each
//! stepping array has a limit, a little above the step of its slowest running actor. An actor that
//! sends input for a step past the limit ends its step and then waits for the limit to rise.
//!
//! One wave after another finds the slowest step, and carries the new limit down. The stride
//! between waves follows the clock, so they cost next to nothing however short the steps are, and
//! the lead is a few waves' worth of the slowest actor's time. The slowest actor is below the limit,
//! so it is never held.
//!
//! A program may need a longer lead. If it falls quiet, the limits are lifted. If a timer keeps it
//! from that, its wave stalls, and the lead grows with the square of the stall.

use super::conductor::Schedule;
use super::waves::{Order, Question, Tally};
use super::{Element, Shard, Worker};
use crate::Result;
use crate::array::ArrayId;
use crate::step::Phase;
use imbrex_core::Time;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

const SHORTEST_STRIDE: u64 = 8;
const LONGEST_STRIDE: u64 = 1 << 14;
/// The limit is this many strides above the slowest step.
const LEAD: u64 = 3;
/// The time that a stride should take, unless the network is slower.
const PERIOD: Duration = Duration::from_millis(10);

/// A wave has stalled when it takes this long, and four times what the last steps suggest.
const STALL: Duration = Duration::from_millis(200);

/// One worker's view of an array's pace.
pub(super) struct Gate {
    limit: Cell<u64>,
    /// The run in which the limit does not hold.
    lifted: Cell<u64>,
    /// The step that the open wave asks about, and how many running residents are below it.
    target: Cell<u64>,
    behind: Cell<usize>,
    /// Actors of any array that wait for this limit.
    held: RefCell<Vec<Rc<Element>>>,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            limit: Cell::new(LEAD * SHORTEST_STRIDE),
            lifted: Cell::new(0),
            target: Cell::new(0),
            behind: Cell::new(0),
            held: RefCell::default(),
        }
    }
}

impl Gate {
    pub(super) fn target(&self) -> u64 {
        self.target.get()
    }

    pub(super) fn held(&self) -> u64 {
        self.held.borrow().len() as u64
    }

    pub(super) fn clear(&self) {
        self.held.take();
    }
}

/// The root's view of an array's pace.
pub(super) struct Pacer {
    stride: u64,
    asked: Time,
    /// The shortest time that a wave has taken.
    quickest: Duration,
    floor: u64,
    /// How long the open wave may take before it counts as stalled, and when to look next.
    patience: Duration,
    look: Time,
}

fn running_steps(elements: &[Rc<Element>]) -> impl Iterator<Item = u64> {
    let steppers = elements.iter().map(|element| element.stepper());
    steppers.filter(|stepper| stepper.is_running()).map(|stepper| stepper.step())
}

impl Worker {
    /// Marks `from` if it sends input for `step` too far ahead of `to`.
    #[inline]
    pub(super) fn check_lead(&self, from: &Element, to: &Shard, step: u64) {
        if step >= to.gate.limit.get()
            && let Some(stepper) = &from.stepper
        {
            stepper.ahead.set(true);
            from.extras().ahead_of = (to.id, step.min(stepper.step()));
        }
    }

    /// Between steps: holds the actor if it is marked and still ahead.
    #[inline]
    pub(super) fn hold_if_ahead(&self, element: &Rc<Element>) -> Result<bool> {
        if !element.stepper().ahead.replace(false) {
            return Ok(false);
        }
        let (array, step) = element.extras().ahead_of;
        let gate = &self.shard(array)?.gate;
        let hold = step >= gate.limit.get() && gate.lifted.get() != self.run.get();
        if hold {
            element.stepper().enter(Phase::Held);
            gate.held.borrow_mut().push(element.clone());
        }
        Ok(hold)
    }

    /// Counts a step that has ended and left its actor in `phase`.
    #[inline]
    pub(super) fn count_step(&self, element: &Element, phase: Phase) {
        let (shard, step) = (&element.site.shard, element.stepper().step());
        let (gate, stopped) = (&shard.gate, phase != Phase::Between);
        self.meters.steps.add(1);
        if stopped {
            element.stepper().release();
            shard.running.add(-1);
            shard.done.add((phase == Phase::Done).into());
        }
        if step == gate.target.get() || (stopped && step < gate.target.get()) {
            gate.behind.set(gate.behind.get() - 1);
            self.waves.stir();
        }
    }

    pub(super) fn move_gate(&self, shard: &Shard, target: u64, limit: u64) {
        shard.gate.target.set(target);
        shard.gate.limit.set(limit.max(shard.gate.limit.get()));
        self.reopen_gate(shard);
    }

    /// Looks again at who is behind and who is held, after a change to the gate or the run.
    pub(super) fn reopen_gate(&self, shard: &Shard) {
        let gate = &shard.gate;
        gate.behind
            .set(running_steps(&shard.elements()).filter(|&step| step < gate.target.get()).count());
        self.waves.stir();
        gate.held.borrow_mut().retain(|element| {
            let free = gate.lifted.get() == self.run.get()
                || element.extras().ahead_of.1 < gate.limit.get();
            if free {
                element.stepper().enter(Phase::Between);
                self.schedule_step(element);
            }
            !free
        });
    }

    pub(super) fn lift_gates(&self, array: Option<ArrayId>, run: u64) {
        let chosen = |shard: &&Rc<Shard>| {
            shard.kind.steps.is_some() && array.is_none_or(|id| id == shard.id)
        };
        for shard in self.shards.borrow().iter().filter(chosen) {
            shard.gate.lifted.set(run);
            self.reopen_gate(shard);
        }
    }

    pub(super) fn answer_pace(&self, shard: &Shard, run: u64) -> Option<Tally> {
        (self.run.get() == run && shard.gate.behind.get() == 0)
            .then(|| Tally { floor: running_steps(&shard.elements()).min(), ..Tally::default() })
    }

    pub(super) fn begin_pace(&self, array: ArrayId, run: u64) -> Result<()> {
        let asked = self.ports.now();
        let pacer = Pacer {
            stride: SHORTEST_STRIDE,
            asked,
            quickest: Duration::MAX,
            floor: 0,
            patience: STALL,
            look: Time(u64::MAX),
        };
        self.conductor.borrow_mut().pacers.insert(array, pacer);
        self.accept_question(Question::Pace { array, run, target: 0, limit: 0 })
    }

    /// At the root: follows a wave that found `floor` with the next one.
    pub(super) fn next_pace(&self, array: ArrayId, run: u64, floor: Option<u64>) -> Result<()> {
        let mut conductor = self.conductor.borrow_mut();
        let (Some(floor), Some(pacer)) = (floor, conductor.pacers.get_mut(&array)) else {
            conductor.pacers.remove(&array);
            // The run is probably about to end, so look for quiescence at once.
            conductor.schedule = Schedule::default();
            drop(conductor);
            return self.accept_order(Order::Lift { array: Some(array), run });
        };
        let now = self.ports.now();
        let took = now - std::mem::replace(&mut pacer.asked, now);
        let first = pacer.quickest == Duration::MAX;
        pacer.quickest = pacer.quickest.min(took);
        let period = PERIOD.max(pacer.quickest.min(10 * PERIOD) * 4);
        if floor > pacer.floor && took < period / 2 {
            pacer.stride = (pacer.stride * 2).min(LONGEST_STRIDE);
        } else if took > period * 2 {
            pacer.stride = (pacer.stride / 2).max(SHORTEST_STRIDE);
        }
        let steps = floor.saturating_sub(pacer.floor);
        let strides = pacer.stride as f64 / steps.max(1) as f64;
        pacer.patience = STALL.max(took.mul_f64(4.0 * strides));
        (pacer.floor, pacer.look) = (floor, now + pacer.patience);
        // The first wave of a run asks for one step only, to learn how long a step takes.
        let (hop, limit) = (if first { 1 } else { pacer.stride }, floor + LEAD * pacer.stride);
        // Arrays that step together would tell the tuner the same thing twice.
        let timed = !first && conductor.pacers.keys().next() == Some(&array);
        self.stall_due.set(conductor.pacers.values().map(|pacer| pacer.look).min());
        conductor.slowest_step =
            conductor.pacers.values().map(|pacer| pacer.floor).min().unwrap_or(floor);
        drop(conductor);
        let target = floor + if timed { hop.min(self.tune(steps, took)?) } else { hop };
        self.accept_question(Question::Pace { array, run, target, limit })
    }

    /// At the root: raises the limit of each array whose wave has stalled.
    #[cold]
    pub(super) fn widen_stalled_leads(&self, now: Time) -> Result<()> {
        let mut conductor = self.conductor.borrow_mut();
        let mut orders = Vec::new();
        for (&array, pacer) in conductor.pacers.iter_mut().filter(|(_, pacer)| pacer.look <= now) {
            let stall = now - pacer.asked;
            let lead = (LEAD * pacer.stride) as f64
                * (1.0 + stall.div_duration_f64(pacer.patience)).powi(2);
            orders.push(Order::Raise { array, limit: pacer.floor.saturating_add(lead as u64) });
            // Ever longer gaps leave room for the waves that look for quiescence.
            pacer.look = now + stall / 2;
        }
        self.stall_due.set(conductor.pacers.values().map(|pacer| pacer.look).min());
        drop(conductor);
        orders.into_iter().try_for_each(|order| self.accept_order(order))
    }

    /// At the root: a step that every running actor is known to have reached.
    #[inline]
    pub(crate) fn slowest_step(&self) -> u64 {
        self.conductor.borrow().slowest_step
    }
}
