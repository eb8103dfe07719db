//! The driver's side of a worker: collective calls, quiescence, and noticing a deadlock.
//!
//! While a driver waits, the root sends counting waves. A worker answers only at rest, with no
//! task to run, and says whether it expects a timer or something from outside. If not, only a
//! message can wake it. If two waves in a row find nothing expected, the same sums, and as many
//! messages received as sent, then no worker sent or received anything between its two answers. At
//! the moment between the waves, all were at rest and no message was on its way, and that lasts.
//! This is Mattern's four-counter method.
//!
//! A *patient* wave is answered only once nothing is expected either, so that one long timer costs
//! one wave, and idle workers stay asleep.
//!
//! Quiescence ends a `run`, once the work of the sync is done and all is found quiet again. At any
//! other time, or with an actor still in a step, it is a deadlock.

use super::broadcast::Content;
use super::pace::Pacer;
use super::waves::{Order, Question, Tally};
use super::{Definition, Worker};
use crate::array::ArrayId;
use crate::{Counters, Error, Flow, Result};
use imbrex_core::{Priority, Rank, Time};
use imbrex_trace::Cause;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

/// The pause between waves is this share of the time waited so far, which bounds both the delay
/// that they add and their cost.
const PAUSE_SHARE: u32 = 64;
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// While timers or outside work are pending, waves are rarer, so that idle workers can sleep.
const LONGEST_PAUSE_EXPECTING: Duration = Duration::from_millis(100);

/// What a collective call waits for.
pub(crate) enum Goal {
    Define(Definition),
    Settle(Settle),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settle {
    Quiescence,
    /// No message is on its way, though timers and outside work may be pending.
    Delivery,
}

/// What came of a collective call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) flow: Flow,
    pub(crate) counters: Counters,
    /// Whether a warning signal has come.
    pub(crate) warned: bool,
}

impl Default for Verdict {
    fn default() -> Self {
        Self { flow: Flow::Done, counters: Counters::default(), warned: false }
    }
}

#[derive(Default)]
pub(super) struct Conductor {
    /// What this worker's driver waits for, if it has one.
    pub(super) waits_for: Option<Cow<'static, str>>,
    /// What the counting waves must find to end that wait, if they are to end it.
    settles: Option<Settle>,
    /// Whether the driver is in a progress callback, in the middle of a collective call.
    reporting: bool,
    /// How many collective calls it has entered, whether the last has ended, and the last verdict.
    calls: u64,
    released: bool,
    verdict: Verdict,

    // The rest is used at the root only.
    pub(super) runs: u64,
    pub(super) pacers: BTreeMap<ArrayId, Pacer>,
    pub(super) slowest_step: u64,
    pub(super) schedule: Schedule,
    /// The sums of the last wave.
    sums: Option<(u64, u64)>,
    /// Whether a counting wave, or what one has led to, is under way.
    in_flight: bool,
}

/// When to send the next wave. Times are filled in at rest, where the time is known.
#[derive(Default)]
pub(super) struct Schedule {
    since: Option<Time>,
    due: Option<Time>,
    /// Whether the last wave was sent without a pause, to confirm the one before.
    confirming: bool,
    /// Whether the last wave found a worker that expects something.
    expecting: bool,
}

impl Conductor {
    pub(super) fn release(&mut self, verdict: Verdict) {
        (self.released, self.verdict) = (true, verdict);
    }

    /// Looks for quiescence at once, after what the last one led to.
    pub(super) fn count_again(&mut self) {
        (self.in_flight, self.schedule) = (false, Schedule::default());
    }

    /// Whether the driver has reached the collective call that rank 0 is in.
    pub(super) fn has_entered(&self, call: u64, label: &str, rank: Rank) -> Result<bool> {
        match self.waits_for.as_deref() {
            _ if self.calls < call => Ok(false),
            Some(own) if own != label => Err(Error::new(format!(
                "ranks disagree: rank 0 is in {label} but rank {rank} is in {own}; every rank \
                 makes the same collective calls in the same order"
            ))),
            _ => Ok(true),
        }
    }
}

impl Worker {
    /// Says what the driver is about to wait for.
    pub(crate) fn begin_wait(&self, what: impl Into<Cow<'static, str>>) {
        let mut conductor = self.conductor.borrow_mut();
        conductor.waits_for = Some(what.into());
        (conductor.settles, conductor.schedule) = (None, Schedule::default());
    }

    /// Enters a collective call.
    pub(crate) fn begin_collective(&self, label: String, goal: Goal) -> Result<()> {
        if self.conductor.borrow().reporting {
            return Err(Error::new(format!(
                "{label} cannot be called from the progress callback of `run_with`; return \
                 `Flow::Sync` from the step, and call it between runs"
            )));
        }
        self.begin_wait(label.clone());
        let mut conductor = self.conductor.borrow_mut();
        conductor.calls += 1;
        conductor.settles = if let Goal::Settle(what) = goal { Some(what) } else { None };
        conductor.released = false;
        let call = conductor.calls;
        drop(conductor);
        self.waves.stir();
        match goal {
            Goal::Define(what) if self.parent.is_none() => {
                self.accept_question(Question::Define { call, label, what })
            }
            _ => Ok(()),
        }
    }

    /// Runs a progress callback, which may wait for replies, and then goes on with the call.
    pub(crate) fn report(&self, callback: impl FnOnce()) {
        let mut conductor = self.conductor.borrow_mut();
        let outer = (conductor.waits_for.clone(), conductor.settles, false);
        conductor.reporting = true;
        drop(conductor);
        self.begin_stretch(Cause::Driver, "progress");
        callback();
        self.end_stretch();
        let conductor = &mut *self.conductor.borrow_mut();
        (conductor.waits_for, conductor.settles, conductor.reporting) = outer;
    }

