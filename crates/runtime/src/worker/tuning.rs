//! `IMBREX_SPREAD=auto`: the root times the slowest actor's steps, and orders the next layout.
//!
//! Ranks wait for each other, so one that timed its own steps would mistake its neighbours' trials
//! for its own. Hence one tuner for the job, fed by the waves of `pace`.

use super::Worker;
use super::waves::Order;
use crate::Result;
use imbrex_team::{Mode, Tuner};
use imbrex_trace::Record;
use std::time::Duration;

/// How long one timing should take, and the fewest steps in one.
const SAMPLE: Duration = Duration::from_millis(15);
const FEWEST_STEPS: u64 = 2;

/// There is a tuner only where there is a choice.
pub(super) struct Tuning(Option<Box<Tuner>>);

impl Tuning {
    pub(super) fn new(modes: &[Mode]) -> Self {
        Self((modes.len() > 1).then(|| Box::new(Tuner::new(modes))))
    }

    /// How many steps the next wave should wait for, when the last took `took` for `steps`. A
    /// whole stride of long steps would be a long time in a bad layout.
    pub(super) fn hop(&self, stride: u64, steps: u64, took: Duration) -> u64 {
        if self.0.is_none() {
            return stride;
        }
        ((steps as f64 * SAMPLE.div_duration_f64(took)) as u64).clamp(FEWEST_STEPS, stride)
    }
}

impl Worker {
    /// At the root: the slowest actor has advanced by `steps` in the time `took`.
    pub(super) fn tune(&self, steps: u64, took: Duration) -> Result<()> {
        let mut tuning = self.tuning.borrow_mut();
        let Some(tuner) = tuning.0.as_mut().filter(|_| steps > 0) else { return Ok(()) };
        let (before, mode) = (tuner.mode(), tuner.observe(steps, took));
        if mode == before {
            return Ok(());
        }
        tracing::debug!(target: "imbrex", "spreading is now `{mode}`");
        self.accept_order(Order::Spread(mode.code()))
    }

    pub(super) fn adopt(&self, code: u32) {
        if self.is_leader() {
            let mode = Mode::from_code(code);
            self.ports.set_mode(mode);
            self.trace(|tracer, at| {
                let name = tracer.name(&mode.to_string());
                tracer.push(Record::Layout { at, name });
            });
        }
    }
}
