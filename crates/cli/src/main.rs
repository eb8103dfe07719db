//! The `imbrex` command.

mod analysis;
mod console;
mod doctor;
mod memory;
mod page;
mod place;
mod predict;
mod read;
mod reduce;
mod report;
mod route;
#[cfg(test)]
#[path = "../tests/common/mod.rs"]
mod sample;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Tools for programs that run on imbrex.
#[derive(Parser)]
#[command(name = "imbrex", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Shows the cores, memory tiers, MPI and GPUs, a run's layout, and what is wrong with it
    Doctor(doctor::Flags),
    /// Advises a memory tier for each array of a profiled run, and writes a plan for the next
    Place(place::Flags),
    /// Predicts a traced run's time under another link, policy or topology
    Predict(predict::Flags),
    /// Measures each codec on your data, and says which would shorten its output
    Reduce(reduce::Flags),
    /// Explains where a traced run's time went, and what to change
    Report(report::Flags),
    /// Plans paths that spread bulk data over a network's links, and bounds the best possible
    Route(route::Flags),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        None => console::print(&Cli::command().render_help().to_string()),
        Some(Command::Doctor(flags)) => doctor::run(&flags),
        Some(Command::Place(flags)) => place::run(&flags),
        Some(Command::Predict(flags)) => predict::run(&flags),
        Some(Command::Reduce(flags)) => reduce::run(&flags),
        Some(Command::Report(flags)) => report::run(&flags),
        Some(Command::Route(flags)) => route::run(&flags),
    };
    outcome.map_or_else(console::Failure::exit, |()| ExitCode::SUCCESS)
}
