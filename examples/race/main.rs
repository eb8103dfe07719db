//! A program with a race, which `docs/debugging.md` finds and mends. It is in `cells.rs`.

mod cells;

use cells::{PARTICLES, drift_and_count};
use clap::Parser;
use imbrex::{Builder, Error, Result};
use imbrex_kit::program;
use std::process::ExitCode;

/// Moves particles between actors and counts them. It has a race that real runs seldom show: try
/// it with IMBREX_SIM_SEED.
#[derive(Parser)]
struct Flags {
    /// Wait for the particles to arrive, which mends the race
    #[arg(long)]
    fixed: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn check(builder: Builder, fixed: bool) -> Result<Option<u64>> {
    match drift_and_count(builder, fixed)? {
        Some(count) if count != PARTICLES => {
            Err(Error::new(format!("counted {count} particles of {PARTICLES}")))
        }
        count => Ok(count),
    }
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    match check(Builder::new(), flags.fixed) {
        Ok(Some(count)) => program::report(flags.json, serde_json::json!({ "count": count })),
        Ok(None) => {}
        Err(error) => return error.report(),
    }
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;
    use imbrex::Seeds;

    #[test]
    #[ignore = "it fails, to show how"]
    fn no_particle_is_lost() -> Result<()> {
        Seeds::new(0..200).check(|builder| check(builder, false))
    }

    #[test]
    fn the_simulator_finds_the_race() {
        let failure = no_particle_is_lost().unwrap_err().to_string();
        assert!(failure.contains("particles of 800") && failure.contains("IMBREX_SIM_SEED="));
    }

    #[test]
    fn the_fix_holds() -> Result<()> {
        Seeds::new(0..200).check(|builder| check(builder, true))
    }
}
