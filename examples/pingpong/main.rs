//! Measures the round trip between two actors. They are in `players.rs`.

mod players;

use clap::{Parser, value_parser};
use imbrex::{Builder, Error};
use imbrex_kit::{memory, program};
use std::process::ExitCode;

/// Bounces a buffer between two actors, on two ranks if there are two.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// The size of the buffer
    #[arg(long, default_value_t = 8)]
    bytes: usize,
    /// Round trips to time, after a tenth as many to warm up
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1..))]
    rounds: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let Flags { bytes, rounds, json } = program::flags();
    Builder::new().register(players::player_kind()).main(|rt| {
        memory::check(bytes as f64, 1, "lower --bytes").map_err(Error::usage)?;
        let players = players::spawn(rt)?;
        players::play(rt, players, bytes, rounds.div_ceil(10))?;
        let seconds = players::play(rt, players, bytes, rounds)?.as_secs_f64();
        let result = serde_json::json!({
            "round_trip_us": seconds * 1e6 / rounds as f64,
            "bytes": bytes,
            "rounds": rounds,
            "seconds": seconds,
            "ranks": rt.ranks(),
        });
        program::report(json, result);
        Ok(())
    })
}
