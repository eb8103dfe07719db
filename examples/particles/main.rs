//! A cloud of particles drifts across a grid of actors. Start reading at `simulation.rs`.

mod cloud;
mod decoupled;
mod groups;
mod physics;
mod simulation;
#[path = "../common/writing.rs"]
mod writing;

use clap::{Parser, ValueEnum, value_parser};
use groups::Groups;
use imbrex::io::{self, Summary, Writer};
use imbrex::{Builder, Error, Flow, Result, Runtime};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use std::process::ExitCode;
use std::time::Instant;

/// Moves a drifting cloud across a 3D grid of actors, so that the load is uneven and changes.
///
/// Compare IMBREX_BALANCE=none with the default.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// How many particles; all start on rank 0, and must fit in its memory
    #[arg(long, default_value_t = 100_000)]
    particles: u64,
    /// Steps to take; the cloud crosses the grid in 400
    #[arg(long, default_value_t = 200)]
    steps: u64,
    /// How particles get to their next actor
    #[arg(long, value_enum, default_value_t = Exchange::Neighbours)]
    exchange: Exchange,
    /// With --exchange decoupled, the fraction of the workers that only exchange; the actors then
    /// stay on the others, unbalanced [default: every worker does both]
    #[arg(long, value_parser = imbrex_kit::flags::share)]
    share: Option<f64>,
    /// Actors along each side, at most 64
    #[arg(long, default_value_t = 8)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(physics::FINEST_GRID)))]
    blocks: u32,
    /// Steps between syncs, where actors may move; the first is after one step
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u64).range(1..))]
    sync_every: u64,
    /// Spread the particles evenly; otherwise 90% start in one half of the grid
    #[arg(long)]
    even: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    writing: writing::Flags,
    /// The fraction of the workers, in whole ranks if there are enough, that compress and write the
    /// output; the actors then stay on the others, unbalanced [default: no group of its own]
    #[arg(long, value_name = "SHARE", requires = "write", conflicts_with = "aggregators")]
    #[arg(value_parser = imbrex_kit::flags::share)]
    io_share: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Exchange {
    /// Each actor trades with the six beside it, in every step
    Neighbours,
    /// Each actor streams them to an exchange group, which delivers them in one hop
    Decoupled,
}

/// Runs the cells to their end, and ends the output. Returns the seconds that took.
fn simulate(rt: &Runtime, steps: u64, writer: Option<Writer>) -> Result<(f64, Option<Summary>)> {
    let (bar, began) = (Bar::new("particles", steps), Instant::now());
    // The runtime balances the load before a run returns at a sync.
    while steps > 0 && rt.run_with(|step| bar.set(step))? == Flow::Sync {}
    let written = writer.map(|writer| writer.finish(rt)).transpose()?;
    Ok((began.elapsed().as_secs_f64(), written))
}

fn run(flags: &Flags, groups: &Groups, rt: &Runtime) -> Result<()> {
    let Flags { particles, steps, sync_every, even, .. } = *flags;
    let cloud = cloud::Cloud { particles, even, side: flags.blocks as usize };
    memory::check(cloud.bytes(), 1, "lower --particles or --blocks").map_err(Error::usage)?;
    let schedule = simulation::Schedule { steps, sync_every };
    let (shape, streams) = (groups.place(rt, cloud.shape())?, &groups.streams);
    let mut output = flags.writing.output(steps, false);
    if let Some(aggregators) = groups.aggregators(rt)? {
        output = output.map(|output| output.aggregators(aggregators));
    }
    let writer = output.map(|output| output.species(simulation::CLOUD).open(rt)).transpose()?;
    let ((seconds, written), (count, checksum)) = match flags.exchange {
        Exchange::Neighbours => {
            let cells = cloud.deal::<simulation::Cell>(rt, shape, |own| (own, schedule))?;
            (simulate(rt, steps, writer)?, cloud::census(rt, cells)?)
        }
        Exchange::Decoupled => {
            let cells = groups.decoupled.start(rt, streams, (cloud, shape), schedule)?;
            let outcome = simulate(rt, steps, writer)?;
            streams.finish(rt)?;
            (outcome, cloud::census(rt, cells)?)
        }
    };

    let mut result = serde_json::json!({
        "count": count,
        "checksum": format!("{checksum:016x}"),
        "migrations": rt.counters()?.migrations,
        "seconds": seconds,
        "ranks": rt.ranks(),
        "workers": rt.workers_per_rank(),
    });
    if let Some(summary) = &written {
        writing::report(summary, &mut result);
    }
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    if flags.share.is_some() && flags.exchange != Exchange::Decoupled {
        program::refuse("--share needs --exchange decoupled");
    }
    if flags.share.zip(flags.io_share).is_some_and(|(exchange, io)| exchange + io >= 1.0) {
        program::refuse("--share and --io-share leave no worker for the actors; lower one");
    }
    let groups =
        Groups::plan(flags.share, flags.io_share).unwrap_or_else(|cause| program::refuse(cause));
    let builder = Builder::new().register(cloud::cell_kind()).register(decoupled::reporter_kind());
    groups.streams.register(io::register(builder)).main(|rt| run(&flags, &groups, rt))
}
