//! The baseline for `pingpong`: one buffer bounced between two ranks by blocking MPI calls.

use std::time::Instant;

use clap::{Parser, value_parser};
use imbrex_kit::program;
use mpi::traits::*;
use serde_json::json;

/// Times a round trip between MPI ranks 0 and 1. A lone rank sends to itself.
#[derive(Parser)]
#[command(name = "pingpong_mpi")]
struct Flags {
    /// Bytes in the message, below 2 GiB
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u32).range(..=i32::MAX as i64))]
    bytes: u32,
    /// Timed round trips, after a tenth as many to warm up [default: fewer for more bytes]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() {
    let flags: Flags = program::flags();
    let rounds = flags.rounds.unwrap_or(((4 << 30) / (u64::from(flags.bytes) + 4096)).max(1));
    let universe = mpi::initialize().unwrap_or_else(|| program::fail("MPI is already running"));
    let world = universe.world();
    let (rank, ranks) = (world.rank(), world.size());
    if rank > 1 {
        return;
    }
    if ranks == 1 {
        program::note("note: one rank is sending to itself; use `mpirun -n 2` for a real link");
    }

    let peer = world.process_at_rank((rank + 1) % ranks.min(2));
    let mut ball = vec![1_u8; flags.bytes as usize];
    let mut bounce = |rounds| {
        for _ in 0..rounds {
            if ranks == 1 {
                for _leg in 0..2 {
                    mpi::point_to_point::send_receive_replace_into(&mut ball[..], &peer, &peer);
                }
            } else if rank == 0 {
                peer.send(&ball[..]);
                peer.receive_into(&mut ball[..]);
            } else {
                peer.receive_into(&mut ball[..]);
                peer.send(&ball[..]);
            }
        }
    };
    bounce(rounds.div_ceil(10));
    let start = Instant::now();
    bounce(rounds);
    let seconds = start.elapsed().as_secs_f64();

    if rank == 0 {
        let result = json!({
            "round_trip_us": seconds * 1e6 / rounds as f64,
            "bytes": flags.bytes,
            "rounds": rounds,
            "seconds": seconds,
            "ranks": ranks,
        });
        program::report(flags.json, result);
    }
}
