//! Joining the ranks of an MPI job, and checking that they can work together.

use super::hub::Hub;
use super::job::Job;
use super::launch::{Drivers, Program, mailboxes, run};
use crate::roster::Roster;
use crate::{Error, Result, Runtime};
use imbrex_net::mpi::{World, abort};
use imbrex_team::Machine;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::time::Instant;

/// Runs this process's rank of `communicator`, or of the world.
pub(crate) fn launch_on<T>(
    communicator: Option<i32>,
    program: Result<Program>,
    spmd: bool,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    let world = World::join(communicator, communicator.is_some()).map_err(Error::usage)?;
    let (rank, ranks) = (world.rank(), world.ranks());
    if communicator.is_none() && ranks == 1 {
        check_launcher()?;
    }
    let program = agree(&world, program)?;
    let (lowest, highest) =
        world.min_max(FxBuildHasher.hash_one((build(), program.registry.fingerprint(), spmd)));
    let different = "the ranks were built from different code, or register different kinds of actor; \
                     build once, and start that binary on every node";
    agree(&world, if lowest == highest { Ok(()) } else { Err(Error::usage(different)) })?;

    let machine = Machine::detect();
    let mask: Vec<u8> =
        machine.allowed().iter().flat_map(|&cpu| (cpu as u32).to_le_bytes()).collect();
    let (me, masks) = world.gather_node(&mask);
    let cpus = |mask: &Vec<u8>| {
        mask.as_chunks().0.iter().map(|&cpu| u32::from_le_bytes(cpu) as usize).collect()
    };
    let layout =
        agree(&world, program.plan(&machine, &masks.iter().map(cpus).collect::<Vec<_>>(), me))?;
    let workers = layout.workers() as u32;
    let roster = match world.min_max(workers.into()) {
        (fewest, most) if fewest == most => Roster::new((0..ranks).map(|_| workers)),
        _ => Roster::new(world.gather_all(workers)),
    };

    let mailboxes = mailboxes(&layout);
    let job = Job::new(Instant::now(), (ranks > 1).then_some(abort), mailboxes.clone());
    let any_thread = world.any_thread();
    let link = (ranks > 1).then(|| {
        world.into_endpoint(
            program.settings.link.as_ref(),
            job.origin,
            program.settings.shared_memory,
        )
    });
    let charter = program.charter(roster, spmd, &layout);
    run(&[Hub::new(rank, job, layout, mailboxes, link, any_thread)], &charter, Drivers::One, driver)
}

/// If any rank has an error, the lowest of them prints it and ends the job.
fn agree<T>(world: &World, outcome: Result<T>) -> Result<T> {
    if world.ranks() == 1 {
        return outcome;
    }
    let (failed, _) = world.min_max(if outcome.is_ok() { u64::MAX } else { world.rank().into() });
    match outcome {
        Ok(value) if failed == u64::MAX => Ok(value),
        Err(error) if failed == u64::from(world.rank()) => {
            let error =
                if failed == 0 { error } else { error.within(format_args!("rank {failed}")) };
            error.report();
            abort(error.status().into())
        }
        _ => {
            std::thread::sleep(std::time::Duration::from_secs(5));
            abort(2)
        }
    }
}

/// A process that MPI finds alone, though its launcher started several, has the wrong launcher.
fn check_launcher() -> Result<()> {
    super::launch::refuse_copies(
        "MPI sees only one; use the launcher of the MPI that it was built with, or give `srun` \
         the right `--mpi=` option",
    )
}

/// Differs between executables: the linker's build id, or else the whole file.
fn build() -> u64 {
    match buildid::build_id() {
        Some(id) => FxBuildHasher.hash_one(id),
        None => FxBuildHasher.hash_one(std::env::current_exe().and_then(std::fs::read).ok()),
    }
}
