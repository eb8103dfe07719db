//! A particle-in-cell plasma that uses all of imbrex at once. Start reading at `simulation.rs`.

mod analysis;
mod clouds;
mod driver;
mod simulation;
#[path = "../common/writing.rs"]
mod writing;

use analysis::Analysis;
use clap::{Parser, value_parser};
use driver::{Schedule, State};
use imbrex::io::{self, Codec, Mesh};
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use simulation::{IONS, POTENTIAL, Problem};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Sends two clouds of ions through each other on a periodic grid, with spread loops, an offloaded
/// kernel, balancing, an analysis beside the steps, output and checkpoints.
///
/// No IMBREX_* setting and no restart changes the checksum or the histogram of energies.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// How many ions; all start on rank 0, and must fit in its memory
    #[arg(long, default_value_t = 200_000, value_parser = value_parser!(u64).range(1..))]
    particles: u64,
    /// Actors along each side, at most 256
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u32).range(1..=256))]
    blocks: u32,
    /// Cells along each side of an actor's tile, from 2 to 1024
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(2..=1024))]
    cells: u32,
    /// Steps to take, counted from the start of the first run
    #[arg(long, default_value_t = 400)]
    steps: u64,
    /// Stop at the first sync after this many seconds, if --steps has not run out
    #[arg(long, value_name = "SECONDS")]
    stop_after: Option<u64>,
    /// Steps between syncs, where actors may move
    #[arg(long, value_name = "K", default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    sync_every: u64,
    /// Steps between the samples of all energies that go to the analysis
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = value_parser!(u64).range(1..))]
    sample_every: u64,
    /// Keep compressed checkpoints in this folder, and save one at the end; SIGUSR1 or SIGTERM
    /// then ends the run early
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// Also save at every multiple of this many steps; the last three are kept
    #[arg(long, value_name = "K", requires = "checkpoint", value_parser = value_parser!(u64).range(1..))]
    checkpoint_every: Option<u64>,
    /// Go on from the newest whole checkpoint in this folder, on any number of ranks; give the same
    /// --particles, --blocks, --cells and --sample-every as before
    #[arg(long, value_name = "DIR")]
    restart: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    writing: writing::Flags,
}

fn run(flags: &Flags, analysis: &Analysis, rt: &Runtime) -> Result<()> {
    let Flags { particles: ions, blocks, cells, steps: last, sample_every, sync_every, .. } =
        *flags;
    let problem = Problem { ions, tiles: blocks as usize, cells: cells as usize, sample_every };
    memory::check(problem.bytes(), 1, "lower --particles, --blocks or --cells")
        .map_err(Error::usage)?;
    let name = format!(
        "plasma --particles {ions} --blocks {blocks} --cells {cells} --sample-every {sample_every}"
    );
    let (mut state, first) = match &flags.restart {
        Some(folder) => driver::restart(rt, folder, &name, last)?,
        None => (State { tiles: problem.spawn(rt, analysis.energies)?, histogram: [0; _] }, 0),
    };
    analysis.set_apart(rt)?;
    let open = |folder| rt.checkpoints(folder, &name)?.codec(Codec::LZ4);
    let saves = flags.checkpoint.as_ref().map(open).transpose()?;
    // The last thing that can be refused, since it may remove old output.
    let (output, mesh) =
        (flags.writing.output(last, flags.restart.is_some()), Mesh::new([problem.side(); 2]));
    let writer =
        output.map(|output| output.field(POTENTIAL, mesh).species(IONS).open(rt)).transpose()?;

    let time = flags.stop_after.map_or(Duration::MAX, Duration::from_secs);
    let schedule = Schedule { first, last, sync_every, save_every: flags.checkpoint_every, time };
    let (bar, began) = (Bar::new("plasma", last - first), Instant::now());
    let progress = |step: u64| bar.set(step.saturating_sub(first));
    driver::run(rt, &mut state, analysis, saves.as_ref(), &schedule, progress)?;
    let written = writer.map(|writer| writer.finish(rt)).transpose()?;
    let seconds = began.elapsed().as_secs_f64();
    bar.finish();

    let (count, checksum, steps) = problem.census(rt, state.tiles)?;
    let mut result = serde_json::json!({
        "count": count,
        "checksum": format!("{checksum:016x}"),
        "steps": steps,
        "samples": state.histogram.iter().sum::<u64>(),
        "histogram": state.histogram,
        "migrations": rt.counters()?.migrations,
        "seconds": seconds,
        "ranks": rt.ranks(),
        "workers": rt.workers_per_rank(),
    });
    if flags.restart.is_some() {
        result["resumed_from"] = first.into();
    }
    if let Some(folder) = flags.checkpoint.as_ref().filter(|_| steps < last) {
        result["interrupted"] = true.into();
        program::note(format_args!(
            "stopped early, and saved at step {steps}; to go on, run the same command with \
             --restart {folder:?}"
        ));
    }
    if let Some(summary) = &written {
        writing::report(summary, &mut result);
    }
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    let analysis = Analysis::plan().unwrap_or_else(|cause| program::refuse(cause));
    let builder = io::register(Builder::new()).register(clouds::tile_kind());
    analysis.streams.register(builder).main(|rt| run(&flags, &analysis, rt))
}
