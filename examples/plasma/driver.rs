//! The driver: it pauses the tiles to balance and to save them, and goes on from a checkpoint.

use crate::analysis::{Analysis, Histogram};
use crate::simulation::Tile;
use imbrex::{Array, Checkpoints, Error, Result, Runtime};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::{Duration, Instant};

/// The driver's part of a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) tiles: Array<Tile>,
    pub(crate) histogram: Histogram,
}

/// When to pause, and when to stop.
pub(crate) struct Schedule {
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) sync_every: u64,
    pub(crate) save_every: Option<u64>,
    pub(crate) time: Duration,
}

/// Brings back the tiles in `folder`, and returns the step that they are at.
pub(crate) fn restart(
    rt: &Runtime,
    folder: &Path,
    problem: &str,
    last: u64,
) -> Result<(State, u64)> {
    let name = folder.display();
    match rt.restore(folder, problem)? {
        Some(restored) if restored.step <= last => Ok((restored.state, restored.step)),
        Some(restored) => Err(Error::usage(format!(
            "the checkpoint in {name} is at step {}, past --steps {last}; raise --steps",
            restored.step
        ))),
        None => Err(Error::usage(format!(
            "{name} holds no checkpoint; give --restart the folder that --checkpoint was given"
        ))),
    }
}

/// Steps the tiles until the last step, the end of the time or a warning signal, and saves them then
/// too.
pub(crate) fn run(
    rt: &Runtime,
    state: &mut State,
    analysis: &Analysis,
    saves: Option<&Checkpoints>,
    schedule: &Schedule,
    progress: impl Fn(u64),
) -> Result<()> {
    let (began, mut step) = (Instant::now(), schedule.first);
    let next = |step: u64, every: u64| (step / every + 1).saturating_mul(every);
    let mut stopped = false;
    loop {
        let save_at = next(step, schedule.save_every.unwrap_or(u64::MAX)).min(schedule.last);
        analysis.during(rt, &mut state.histogram, || {
            while step < save_at && !stopped {
                step = next(step, schedule.sync_every).min(save_at);
                // Each run ends by balancing, if that pays.
                rt.run_to_with(step, &progress)?;
                stopped =
                    began.elapsed() >= schedule.time || saves.is_some_and(Checkpoints::warned);
            }
            Ok(())
        })?;
        saves.map_or(Ok(()), |saves| saves.save(state))?;
        if step >= schedule.last || stopped {
            return saves.map_or(Ok(()), Checkpoints::wait);
        }
    }
}
