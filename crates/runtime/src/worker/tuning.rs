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
/// A trial's first timing is shorter, as it need only show whether the layout is far worse.
const GLANCE: Duration = Duration::from_millis(5);

/// There is a tuner only at the root, and only where there is a choice.
pub(super) type Tuning = Option<Box<Tuner>>;

pub(super) fn tuner(modes: &[Mode]) -> Tuning {
    (modes.len() > 1).then(|| Box::new(Tuner::new(modes)))
}

impl Worker {
    /// At the root: the slowest actor has advanced by `steps` in the time `took`. Returns the most
    /// steps that the next wave should wait for, since a bad layout should not last long.
    pub(super) fn tune(&self, steps: u64, took: Duration) -> Result<u64> {
        let mut tuning = self.tuning.borrow_mut();
        let Some(tuner) = tuning.as_mut() else { return Ok(u64::MAX) };
        let (before, mode) = (tuner.mode(), tuner.observe(steps, took));
        let sample = if mode != before && mode != tuner.best() { GLANCE } else { SAMPLE };
        if mode != before {
            tracing::debug!(target: "imbrex", "spreading is now `{mode}`");
            self.accept_order(Order::Spread(mode.code()))?;
        }
        Ok(((steps as f64 * sample.div_duration_f64(took)) as u64).max(FEWEST_STEPS))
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
