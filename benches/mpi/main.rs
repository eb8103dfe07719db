//! The examples against plain MPI, on two ranks. Start it with `scripts/bench-mpi`.
//!
//! The comparisons are in `rows.rs`.

mod launch;
mod peak;
mod rows;

use clap::{Parser, value_parser};
use imbrex_kit::bench::{self, Scores};
use imbrex_kit::{examples, program};
use launch::Launcher;

/// Compares the examples with plain MPI on two ranks, and prints a Markdown table.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "bench-mpi", bin_name = "scripts/bench-mpi")]
struct Flags {
    /// Run only the comparisons whose names contain this
    filter: Option<String>,
    /// One short repeat, to see that everything works
    #[arg(long, alias = "test")]
    quick: bool,
    /// How many times to run each program
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u32).range(1..))]
    repeats: u32,
    /// Print the names of the comparisons
    #[arg(long)]
    list: bool,
    /// Cargo adds this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    peak::wrap_if_asked();
    let flags: Flags = program::flags();
    let filter = flags.filter.unwrap_or_default();
    let chosen: Vec<_> = rows::ALL.iter().filter(|(name, _)| name.contains(&filter)).collect();
    if chosen.is_empty() {
        let names = Vec::from_iter(rows::ALL.iter().map(|(name, _)| *name)).join(", ");
        program::refuse(format_args!(
            "no comparison has `{filter}` in its name; there are {names}"
        ));
    }
    if flags.list {
        return chosen
            .iter()
            .for_each(|(name, _)| program::line(format_args!("{name}: benchmark")));
    }
    bench::refuse_settings();

    program::note("building the examples");
    let features = if cfg!(feature = "hwloc") { &["mpi", "hwloc"][..] } else { &["mpi"] };
    let examples = examples::build(env!("CARGO_MANIFEST_DIR"), features)
        .unwrap_or_else(|cause| program::fail(cause));
    let quick = flags.quick || !flags.bench;
    let launcher = Launcher { examples, quick, repeats: if quick { 1 } else { flags.repeats } };
    let mut scores = Scores::default();
    for (name, compare) in chosen {
        program::note(format_args!("running {name}"));
        compare(&launcher, &mut scores);
    }
    let caveat = if quick { " (quick run: the figures mean little)" } else { "" };
    program::line(format_args!("\n## Against plain MPI, on two ranks{caveat}\n\n{scores}"));
}
