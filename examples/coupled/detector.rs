//! The producing half of two programs that are built apart and coupled at launch. The other is
//! `analyser.rs`. They share no code: each declares the types of the channel for itself.

use bytemuck::{Pod, Zeroable};
use clap::Parser;
use imbrex::stream::{Plan, Size, Stage};
use imbrex::{Builder, Error, Result};
use imbrex_kit::program;
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

const START: &str = "Start it together with the analyser: mpirun -n 2 detector : -n 1 analyser";

/// Streams hits to the analyser, and holds back the weak ones once that has asked for it.
#[derive(Parser)]
#[command(name = "detector", after_help = START)]
struct Flags {
    /// How many hits to detect in each run
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(..=1 << 40))]
    hits: u64,
    /// How many runs to take. The analyser must expect as many
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=10_000))]
    runs: u32,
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

#[derive(Clone, Serialize, Deserialize)]
struct Trigger {
    least_energy: u32,
}

/// Every 1,000 consecutive hits have each energy from 0 to 999 once.
fn detect(number: u64) -> Hit {
    let cell = [number % 64, number / 64 % 64].map(|place| place as u16);
    Hit { number, cell, energy: (number * 919 % 1000) as u32 }
}

fn run(Flags { hits: count, runs, json }: Flags) -> Result<()> {
    let mut plan = Plan::new();
    let sensors = plan.group("sensors", Size::All);
    // A small capacity keeps few hits on their way, so that steering soon has its effect.
    let hits =
        plan.channel::<Hit>("hits").capacity(64 << 10).steered_by::<Trigger>().export(sensors);
    let held_back = plan.stage(sensors, async move |stage: Stage| {
        let (out, mut least_energy, mut held_back) = (stage.producer(hits)?, 0, 0u64);
        for hit in (stage.member() as u64..count).step_by(stage.members()).map(detect) {
            if hit.energy < least_energy {
                held_back += 1;
                continue;
            }
            out.send(hit).await?;
            least_energy = out.steering()?.map_or(least_energy, |trigger| trigger.least_energy);
        }
        out.close().await?;
        Ok(held_back)
    });
    let streams = plan.build()?;
    streams.register(Builder::new()).drive(|rt| {
        let (mut sent, mut held) = (0, 0);
        for _ in 0..runs {
            let results = streams.run(rt)?;
            sent += results.totals(hits).sent;
            held += results.of(held_back)?.iter().sum::<u64>();
        }
        let fields = serde_json::json!({
            "program": "detector", "ranks": rt.ranks(), "sent": sent, "held_back": held,
        });
        program::report(json, fields);
        Ok(())
    })?;
    Ok(())
}

fn main() -> ExitCode {
    // Every rank speaks, since the launcher's rank 0 may belong to the other program.
    let flags = Flags::parse();
    let explain = |error: Error| {
        let status = error.report();
        program::note(START);
        status
    };
    run(flags).map_or_else(explain, |()| ExitCode::SUCCESS)
}
