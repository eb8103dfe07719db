//! Jacobi relaxation on a grid of actors. Start reading at `simulation.rs`.

mod checkpoints;
mod grid;
mod simulation;
mod tile;
#[path = "../common/writing.rs"]
mod writing;

use clap::{Parser, value_parser};
use imbrex::{Builder, Error, Result, Runtime, io};
use imbrex_kit::progress::Bar;
use imbrex_kit::{InputError, jacobi, memory, npy, program};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

/// Relaxes a grid whose outer ring is fixed, on many actors.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// Inner cells along each side; not used with --input
    #[arg(long, default_value_t = 2048, value_parser = value_parser!(u32).range(1..))]
    size: u32,
    /// Actors along each side; at most one per cell is made
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    blocks: u32,
    /// Steps to take, at most
    #[arg(long, default_value_t = 500)]
    steps: u64,
    /// Start from this 2D .npy array, ring included
    #[arg(long)]
    input: Option<PathBuf>,
    /// Save the last grid, ring included, as .npy
    #[arg(long)]
    output: Option<PathBuf>,
    /// Stop once a step changes no cell by this much; every tenth step is measured, and the run
    /// ends ten steps after the first that passes
    #[arg(long, value_parser = tolerance)]
    tolerance: Option<f64>,
    #[command(flatten)]
    saving: checkpoints::Flags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    writing: writing::Flags,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value| value >= 0.0)
        .ok_or("give a number of 0 or more, such as 1e-6")
}

fn read(path: &Path) -> Result<npy::Field, InputError> {
    let field = npy::read(path)?;
    let (rows, cols) = (field.rows, field.cols);
    if rows < 3 || cols < 3 {
        let cause = format!("a {rows}×{cols} array has no cell inside its ring; give at least 3×3");
        return Err(InputError::new(path, cause));
    }
    if let Some(at) = field.data.iter().position(|cell| !cell.is_finite()) {
        let (i, j, value) = (at / cols, at % cols, field.data[at]);
        let cause =
            format!("cell ({i}, {j}) is {value}, which would spread to all; give finite values");
        return Err(InputError::new(path, cause));
    }
    Ok(field)
}

fn run(flags: &Flags, rt: &Runtime) -> Result<()> {
    let field = flags.input.as_deref().map(read).transpose().map_err(Error::usage)?;
    flags.output.iter().try_for_each(npy::check_writable).map_err(Error::usage)?;
    let size = flags.size as usize;
    let inner = field.as_ref().map_or([size; 2], |field| [field.rows - 2, field.cols - 2]);
    let cut = grid::Cut::new(inner, flags.blocks as usize);
    memory::check(cut.bytes(), rt.ranks(), "lower --size or --blocks").map_err(Error::usage)?;

    let checkpoints::Flags { checkpoint, checkpoint_every, restart, .. } = &flags.saving;
    let problem = || checkpoints::problem(inner, field.as_ref(), flags.tolerance);
    let resume = |folder| checkpoints::restart(rt, folder, &problem(), cut, flags.steps);
    let restored = restart.as_deref().map(resume).transpose()?;
    let saves = flags.saving.open(rt, problem)?;
    // The last thing that can be refused, since it may remove old output.
    let output = flags.writing.output(flags.steps, restart.is_some());
    let writer = output.map(|output| output.field(simulation::U, cut.mesh()).open(rt));
    let writer = writer.transpose()?;
    let ((cut, blocks), first) = match restored {
        Some(restored) => restored,
        None => {
            // Blocks that are saved only pause at the last step, so that a restart can go further.
            let steps = if checkpoint.is_some() { u64::MAX } else { flags.steps };
            let limits = simulation::Limits { steps, tolerance: flags.tolerance };
            ((cut, cut.spawn(rt, field.as_ref(), limits)?), 0)
        }
    };

    let (bar, began) = (Bar::new("jacobi", flags.steps - first), Instant::now());
    let progress = |step: u64| bar.set(step.saturating_sub(first));
    let mut warned = false;
    if let Some(saves) = &saves {
        let (state, span) = ((cut, blocks), (first, flags.steps));
        warned = checkpoints::run(rt, saves, &state, *checkpoint_every, span, progress)?;
    } else if first < flags.steps {
        match restart {
            Some(_) => rt.run_to_with(flags.steps, progress)?,
            None => rt.run_with(progress)?,
        };
    }
    let written = writer.map(|writer| writer.finish(rt)).transpose()?;
    let seconds = began.elapsed().as_secs_f64();
    bar.finish();

    let (checksum, steps) = grid::summarise(rt, blocks)?;
    let interrupted = warned && steps < flags.steps;
    if let Some(folder) = checkpoint.as_ref().filter(|_| interrupted) {
        program::note(format_args!(
            "stopped by a signal, and saved at step {steps}; to go on, run the same command with \
             --restart {folder:?}"
        ));
    } else if flags.tolerance.is_some() && !rt.ask(blocks.at([0, 0]), grid::Converged)? {
        program::note(format_args!(
            "warning: the tolerance was not confirmed in {steps} steps; raise --steps"
        ));
    }
    if let Some(path) = &flags.output {
        let mut field = field.unwrap_or_else(|| jacobi::grid(size));
        cut.collect(rt, blocks, &mut field)?;
        npy::write(path, &field)
            .map_err(|cause| Error::new(format!("{}: {cause}", path.display())))?;
    }
    let mut result = serde_json::json!({
        "checksum": format!("{checksum:016x}"),
        "steps": steps,
        "seconds": seconds,
        "ranks": rt.ranks(),
        "workers": rt.workers_per_rank(),
    });
    if restart.is_some() {
        result["resumed_from"] = first.into();
    }
    if interrupted {
        result["interrupted"] = true.into();
    }
    if let Some(summary) = &written {
        writing::report(summary, &mut result);
    }
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    io::register(Builder::new()).register(grid::block_kind()).main(|rt| run(&flags, rt))
}
