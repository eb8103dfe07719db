//! How good the planners' plans are, and what they gain on a simulated torus.

mod cases;
mod patterns;
mod planners;
mod simulated;
mod sweeps;

use clap::Parser;
use imbrex::route::Planner;
use imbrex_kit::bench::{Plan, Table};
use imbrex_kit::program;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Comparison = fn(&Plan) -> Result<()>;

const ALL: &[(&str, Comparison)] = &[
    ("planners-thesis", planners::on_the_thesis_case),
    ("planners-random", planners::on_random_demands),
    ("patterns", patterns::compare),
    ("sweep-message-size", sweeps::message_size),
    ("sweep-chunk-size", sweeps::chunk_size),
    ("sweep-paths", sweeps::paths),
    ("sweep-relays", sweeps::relays),
];

const MULTIPATH: [Planner; 4] = [Planner::H1, Planner::H2, Planner::Lp, Planner::Auto];

/// Sets the planners against those of Bui's thesis, and simulates transfers on its torus.
///
/// Every throughput is in the simulator's virtual time, so nothing is repeated. A missed target is
/// shown in the table. The exit status is 1 only if a run fails, or if a byte arrives wrong.
#[derive(Parser)]
#[command(name = "route", bin_name = "cargo bench --bench route --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

fn show(plan: &Plan, title: &str, table: &Table, note: &str) {
    plan.heading(title);
    program::line(format_args!("{table}\n{note}"));
}

fn main() {
    let Flags { plan } = program::flags();
    for comparison in plan.choose(ALL) {
        comparison(&plan).unwrap_or_else(|cause| program::fail(cause));
    }
}
