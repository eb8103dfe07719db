//! The programs that this bench itself runs as, when the launcher starts it on every rank.

use crate::{tasks, updates};
use imbrex::{Builder, Runtime};
use imbrex_kit::program;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Rank 0 of each prints one JSON object.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Updates(updates::Job),
    Tasks(tasks::Job),
}

impl Job {
    pub(crate) fn run(self) {
        match self {
            Self::Updates(job) => job.run(),
            Self::Tasks(job) => job.run(),
        }
    }
}

/// Runs `work` on plain MPI, and prints what it gives on rank 0.
pub(crate) fn on_mpi(work: impl FnOnce(&SimpleCommunicator) -> Value) {
    let universe = mpi::initialize().unwrap_or_else(|| program::fail("MPI is already running"));
    // Unwinding would finalise MPI, and so wait for ranks that are waiting for this one.
    std::panic::set_hook(Box::new(|panic| program::fail(panic)));
    let world = universe.world();
    let result = work(&world);
    if world.rank() == 0 {
        report(result, world.size() as usize);
    }
}

/// Runs `driver` with one worker on each rank, and prints what it gives.
pub(crate) fn on_imbrex(builder: Builder, driver: impl FnOnce(&Runtime) -> imbrex::Result<Value>) {
    let outcome =
        builder.workers(1).drive(|rt| driver(rt).map(|result| report(result, rt.ranks())));
    outcome.unwrap_or_else(|error| program::fail(error));
}

fn report(mut result: Value, ranks: usize) {
    result["ranks"] = ranks.into();
    program::report(true, result);
}

/// The wrapping sum of every rank's `part`, which `MPI_SUM` does not promise.
pub(crate) fn total(world: &SimpleCommunicator, part: u64) -> u64 {
    let mut parts = vec![0_u64; world.size() as usize];
    world.all_gather_into(&part, &mut parts[..]);
    parts.into_iter().fold(0, u64::wrapping_add)
}