    /// Whether the collective call has ended.
    #[inline]
    pub(crate) fn is_released(&self) -> bool {
        self.conductor.borrow().released
    }

    /// What came of the last collective call that has ended.
    pub(crate) fn verdict(&self) -> Verdict {
        self.conductor.borrow().verdict
    }

    pub(super) fn release_drivers(&self, flow: Flow, counters: Counters) -> Result<()> {
        let verdict = Verdict { flow, counters, warned: self.is_warned() };
        if self.charter.spmd {
            return self.accept_order(Order::Release(verdict));
        }
        self.conductor.borrow_mut().release(verdict);
        Ok(())
    }

    pub(super) fn stepping_arrays(&self) -> Vec<ArrayId> {
        let shards = self.shards.borrow();
        shards.iter().filter(|shard| shard.kind.steps.is_some()).map(|shard| shard.id).collect()
    }

    /// At the root: sets every paused actor going, up to step `until`.
    pub(crate) fn begin_run(&self, until: u64) -> Result<()> {
        let stepping = self.stepping_arrays();
        if stepping.is_empty() {
            return Ok(());
        }
        self.conductor.borrow_mut().runs += 1;
        let (run, arrays) = (self.conductor.borrow().runs, self.next_ids().0);
        let afresh = self.judge_after_run();
        self.cast_to_all(Priority::NORMAL, Content::Start { run, arrays, until, afresh })?;
        stepping.into_iter().try_for_each(|array| self.begin_pace(array, run))
    }

    /// At the root: ends the job.
    pub(crate) fn stop_all(&self) -> Result<()> {
        self.accept_question(Question::End)
    }

    /// At rest: sends a counting wave if one is due, or says when it will be.
    #[inline]
    pub(super) fn conduct(&self, now: Time) -> Result<Option<Time>> {
        let mut conductor = self.conductor.borrow_mut();
        if self.parent.is_some() || conductor.in_flight {
            return Ok(None);
        }
        let settling = conductor.settles.is_some();
        // A patient wave that outlived its wait would block a later wait for delivery alone.
        let patient = !self.charter.spmd || conductor.settles == Some(Settle::Quiescence);
        let Schedule { since, due, expecting, .. } = &mut conductor.schedule;
        let pause = match (settling, *expecting) {
            (true, _) => ((now - *since.get_or_insert(now)) / PAUSE_SHARE).min(LONGEST_PAUSE),
            (false, false) => LONGEST_PAUSE,
            (false, true) => LONGEST_PAUSE_EXPECTING,
        };
        let due = *due.get_or_insert(now + pause);
        if now < due {
            return Ok(Some(due));
        }
        conductor.in_flight = true;
        drop(conductor);
        self.accept_question(Question::Quiet { patient })?;
        Ok(Some(now))
    }

    /// Whether a timer or something outside will wake this worker.
    pub(super) fn is_expecting(&self) -> bool {
        self.timers.borrow().next().is_some() || self.outside.get() > 0
    }

    pub(super) fn answer_quiet(&self) -> Tally {
        let (sent, received) = (self.sent.get(), self.received.get());
        let conductor = self.conductor.borrow();
        let settling = (conductor.settles.is_some() && !conductor.released).into();
        let expecting = self.is_expecting().into();
        let (requests, busy) = (self.requests(), self.judged_load());
        let mut tally = Tally {
            sent,
            received,
            settling,
            expecting,
            requests,
            busy,
            busiest: busy,
            ..Tally::default()
        };
        for shard in self.shards.borrow().iter().filter(|shard| shard.is_movable()) {
            tally.movable += shard.elements().len() as u64 - shard.done.get();
        }
        for shard in self.shards.borrow().iter().filter(|shard| shard.kind.steps.is_some()) {
            tally.running += shard.running.get();
            tally.held += shard.gate.held();
            tally.paused += shard.elements().len() as u64 - shard.running.get() - shard.done.get();
        }
        tally
    }

    pub(super) fn judge_quiet(&self, tally: &Tally) -> Result<()> {
        let mut conductor = self.conductor.borrow_mut();
        let drivers = if self.charter.spmd { self.roster.ranks().into() } else { 1 };
        let overlooked = conductor.settles == Some(Settle::Delivery) && tally.settling == drivers;
        conductor.schedule.expecting = tally.expecting > 0 && !overlooked;
        let sums = Some((tally.sent, tally.received));
        let balanced = tally.sent == tally.received && !conductor.schedule.expecting;
        let quiet = balanced && std::mem::replace(&mut conductor.sums, sums) == sums;
        let (run, schedule) = (conductor.runs, &mut conductor.schedule);
        schedule.confirming = balanced && !schedule.confirming;
        schedule.due = schedule.confirming.then_some(Time(0));
        conductor.in_flight = false;
        if !quiet {
            return Ok(());
        }
        // What happens next may wake a worker without a message, so these sums prove no more.
        conductor.sums = None;
        let is_sync = conductor.settles == Some(Settle::Quiescence);
        drop(conductor);
        if tally.held > 0 {
            return self.accept_order(Order::Lift { array: None, run });
        }
        let question = if self.is_pausing() {
            Question::Standing
        } else if tally.running > 0 || tally.settling < drivers {
            Question::Explain
        } else if let Some(session) = is_sync.then(|| self.session_at_sync(tally)).flatten() {
            Question::Sync(session)
        } else {
            let flow = if tally.paused > 0 { Flow::Sync } else { Flow::Done };
            return self.release_drivers(flow, Counters::default());
        };
        self.conductor.borrow_mut().in_flight = true;
        self.accept_question(question)
    }
}
