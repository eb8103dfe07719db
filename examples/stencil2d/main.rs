//! A five-point stencil, shared between the cores and a GPU. Start reading at `simulation.rs`.

mod simulation;

use clap::{Parser, value_parser};
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use simulation::Problem;
use std::process::ExitCode;
use std::time::Instant;

/// Applies a weighted five-point stencil to a grid of f32, on the cores and on a GPU if there is
/// one.
///
/// IMBREX_OFFLOAD says where: host, device, a device share such as 30%, greedy, or auto. The
/// result has the same bits under each.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// Rows inside the fixed ring
    #[arg(long, default_value_t = 6144, value_parser = value_parser!(u32).range(1..))]
    rows: u32,
    /// Columns inside the fixed ring
    #[arg(long, default_value_t = 6096, value_parser = value_parser!(u32).range(1..))]
    cols: u32,
    /// Cells along a side of each actor's tile; it need not divide the grid
    #[arg(long, default_value_t = 254, value_parser = value_parser!(u32).range(1..))]
    tile: u32,
    /// Steps to take
    #[arg(long, default_value_t = 100)]
    steps: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// About how much memory the tiles take: two copies of each with its ring, and the actor.
fn bytes(problem: Problem) -> f64 {
    let tiles = problem.tiles().map(|count| count as f64);
    let side = |axis: usize| problem.size[axis] as f64 + 2.0 * tiles[axis];
    8.0 * side(0) * side(1) + 4000.0 * tiles[0] * tiles[1]
}

fn run(flags: &Flags, rt: &Runtime) -> Result<()> {
    let size = [flags.rows as usize, flags.cols as usize];
    let problem = Problem { size, tile: flags.tile as usize, steps: flags.steps };
    memory::check(bytes(problem), rt.ranks(), "lower --rows or --cols, or raise --tile")
        .map_err(Error::usage)?;
    let tiles = problem.spawn(rt)?;

    let (bar, began) = (Bar::new("stencil2d", flags.steps), Instant::now());
    if flags.steps > 0 {
        rt.run_with(|step| bar.set(step))?;
    }
    let seconds = began.elapsed().as_secs_f64();
    bar.finish();

    let (result, device_share) = problem.summarise(rt, tiles)?;
    let fields = serde_json::json!({
        "result": result,
        "device_share": device_share,
        "seconds": seconds,
    });
    program::report(flags.json, fields);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    Builder::new().register(simulation::tile_kind()).main(|rt| run(&flags, rt))
}
