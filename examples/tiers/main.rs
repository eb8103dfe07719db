//! Three arrays that compete for fast memory. Start reading at `simulation.rs`.

mod simulation;

use clap::{Parser, value_parser};
use imbrex::memory::Placement;
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use simulation::Problem;
use std::process::ExitCode;
use std::time::Instant;

const LOOP: &str = "\
To profile a run, get a plan from it, and follow the plan, on a machine that a file describes:

  export IMBREX_MEMORY_MACHINE=examples/tiers/machine.json
  IMBREX_MEMORY_PROFILE=profile.json cargo run --release --example tiers
  imbrex place --profile profile.json --plan plan.json
  IMBREX_MEMORY_PLAN=plan.json cargo run --release --example tiers

The tiers of that file are only described. Arrays are counted against them, but lie in ordinary
memory, so the plan does not change the time.";

/// Runs a simulation with a streamed field, a table that is read at random and a short-lived
/// scratch array, and shows how many bytes of each lay in which memory tier.
///
/// The bytes are summed over the blocks, though few blocks have a scratch array at any one time.
/// The checksum does not depend on the tiers or the layout.
#[derive(Parser)]
#[command(allow_negative_numbers = true, after_long_help = LOOP)]
struct Flags {
    /// Actors in the ring
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    blocks: u32,
    /// Cells in each block's field
    #[arg(long, default_value_t = 1 << 20, value_parser = value_parser!(u32).range(1..))]
    cells: u32,
    /// Entries in each block's table
    #[arg(long, default_value_t = 1 << 19, value_parser = value_parser!(u32).range(1..))]
    entries: u32,
    /// Steps to take
    #[arg(long, default_value_t = 40, value_parser = value_parser!(u64).range(1..))]
    steps: u64,
    /// Ask for every array in this tier, such as `fast`; what does not fit spills
    #[arg(long, value_name = "TIER")]
    prefer: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// About the most memory that the blocks take: three arrays of whole pages each, and the actor.
fn bytes(problem: &Problem) -> f64 {
    problem.blocks as f64 * (8.0 * (2.0 * problem.cells as f64 + problem.entries as f64) + 16e3)
}

fn run(flags: &Flags, rt: &Runtime) -> Result<()> {
    let problem = Problem {
        blocks: flags.blocks as usize,
        cells: flags.cells as usize,
        entries: flags.entries as usize,
        steps: flags.steps,
        placement: flags.prefer.clone().map_or(Placement::Anywhere, Placement::Prefer),
    };
    memory::check(bytes(&problem), rt.ranks(), "lower --blocks, --cells or --entries")
        .map_err(Error::usage)?;
    let blocks = problem.spawn(rt)?;

    let (bar, began) = (Bar::new("tiers", flags.steps), Instant::now());
    rt.run_with(|step| bar.set(step))?;
    let seconds = began.elapsed().as_secs_f64();
    bar.finish();

    let summary = simulation::summarise(rt, blocks)?;
    let mut fields = serde_json::json!({
        "checksum": format!("{:016x}", summary.checksum),
        "seconds": seconds,
    });
    if flags.json {
        fields["arrays"] = serde_json::json!(summary.arrays);
    } else {
        for (name, tiers) in summary.arrays {
            let part = |(tier, bytes)| format!("{:.1} MiB in {tier}", bytes as f64 / 1048576.0);
            fields[name] = Vec::from_iter(tiers.into_iter().map(part)).join(", ").into();
        }
    }
    program::report(flags.json, fields);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    Builder::new().register(simulation::block_kind()).main(|rt| run(&flags, rt))
}
