//! The baselines, on plain MPI. A rank's updates to its own part need no message.

use super::post::Post;
use super::stream::{self, Part, Update};
use crate::job;
use imbrex_kit::bench::Rounds;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Instant;
use std::{fmt, mem};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Plain {
    OneEach { window: usize },
    Batched { batch: usize },
}

impl Plain {
    pub(super) fn windows() -> Vec<Self> {
        [16, 64, 256, 1024].map(|window| Self::OneEach { window }).into()
    }

    /// Two lie just under Open MPI's eager limits: 4 KiB in shared memory, and 64 KiB over TCP.
    pub(super) fn batches() -> Vec<Self> {
        [60, 250, 1000, 2000, 4000, 16_000].map(|batch| Self::Batched { batch }).into()
    }

    /// The seconds in which every rank makes `count` updates, and the table's checksum.
    fn time(self, world: &SimpleCommunicator, count: u64) -> (f64, u64) {
        let (me, ranks) = (world.rank() as usize, world.size() as usize);
        let (mut part, updates) = (Part::new(me), stream::updates(me, ranks, 0..count));
        let mut post = match self {
            Self::OneEach { window } => Post::new(world, &mut part, window, 1),
            Self::Batched { batch } => Post::new(world, &mut part, 8.max(2 * ranks), batch),
        };
        world.barrier();
        let began = Instant::now();
        match self {
            Self::OneEach { .. } => one_each(&mut post, me, updates),
            Self::Batched { batch } => batched(&mut post, me, ranks, batch, updates),
        }
        post.finish();
        world.barrier();
        (began.elapsed().as_secs_f64(), job::total(world, part.take_checksum()))
    }

    pub(super) fn run(self, world: &SimpleCommunicator, count: u64) -> Value {
        self.time(world, count / 10);
        let (seconds, checksum) = self.time(world, count);
        json!({ "seconds": seconds, "checksum": checksum })
    }
}

impl fmt::Display for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneEach { window } => write!(f, "a message each, window {window}"),
            Self::Batched { batch } => write!(f, "by hand, batches of {batch}"),
        }
    }
}

fn one_each(post: &mut Post, me: usize, updates: impl Iterator<Item = (usize, Update)>) {
    for (to, update) in updates {
        if to == me {
            post.part.apply(update);
        } else {
            post.send(to, |message| message.push(update));
        }
    }
}

/// The rank has a bucket for itself too, which spares a branch that cannot be predicted.
fn batched(
    post: &mut Post,
    me: usize,
    ranks: usize,
    batch: usize,
    updates: impl Iterator<Item = (usize, Update)>,
) {
    #[inline(never)]
    fn empty(post: &mut Post, me: usize, to: usize, bucket: &mut Vec<Update>) {
        if to == me {
            bucket.drain(..).for_each(|update| post.part.apply(update));
        } else if !bucket.is_empty() {
            post.send(to, |message| mem::swap(message, bucket));
        }
    }
    let mut buckets = Vec::from_iter((0..ranks).map(|_| Vec::with_capacity(batch)));
    for (to, update) in updates {
        let bucket = &mut buckets[to];
        bucket.push(update);
        if bucket.len() == batch {
            empty(post, me, to, bucket);
        }
    }
    buckets.iter_mut().enumerate().for_each(|(to, bucket)| empty(post, me, to, bucket));
}

/// Has `candidates` take turns, and reports the one with the least median time.
pub(super) fn tune(
    world: &SimpleCommunicator,
    candidates: &[Plain],
    count: u64,
    repeats: u32,
) -> Value {
    let mut rounds = Rounds::new(candidates.len());
    (0..repeats).for_each(|_| rounds.play(|candidate| candidates[candidate].time(world, count).0));
    let median = |candidate| rounds.samples(candidate, |&seconds| seconds).median();
    let best = (0..candidates.len()).min_by(|&a, &b| median(a).total_cmp(&median(b)));
    json!({ "best": best.map(|best| candidates[best]) })
}
