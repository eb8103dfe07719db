//! Syncs that the actors did not ask for: at a step that the driver names, or after a warning signal.
//!
//! Each array has a step from which its actors pause. A warning sets that to 0, so all pause as soon
//! as they can, at different steps and with some stuck in a step for want of the others' input. Once
//! all is quiet, each array's step is raised to that of its foremost actor, and the rest catch up.
//! If an actor is still stuck, it needs another array to get further, and so all take one more step.

use super::mail::Note;
use super::waves::{Order, Tally};
use super::{Shard, Worker};
use crate::Result;
use crate::array::ArrayId;
use crate::host::warn;
use crate::step::Phase;
use imbrex_net::Lane;
use serde::{Deserialize, Serialize};
use std::cell::Cell;

/// The step at which an array's actors pause, and the run that this is for.
pub(crate) struct Pause {
    step: Cell<u64>,
    run: Cell<u64>,
}

impl Default for Pause {
    fn default() -> Self {
        Self { step: Cell::new(u64::MAX), run: Cell::new(0) }
    }
}

impl Pause {
    #[inline]
    pub(crate) fn is_due(&self, step: u64) -> bool {
        step >= self.step.get()
    }
}

/// Where an array's actors stand: the lowest step of those that were cut short, and the lowest step
/// that all can pause at.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    hindmost: Option<u64>,
    common: u64,
}

impl Standing {
    pub(super) fn add(&mut self, other: Self) {
        self.hindmost = self.hindmost.into_iter().chain(other.hindmost).min();
        self.common = self.common.max(other.common);
    }
}

/// What has come of a warning signal. Only the root goes past `Come`.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    None,
    Come,
    Pausing,
    Heeded,
}

#[derive(Default)]
pub(super) struct Warning {
    stage: Cell<Stage>,
    /// Whether the program keeps checkpoints.
    matters: Cell<bool>,
}

impl Worker {
    /// Starts the time loop of every paused actor that is short of step `until`.
    pub(super) fn start_array(&self, shard: &Shard, run: u64, until: u64) {
        if shard.kind.steps.is_none() {
            return;
        }
        // An order to pause can overtake the start of its run.
        if shard.pause.run.replace(run) != run {
            shard.pause.step.set(until);
        }
        for element in shard.elements().iter() {
            element.stepper().cut_short.set(element.stepper().phase() == Phase::Paused);
        }
        self.resume(shard);
    }

    fn resume(&self, shard: &Shard) {
        for element in shard.elements().iter() {
            let stepper = element.stepper();
            if !shard.pause.is_due(stepper.step()) && stepper.cut_short.replace(false) {
                stepper.enter(Phase::Between);
                shard.running.add(1);
                self.schedule_step(element);
            }
        }
        self.reopen_gate(shard);
    }

    pub(super) fn pause_at(&self, shard: &Shard, run: u64, step: u64) {
        shard.pause.run.set(run);
        shard.pause.step.set(step);
        self.resume(shard);
    }

    /// Passes a warning signal on to the root.
    pub(crate) fn take_warning(&self) -> Result<()> {
        if self.warning.stage.get() != Stage::None {
            return Ok(());
        }
        self.warning.stage.set(Stage::Come);
        match self.parent {
            Some(parent) => return self.send_note(parent, Lane::Control, Note::Warning),
            None if self.warning.matters.get() => {}
            None => {
                warn("a warning signal has come, but the program keeps no checkpoints; it goes on")
            }
        }
        Ok(())
    }

    pub(super) fn heed_warnings(&self) {
        self.warning.matters.set(true);
    }

    /// At the root.
    pub(super) fn is_warned(&self) -> bool {
        self.warning.matters.get() && self.warning.stage.get() != Stage::None
    }

    pub(super) fn is_pausing(&self) -> bool {
        self.warning.stage.get() == Stage::Pausing
    }

    /// In a run: begins to pause it, if this is the root and a warning has not yet been heeded.
    #[inline]
    pub(crate) fn pause_if_warned(&self) {
        if self.warning.matters.get() && self.warning.stage.get() == Stage::Come {
            self.note(self.begin_pausing());
        }
    }

    #[cold]
    fn begin_pausing(&self) -> Result<()> {
        self.warning.stage.set(Stage::Pausing);
        self.stepping_arrays().into_iter().try_for_each(|array| self.order_pause(array, 0))
    }

    fn order_pause(&self, array: ArrayId, step: u64) -> Result<()> {
        let run = self.conductor.borrow().runs;
        self.accept_order(Order::Pause { array, run, step })
    }

    pub(super) fn answer_standing(&self) -> Tally {
        let mut tally = self.answer_quiet();
        for shard in self.shards.borrow().iter().filter(|shard| shard.kind.steps.is_some()) {
            let standing = tally.standings.entry(shard.id).or_default();
            for stepper in shard.elements().iter().map(|element| element.stepper()) {
                let hindmost = stepper.cut_short.get().then(|| stepper.step());
                let common = match stepper.phase() {
                    Phase::Done => 0,
                    Phase::Paused => stepper.step(),
                    _ => stepper.step() + 1,
                };
                standing.add(Standing { hindmost, common });
            }
        }
        tally
    }

    /// At the root: lets the hindmost catch up, or finds that the pause is complete.
    pub(super) fn level(&self, tally: &Tally) -> Result<()> {
        let raise = |next: fn(u64, u64) -> u64| {
            let raised = |(&array, standing): (&ArrayId, &Standing)| {
                let hindmost = standing.hindmost?;
                Some((array, next(hindmost, standing.common))).filter(|&(_, step)| step > hindmost)
            };
            tally.standings.iter().filter_map(raised).collect::<Vec<_>>()
        };
        let mut steps = raise(|_, common| common);
        if steps.is_empty() && tally.running > 0 {
            steps = self.rather_within_run(raise(|hindmost, _| hindmost + 1));
        }
        steps = self.or_catch_up(steps, raise(|hindmost, _| hindmost + 1));
        if steps.is_empty() {
            self.warning.stage.set(Stage::Heeded);
        }
        steps.into_iter().try_for_each(|(array, step)| self.order_pause(array, step))?;
        self.conductor.borrow_mut().count_again();
        Ok(())
    }
}
