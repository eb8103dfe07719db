//! Actors that move, come and go, and outlive their job.
//!
//! The cases here run with one driver on half of their layouts, and under `spmd` on the others.

mod balancing;
pub(crate) mod checkpoints;
pub(crate) mod faults;
mod fixture;
pub(crate) mod meshes;
pub(crate) mod migration;
mod mistakes;
mod nomad;
pub(crate) mod tiers;

use crate::harness::assert_says;
use crate::harness::{Host, Setup};
use imbrex::{Builder, Result, Runtime};
use std::ops::Deref;

/// A runtime that knows whether the other ranks have drivers too.
struct Driver<'a> {
    rt: Runtime<'a>,
    drivers: usize,
}

impl<'a> Deref for Driver<'a> {
    type Target = Runtime<'a>;

    fn deref(&self) -> &Runtime<'a> {
        &self.rt
    }
}

impl Driver<'_> {
    /// This driver's share of the items of a collective call.
    fn own<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.drivers - 1 - self.rank()).step_by(self.drivers)
    }

    /// For what is not collective, and must be done by one driver only.
    fn once(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.rank() == 0 { work() } else { Ok(()) }
    }
}

fn drive(
    job: &Setup,
    builder: Builder,
    driver: impl Fn(&Driver) -> Result<()> + Sync,
) -> Result<()> {
    // One copy of the runtime's generic entry points serves all tests, which compiles faster.
    drive_any(job, builder, &driver)
}

fn drive_any(
    job: &Setup,
    builder: Builder,
    driver: &(dyn Fn(&Driver) -> Result<()> + Sync),
) -> Result<()> {
    match (job.ranks + job.workers).is_multiple_of(2) {
        true => builder.spmd(|&rt| driver(&Driver { rt, drivers: rt.ranks() })).map(drop),
        false => builder.drive(|&rt| driver(&Driver { rt, drivers: 1 })).map(drop),
    }
}

/// The same host with other workers, and with `ranks` unless a launcher has fixed those.
fn resized(job: &Setup, ranks: usize) -> Setup {
    let ranks = if job.host == Host::Mpi { job.ranks } else { ranks };
    Setup { ranks, workers: 3 - job.workers, ..job.clone() }
}
