//! Conjugate gradients, with three ways to exchange halos. Start reading at `solver.rs`.

mod exchange;
mod rows;
mod solver;
mod system;

use clap::{Parser, value_parser};
use exchange::Exchange;
use imbrex::{Builder, Error, Result, Runtime, Shape, kind};
use imbrex_kit::program;
use rows::Cut;
use solver::{Block, Ending, Limits, Mode, Neighbours, Summarise, Summary};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use system::System;

/// Solves Ax = 1 from x = 0 by conjugate gradients, without a preconditioner.
///
/// The result has the same bits in every mode, and on any number of ranks and workers.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// A is the 7-point Laplacian on an N×N×N grid: 6 on the diagonal, -1 for each neighbour, and
    /// zero beyond the boundary. N is at most 1625
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=1625))]
    poisson: u32,
    /// A is in this Matrix Market coordinate file. It must be real, symmetric and positive
    /// definite, and fit in the memory of rank 0. Repeated entries are added
    #[arg(long, value_name = "F.mtx", conflicts_with = "poisson")]
    matrix: Option<PathBuf>,
    /// Stop once the relative residual, |1 - Ax| / |1|, is at most this
    #[arg(long, default_value = "1e-8", value_parser = positive)]
    tolerance: f64,
    /// Fail if the tolerance is not met after this many iterations
    #[arg(long, default_value_t = 100_000)]
    max_iterations: u64,
    /// How blocks get the values at their neighbours' boundaries
    #[arg(long, value_enum, default_value_t = Mode::Overlapped)]
    mode: Mode,
    /// Actors to divide the rows among, at most 65536; aim for four or more per core. It changes
    /// the rounding [default: 16, with more for over 2 million rows and fewer for under 4096]
    #[arg(long, value_parser = value_parser!(u32).range(1..=65_536))]
    blocks: Option<u32>,
    /// With --mode decoupled, the fraction of the workers that only exchange [default: one worker
    /// in 16 exchanges, and has blocks too]
    #[arg(long, value_parser = imbrex_kit::flags::share)]
    share: Option<f64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0).ok_or("give a number above 0")
}

fn run(flags: &Flags, exchange: &Exchange, rt: &Runtime) -> Result<()> {
    let system = match &flags.matrix {
        Some(path) => System::read(path).map_err(Error::usage)?,
        None => System::poisson(flags.poisson, rt.ranks())?,
    };
    let cut = Cut::new(system.rows(), flags.blocks);
    let Flags { mode, tolerance, max_iterations, .. } = *flags;
    let limits = Limits { tolerance, max_iterations };
    let shape = exchange.place(rt, Shape::line(cut.blocks as usize))?;
    let blocks = rt.spawn_with::<Block>("blocks", shape, |block| {
        (system.part(cut.rows_of(block.key())), cut, limits, mode, exchange.boundaries)
    })?;
    drop(system);
    if mode == Mode::Decoupled {
        exchange.start(rt, blocks)?;
    }

    let began = Instant::now();
    rt.run()?;
    let seconds = began.elapsed().as_secs_f64();
    if mode == Mode::Decoupled {
        exchange.streams.finish(rt)?;
    }

    let summaries = rt.gather(blocks, Summarise)?;
    let solution_sum: f64 = summaries.iter().map(|summary| summary.solution_sum).sum();
    judge(&summaries[0], solution_sum)?;
    let result = serde_json::json!({
        "iterations": summaries[0].iterations,
        "residual": summaries[0].residual,
        "solution_sum": solution_sum,
        "seconds": seconds,
        "blocks": cut.blocks,
        "ranks": rt.ranks(),
        "workers": rt.workers_per_rank(),
    });
    program::report(flags.json, result);
    Ok(())
}

/// Explains any ending but a solution. Every block reaches the same one.
fn judge(summary: &Summary, solution_sum: f64) -> Result<()> {
    let Summary { iterations, residual, .. } = *summary;
    match summary.ending {
        Some(Ending::Solved) if solution_sum.is_finite() => Ok(()),
        Some(Ending::Solved | Ending::Overflow) => Err(Error::usage(format!(
            "the numbers overflow after {iterations} iterations; the matrix is singular, or its \
             entries need scaling nearer to 1"
        ))),
        Some(Ending::Indefinite) => Err(Error::usage(format!(
            "the matrix is not positive definite, so conjugate gradients break down after \
             {iterations} iterations; solve it by another method, such as MINRES"
        ))),
        Some(Ending::Stalled) => Err(Error::new(format!(
            "rounding keeps the residual at {residual:.1e} after {iterations} iterations; raise \
             --tolerance"
        ))),
        Some(Ending::OutOfIterations) | None => Err(Error::new(format!(
            "no convergence: the residual is {residual:.1e} after {iterations} iterations; raise \
             --max-iterations or --tolerance"
        ))),
    }
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    if flags.share.is_some() && flags.mode != Mode::Decoupled {
        program::refuse("--share needs --mode decoupled");
    }
    let exchange = Exchange::plan(flags.share).unwrap_or_else(|cause| program::refuse(cause));
    let block = kind::<Block>("block", 1).steps().handles::<Summarise>().handles::<Neighbours>();
    let builder = Builder::new().register(block);
    exchange.streams.register(builder).main(|rt| run(&flags, &exchange, rt))
}
