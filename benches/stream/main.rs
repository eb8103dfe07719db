//! The parallel STREAM bench: `cargo bench --features mpi --bench stream`.
//!
//! It follows sections 3.6 and 4.4 of Ivy Bo Peng's thesis. Producers stream an array over and
//! over, on MPI ranks of one worker each, and consumers apply a STREAM kernel to what arrives.

mod bandwidth;
mod job;
mod kernel;
mod loss;
mod meter;
mod pipeline;
mod plain_mpi;

use clap::{Parser, value_parser};
use imbrex_kit::bench::{self, Plan, Scores};
use imbrex_kit::program;
use kernel::Kernel;
use pipeline::Tuning;
use std::time::Duration;

/// Compares streams with plain MPI, and prints Markdown tables.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if a
/// consumer's results are wrong.
#[derive(Parser)]
#[command(name = "stream", bin_name = "cargo bench --features mpi --bench stream --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// Producers in the bandwidth comparisons, each with a consumer of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pairs: u16,
    /// Run only this kernel in the bandwidth comparisons
    #[arg(long)]
    kernel: Option<Kernel>,
    /// Run whole chains and trees even if ranks must share cores
    #[arg(long)]
    oversubscribe: bool,
    #[command(flatten)]
    tuning: Tuning,
}

impl Flags {
    fn repeats(&self) -> u32 {
        self.plan.repeats(5)
    }

    /// How long the producers send in each case.
    fn length(&self) -> Duration {
        Duration::from_millis(self.plan.sized(100, 20))
    }
}

type Comparison = fn(&Flags, &mut Scores);

const COMPARISONS: &[(&str, Comparison)] = &[
    ("bandwidth-small", bandwidth::small),
    ("bandwidth-large", bandwidth::large),
    ("loss-chain-32", loss::small_chain),
    ("loss-chain-256k", loss::large_chain),
    ("loss-tree", loss::tree),
];

fn main() {
    bench::run_if_asked(job::Job::run);
    let flags: Flags = program::flags();
    let mut scores = Scores::default();
    flags.plan.choose(COMPARISONS).for_each(|compare| compare(&flags, &mut scores));
    if !scores.is_empty() {
        flags.plan.heading("Streams against their targets");
        program::line(scores);
    }
}
