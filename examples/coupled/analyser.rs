//! The consuming half of two programs that are built apart and coupled at launch. The other is
//! `detector.rs`. They share no code: each declares the types of the channel for itself.

use bytemuck::{Pod, Zeroable};
use clap::Parser;
use imbrex::stream::{Plan, Size, Stage};
use imbrex::{Builder, Error, Result};
use imbrex_kit::program;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

const START: &str = "Start it together with the detector: mpirun -n 2 detector : -n 1 analyser";

/// Adds up the strong hits that the detector streams to it, and asks it to hold back the others.
#[derive(Parser)]
#[command(name = "analyser", after_help = START)]
struct Flags {
    /// The least energy of a strong hit. Energies go from 0 to 999
    #[arg(long, default_value_t = 900)]
    threshold: u32,
    /// How many runs the detector takes
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=10_000))]
    runs: u32,
    /// The channel to read
    #[arg(long, default_value = "hits")]
    channel: String,
    /// Declare hits with the energy as a float, to see that the programs are refused
    #[arg(long)]
    outdated: bool,
    /// Have a member stop reading after this many hits, to see that the detector is told
    #[arg(long, value_name = "HITS")]
    leave_after: Option<u64>,
    /// Have a member fail after this many hits, to see that both programs end
    #[arg(long, value_name = "HITS")]
    fail_after: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// It travels as plain data. `Deserialize` only lets the programs compare their declarations.
#[derive(Clone, Copy, Pod, Zeroable, Deserialize)]
#[repr(C)]
struct Hit {
    number: u64,
    cell: [u16; 2],
    energy: u32,
}

/// It has the size of a `Hit`, so nothing but the check would stop it from being misread.
#[derive(Clone, Copy, Pod, Zeroable, Deserialize)]
#[serde(rename = "Hit")]
#[repr(C)]
struct OutdatedHit {
    number: u64,
    cell: [u16; 2],
    energy: f32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Trigger {
    least_energy: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    received: u64,
    strong: u64,
    energy: u64,
}

fn run<H: Pod + Send + DeserializeOwned>(flags: &Flags, energy_of: fn(H) -> u32) -> Result<()> {
    let Flags { threshold, leave_after, fail_after, .. } = *flags;
    let mut plan = Plan::new();
    let analysis = plan.group("analysis", Size::All);
    let hits = plan.channel::<H>(&flags.channel).steered_by::<Trigger>().import(analysis);
    let tallies = plan.stage(analysis, async move |stage: Stage| {
        let (mut input, mut tally) = (stage.consumer(hits)?, Tally::default());
        input.steer(&Trigger { least_energy: threshold })?;
        while leave_after != Some(tally.received)
            && let Some(energy) = input.recv().await?.map(energy_of)
        {
            if fail_after == Some(tally.received) {
                return Err(Error::new("this is the failure that --fail-after asks for"));
            }
            tally.received += 1;
            // Weak hits come until the trigger has reached the detector.
            if energy >= threshold {
                tally.strong += 1;
                tally.energy += u64::from(energy);
            }
        }
        Ok(tally)
    });
    let streams = plan.build()?;
    streams.register(Builder::new()).drive(|rt| {
        let mut all = Vec::new();
        for _ in 0..flags.runs {
            all.extend(streams.run(rt)?.of(tallies)?);
        }
        let sum = |part: fn(&Tally) -> u64| all.iter().map(part).sum::<u64>();
        let fields = serde_json::json!({
            "program": "analyser",
            "ranks": rt.ranks(),
            "received": sum(|tally| tally.received),
            "strong": sum(|tally| tally.strong),
            "energy": sum(|tally| tally.energy),
        });
        program::report(flags.json, fields);
        Ok(())
    })?;
    Ok(())
}

fn main() -> ExitCode {
    // Every rank speaks, since the launcher's rank 0 may belong to the other program.
    let flags = Flags::parse();
    let outcome = match flags.outdated {
        false => run(&flags, |hit: Hit| hit.energy),
        true => run(&flags, |hit: OutdatedHit| hit.energy as u32),
    };
    let explain = |error: Error| {
        let status = error.report();
        program::note(START);
        status
    };
    outcome.map_or_else(explain, |()| ExitCode::SUCCESS)
}
