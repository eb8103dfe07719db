//! Molecular dynamics, shared between the cores and a GPU. Start reading at `simulation.rs`.

mod simulation;

use clap::{Parser, value_parser};
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use simulation::Problem;
use std::process::ExitCode;
use std::time::Instant;

/// Moves charged particles under the forces between all pairs, on the cores and on a GPU if there
/// is one.
///
/// IMBREX_OFFLOAD says where: host, device, a device share such as 30%, greedy, or auto. The
/// result has the same bits under each.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// Cells along each side of the cube, at most 32; each is an actor
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=32))]
    cells: u32,
    /// Particles in each cell; a step's time grows with the square of the total
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    particles: u32,
    /// Steps to take
    #[arg(long, default_value_t = 10)]
    steps: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// About how much memory a run takes: the cells, their fields, and each worker's copies of all
/// the charges.
fn bytes(problem: Problem, workers: usize) -> f64 {
    let side = problem.side as f64;
    side.powi(3) * (problem.particles as f64 + 8.0) * (40.0 + 24.0 * side + 48.0 * workers as f64)
}

fn run(flags: &Flags, rt: &Runtime) -> Result<()> {
    let (side, particles) = (flags.cells as usize, flags.particles as usize);
    let problem = Problem { side, particles, steps: flags.steps };
    memory::check(bytes(problem, rt.workers()), rt.ranks(), "lower --cells or --particles")
        .map_err(Error::usage)?;
    let cells = problem.spawn(rt)?;

    let (bar, began) = (Bar::new("md", flags.steps), Instant::now());
    if flags.steps > 0 {
        rt.run_with(|step| bar.set(step))?;
    }
    let seconds = began.elapsed().as_secs_f64();
    bar.finish();

    let (result, device_share) = problem.summarise(rt, cells)?;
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
    Builder::new().register(simulation::cell_kind()).main(|rt| run(&flags, rt))
}
