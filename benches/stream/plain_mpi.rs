//! The baselines: what blocking MPI calls carry between pairs of ranks, touching no data.

use crate::job;
use imbrex_kit::program;
use mpi::collective::SystemOperation;
use mpi::traits::*;
use serde::{Deserialize, Serialize};
use std::time::Instant;

#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(crate) pairs: usize,
    pub(crate) sizes: Vec<usize>,
    /// The bytes to send at a large size. Small sizes send fewer, to take about as long.
    pub(crate) volume: usize,
}

/// Bytes per second at one message size, summed over the pairs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bandwidth {
    /// The size over half a round trip.
    pub(crate) ping_pong: f64,
    /// The same buffer sent again and again, with no reply until the last.
    pub(crate) one_way: f64,
}

impl Baseline {
    pub(crate) fn run(&self) {
        let universe = mpi::initialize().unwrap_or_else(|| program::fail("MPI is already running"));
        let world = universe.world();
        job::check_ranks(world.size() as usize, 2 * self.pairs);
        let peer = world.process_at_rank((world.rank() + self.pairs as i32) % world.size());
        let serves = world.rank() < peer.rank();

        let rate = |size: usize, bounces: bool| {
            let mut ball = vec![1_u8; size];
            let mut play = |rounds: usize| {
                for _ in 0..rounds {
                    if serves {
                        peer.send(&ball[..]);
                    }
                    if bounces || !serves {
                        peer.receive_into(&mut ball[..]);
                    }
                    if bounces && !serves {
                        peer.send(&ball[..]);
                    }
                }
                world.barrier();
            };
            let legs = if bounces { 2 } else { 1 };
            let rounds = (self.volume / (size + 4096)).div_ceil(legs).max(1);
            play(rounds.div_ceil(5));
            let start = Instant::now();
            play(rounds);
            let rate = (size * legs * rounds) as f64 / start.elapsed().as_secs_f64();
            let (share, mut sum) = (if serves { rate } else { 0.0 }, 0.0);
            world.all_reduce_into(&share, &mut sum, SystemOperation::sum());
            sum
        };
        let both = |&size| Bandwidth { ping_pong: rate(size, true), one_way: rate(size, false) };
        let bandwidths = Vec::from_iter(self.sizes.iter().map(both));
        if world.rank() == 0 {
            job::report(&bandwidths);
        }
    }
}
