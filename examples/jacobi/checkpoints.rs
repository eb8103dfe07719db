//! Saving a run as it goes, and going on from a saved one.
//!
//! The driver says where the blocks pause, so they need no code for this, and a restart can take
//! them past the step at which the first run ended.

use crate::grid::Cut;
use crate::simulation::Block;
use clap::value_parser;
use imbrex::io::Codec;
use imbrex::{Array, Checkpoints, Error, Flow, Result, Runtime};
use imbrex_kit::npy::Field;
use imbrex_kit::{bench, program};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Keep checkpoints in this folder; SIGUSR1 or SIGTERM then saves one and ends the run
    #[arg(long, value_name = "DIR")]
    pub(crate) checkpoint: Option<PathBuf>,
    /// Save a checkpoint at every multiple of this many steps; the last three are kept
    #[arg(long, value_name = "K", requires = "checkpoint")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub(crate) checkpoint_every: Option<u64>,
    /// Compress the checkpoints with auto, lz4, zstd or zlib
    #[arg(long, value_name = "CODEC", requires = "checkpoint", default_value = "none")]
    checkpoint_codec: Codec,
    /// Go on from the newest whole checkpoint in this folder, up to --steps, on any number of
    /// ranks; give the same --size or --input, and --tolerance, as before. With --write, the steps
    /// in the store are kept and the rest are added
    #[arg(long, value_name = "DIR")]
    pub(crate) restart: Option<PathBuf>,
}

impl Flags {
    /// Where the run is saved, if it is.
    pub(crate) fn open<'a>(
        &self,
        rt: &'a Runtime,
        problem: impl Fn() -> String,
    ) -> Result<Option<Checkpoints<'a>>> {
        let open = |folder| rt.checkpoints(folder, &problem())?.codec(self.checkpoint_codec);
        self.checkpoint.as_ref().map(open).transpose()
    }
}

/// The driver's part of a checkpoint.
pub(crate) type State = (Cut, Array<Block>);

/// Names all that decides the result, so that another problem's checkpoint is refused.
pub(crate) fn problem(inner: [usize; 2], input: Option<&Field>, tolerance: Option<f64>) -> String {
    let mut name = format!("jacobi {}x{}", inner[0], inner[1]);
    if let Some(field) = input {
        let hash = field.data.iter().fold(0, |hash, cell| bench::mix(hash ^ cell.to_bits()));
        name += &format!(", input {hash:016x}");
    }
    if let Some(tolerance) = tolerance {
        name += &format!(", tolerance {tolerance:e}");
    }
    name
}

/// Brings back the blocks in `folder`, and returns the step that they are at.
pub(crate) fn restart(
    rt: &Runtime,
    folder: &Path,
    problem: &str,
    wanted: Cut,
    steps: u64,
) -> Result<(State, u64)> {
    let name = folder.display();
    let Some(restored) = rt.restore::<State>(folder, problem)? else {
        return Err(Error::usage(format!(
            "{name} holds no checkpoint; give --restart the folder that --checkpoint was given"
        )));
    };
    let (state, step) = (restored.state, restored.step);
    if step > steps {
        return Err(Error::usage(format!(
            "the checkpoint in {name} is at step {step}, past --steps {steps}; raise --steps, \
             which counts from the start of the first run"
        )));
    }
    if state.0 != wanted {
        let [rows, cols] = state.0.blocks;
        program::note(format_args!(
            "note: keeping the checkpoint's {rows}×{cols} blocks; --blocks has no effect on a restart"
        ));
    }
    Ok((state, step))
}

/// Takes the blocks from `step` to `last`, and saves them at each multiple of `every`.
/// Returns whether a warning signal stopped them.
pub(crate) fn run(
    rt: &Runtime,
    saves: &Checkpoints,
    state: &State,
    every: Option<u64>,
    (mut step, last): (u64, u64),
    progress: impl Fn(u64),
) -> Result<bool> {
    let mut warned = false;
    while step < last && !warned {
        let due = every.map(|every| (step / every + 1).saturating_mul(every));
        step = due.map_or(last, |due| due.min(last));
        if rt.run_to_with(step, &progress)? == Flow::Done {
            break;
        }
        if due == Some(step) || saves.warned() {
            saves.save(state)?;
        }
        warned = saves.warned();
    }
    saves.wait()?;
    Ok(warned)
}
