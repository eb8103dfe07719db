//! The baseline for `jacobi`: the same kernel and result, on MPI and rayon alone.

mod cores;
mod slab;

use std::time::Instant;

use clap::{Parser, ValueEnum, value_parser};
use imbrex_kit::{program, progress::Bar};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::traits::*;
use serde_json::json;

use slab::Slab;

/// Relaxes a grid with a fixed outer ring, a slab of rows on each MPI rank.
#[derive(Parser)]
#[command(name = "jacobi_mpi")]
struct Flags {
    /// Inner cells along each side, up to a million; the grid takes 16 bytes a cell
    #[arg(long, default_value_t = 2048, value_parser = value_parser!(u32).range(1..=1_000_000))]
    size: u32,
    /// Steps to take
    #[arg(long, default_value_t = 500)]
    steps: u64,
    /// How neighbours trade their edge rows
    #[arg(long, value_enum, default_value_t = Exchange::Nonblocking, ignore_case = true)]
    exchange: Exchange,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Exchange {
    /// Compute, then trade
    Blocking,
    /// Compute the edges, and trade them while computing the rest
    Nonblocking,
}

fn main() {
    let flags: Flags = program::flags();
    let (universe, granted) = mpi::initialize_with_threading(Threading::Funneled)
        .unwrap_or_else(|| program::fail("MPI is already running"));
    // Unwinding would finalise MPI, and so wait for ranks that are waiting for this one.
    std::panic::set_hook(Box::new(|panic| program::fail(panic)));
    let world = universe.world();
    let root = world.rank() == 0;

    let cores = cores::own(&world);
    let threads = if granted >= Threading::Funneled { cores } else { 1 };
    if threads > 1 {
        // The main thread joins the pool, so it both computes and makes every MPI call.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread();
        pool.build_global().unwrap_or_else(|error| program::fail(error));
    }

    let slab = Slab::new(&world, flags.size as usize, threads);
    let mut failures = 0;
    world.all_reduce_into(&i32::from(slab.is_err()), &mut failures, SystemOperation::sum());
    let (0, Ok(mut slab)) = (failures, slab) else {
        program::refuse(format_args!(
            "a grid of size {} does not fit in memory; lower --size or use more nodes",
            flags.size
        ));
    };

    let bar = root.then(|| Bar::new("steps", flags.steps));
    slab.connect();
    world.barrier();
    let start = Instant::now();
    for step in 0..flags.steps {
        match flags.exchange {
            Exchange::Blocking => slab.step_blocking(),
            Exchange::Nonblocking => slab.step_overlapped(),
        }
        if let Some(bar) = &bar {
            bar.set(step + 1);
        }
    }
    world.barrier();
    let seconds = start.elapsed().as_secs_f64();
    drop(bar);

    // Gathered, since MPI does not promise that a sum wraps.
    let mut parts = vec![0_u64; world.size() as usize];
    world.all_gather_into(&slab.checksum(), &mut parts[..]);
    if root {
        let result = json!({
            "checksum": format!("{:016x}", parts.into_iter().fold(0, u64::wrapping_add)),
            "steps": flags.steps,
            "seconds": seconds,
            "ranks": world.size(),
            "workers": threads,
        });
        program::report(flags.json, result);
    }
}
