//! imbrex against plain MPI. Start it with `scripts/bench-mpi`.
//!
//! The comparisons are in `rows.rs`.

mod job;
mod launch;
mod peak;
mod rows;
mod tasks;
mod updates;

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Scores};
use imbrex_kit::program;
use launch::Launcher;

/// Compares imbrex with plain MPI, and prints Markdown tables.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "bench-mpi", bin_name = "scripts/bench-mpi")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

fn main() {
    peak::wrap_if_asked();
    bench::run_if_asked(job::Job::run);
    let Flags { plan } = program::flags();
    let launcher = Launcher { plan: plan.clone(), repeats: plan.repeats(7) };
    let mut scores = Scores::default();
    plan.choose(rows::ALL).for_each(|compare| compare(&launcher, &mut scores));
    plan.heading("Against plain MPI");
    program::line(format_args!(
        "{scores}\nThere are two ranks unless a row says otherwise. Shared memory and loopback TCP \
         are real hardware; shaped TCP is an emulated link."
    ));
}
