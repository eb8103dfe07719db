//! Joining the ranks of an MPI job, and checking that they can work together.

use super::clocks::{Reading, align};
use super::coupling::{Coupling, linger};
use super::hub::Poller;
use super::job::Job;
use super::program::{Premises, Program};
use super::threads::{Drivers, run};
use super::trace_file::TraceFile;
use crate::memory::Memory;
use crate::network::{NODE_MAP, TOPOLOGY};
use crate::roster::Roster;
use crate::settings::{MEMORY_PLAN, MEMORY_PROFILE, Settings};
use crate::worker::Charter;
use crate::{Error, Grounds, Result, Runtime};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Rank};
use imbrex_net::Clock;
use imbrex_net::mpi::{Threads, World, abort};
use imbrex_team::Machine;
use imbrex_trace::Track;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

/// Set in a rank's mark if its program expects others beside it.
const COUPLES: u64 = 1 << 63;

/// Runs this process's rank of `communicator`, or of the world.
pub(crate) fn launch_on<T>(
    communicator: Option<i32>,
    program: Result<Program>,
    spmd: bool,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    let program = program.and_then(|program| match program.settings.seed {
        Some(_) => Err(Error::usage(
            "a job on the caller's communicator cannot be simulated; unset IMBREX_SIM_SEED, or use `spmd`",
        )),
        None if communicator.is_some() && program.greeting.is_some() => Err(Error::usage(
            "a job on the caller's communicator cannot import or export a channel; use \
             `spmd`, which finds the other programs under the launcher",
        )),
        None => Ok(program),
    });
    let many = program.as_ref().is_ok_and(|program| program.settings.comm_threads > 1);
    // The link joins the whole, and the job has all of it unless programs are coupled.
    let whole = &World::join(communicator, communicator.is_some(), many).map_err(Error::usage)?;
    if communicator.is_none() && whole.ranks() == 1 {
        check_launcher()?;
    }
    let Program { mut settings, registry, greeting } = agree(whole, None, program)?;
    let mark = FxBuildHasher.hash_one((build(), registry.fingerprint(), spmd)) & !COUPLES;
    let mark = if greeting.is_some() { mark | COUPLES } else { mark };
    let mut marks = whole.min_max(mark);
    let coupling =
        (marks.1 >= COUPLES).then(|| Coupling::find(whole, &settings, greeting)).flatten();
    let coupling = coupling.as_ref();
    if let Some(coupling) = coupling {
        agree(whole, None, coupling.check())?;
        coupling.separate_outputs(&mut settings);
        marks = coupling.world.min_max(mark);
    }
    let world = coupling.map_or(whole, |coupling| &coupling.world);
    let (rank, ranks) = (world.rank(), world.ranks());
    let different = "the ranks were built from different code, or register different kinds of actor; \
                     build once, and start that binary on every node";
    agree(whole, coupling, if marks.0 == marks.1 { Ok(()) } else { Err(Error::usage(different)) })?;

    agree(whole, coupling, place(&mut settings, ranks))?;
    let link = settings.link.iter().try_for_each(World::check_link);
    let link = link.map_err(|cause| Error::usage(format!("IMBREX_LINK: {cause}")));
    agree(whole, coupling, check_settings(world, &settings).and(link))?;
    let poller = fit_threads(whole, &mut settings);

    let among = among_those_with_the_same_gpus(whole, &settings);
    let machine = Machine::detect();
    let mask: Vec<u8> =
        machine.allowed().iter().flat_map(|&cpu| (cpu as u32).to_le_bytes()).collect();
    let (me, masks) = whole.gather_node(&mask);
    settings.memory.share_among(masks.len());
    let cpus = |mask: &Vec<u8>| {
        mask.as_chunks().0.iter().map(|&cpu| u32::from_le_bytes(cpu) as usize).collect()
    };
    let layout = agree(
        whole,
        coupling,
        settings.plan(&machine, &masks.iter().map(cpus).collect::<Vec<_>>(), me),
    )?;
    let workers = layout.workers() as u32;
    let roster = match world.min_max(workers.into()) {
        (fewest, most) if fewest == most => Roster::new((0..ranks).map(|_| workers)),
        _ => Roster::new(world.gather_all(workers)),
    };

    let abroad = coupling.map(|coupling| coupling.abroad(whole, workers)).unwrap_or_default();
    let outputs =
        || Memory::check_output(&settings.memory_files).and_then(|()| TraceFile::open(&settings));
    let trace = agree(whole, coupling, if rank == 0 { outputs() } else { Ok(None) })?;
    let origin = Instant::now();
    let (premises, clock) = (Premises::new(layout, &settings, origin), super::clock(origin));
    let (bells, linked) = (premises.bells().collect(), whole.ranks() > 1);
    let job = Job::new(origin, linked.then_some(abort), workers as usize, bells);
    let links = if linked { whole.endpoints(&settings.net(clock.clone())) } else { Vec::new() };
    let grounds = Some(Grounds {
        origin,
        among,
        workers: (roster.leader(rank) as usize, workers as usize),
        layouts: vec![premises.layout.clone()],
    });
    let charter = premises.charter(registry, &settings, roster, spmd);
    let charter = Arc::new(Charter { abroad, grounds, ..charter });
    let before = settings.trace.as_ref().map(|_| read_clock(world, &clock));
    let quarter = coupling.map(Coupling::quarter).unwrap_or_default();
    let hubs = [premises.hub(rank, quarter, &job, links, poller)];
    let linger = || coupling.iter().for_each(|_| linger(whole, &hubs[0]));
    let value = run(&hubs, &charter, Drivers::One, driver, linger);
    drop(hubs);
    let value = value.and_then(|value| conclude(world, &settings).map(|()| value));
    let Some(before) = before else { return value };

    let (after, mut tracks) = (read_clock(world, &clock), job.take_tracks());
    tracks.iter_mut().for_each(|track| align(track, before, after));
    let Some(file) = trace else {
        tracks.iter().for_each(|track| send_track(world, track));
        return value;
    };
    // One track at a time, so that rank 0's memory does not grow with the job.
    let senders = (1..ranks).flat_map(|rank| charter.roster.workers_of(rank).map(move |_| rank));
    let tracks = tracks.into_iter().chain(senders.filter_map(|rank| receive_track(world, rank)));
    let written = file.write(&charter, &settings, "mpi", tracks);
    value.and_then(|value| written.map(|()| value))
}

/// Has rank 0 write the memory profile, and check the plan against every rank's arrays.
fn conclude(world: &World, settings: &Settings) -> Result<()> {
    if !settings.memory_files.need_reports() {
        return Ok(());
    }
    let (_, neighbours) = world.gather_node(&world.rank().to_le_bytes());
    let first = neighbours[0].first_chunk().copied().map_or(0, u32::from_le_bytes);
    let own = settings.memory.report(first);
    let outcome = if world.rank() == 0 {
        let others = (1..world.ranks()).map(|rank| world.recv(rank));
        settings.memory.conclude(&settings.memory_files, [own].into_iter().chain(others))
    } else {
        world.send(0, &own);
        Ok(())
    };
    agree(world, None, outcome)
}

/// The topology only informs planning, since no process sees all the traffic on a link.
fn place(settings: &mut Settings, ranks: u32) -> Result<()> {
    settings.place(ranks)?;
    if settings.is_routed() {
        return Err(Error::usage(format!(
            "MPI ranks cannot emulate the links of {TOPOLOGY}; set IMBREX_LINK=none, or run \
             without a launcher, with IMBREX_RANKS"
        )));
    }
    Ok(())
}

/// Ranks must agree on what shapes their messages.
fn check_settings(world: &World, settings: &Settings) -> Result<()> {
    let link = settings.link.as_ref().map(ToString::to_string);
    let [topology, nodes] = settings.wiring.marks();
    let shared = [
        ("IMBREX_POLICY", Some(settings.policy.to_string())),
        ("IMBREX_BALANCE", Some(settings.balancing.name().into())),
        ("IMBREX_LINK", link),
        (TOPOLOGY, topology),
        (NODE_MAP, nodes),
        ("IMBREX_COMM_THREADS", Some(settings.comm_threads.to_string())),
        ("IMBREX_TRACE", settings.trace.as_ref().map(|_| String::new())),
        (MEMORY_PLAN, settings.memory_files.plan.as_ref().map(|_| String::new())),
        (MEMORY_PROFILE, settings.memory_files.profile.as_ref().map(|_| String::new())),
    ];
    let differs = |value: &dyn Fn() -> u64| {
        let (lowest, highest) = world.min_max(value());
        lowest != highest
    };
    if !differs(&|| FxBuildHasher.hash_one(&shared)) {
        return Ok(());
    }
    let first = shared.iter().find(|(_, value)| differs(&|| FxBuildHasher.hash_one(value)));
    let name = first.map_or("a setting", |(name, _)| name);
    let why = format!("the ranks differ in {name}; pass it to all, as with `mpirun -x {name}`");
    Err(Error::usage(why))
}

/// This process's position among such processes of its node, and their number.
fn among_those_with_the_same_gpus(world: &World, settings: &Settings) -> (usize, usize) {
    let view = (std::env::var_os("CUDA_VISIBLE_DEVICES"), &settings.offloading.devices);
    let (me, views) = world.gather_node(&FxBuildHasher.hash_one(view).to_le_bytes());
    let alike = |some: &[Vec<u8>]| some.iter().filter(|view| **view == views[me]).count();
    (alike(&views[..me]), alike(&views))
}

/// Lowers the number of communication threads to what MPI allows on every rank, and says so.
fn fit_threads(world: &World, settings: &mut Settings) -> Poller {
    let (wanted, own) = (settings.comm_threads, world.threads());
    let allowed = match own {
        _ if world.ranks() == 1 => 0,
        Threads::Main => 0,
        Threads::OneAtATime => 1,
        Threads::Many => wanted,
    };
    settings.comm_threads = world.min_max(allowed.min(wanted) as u64).0 as usize;
    if settings.comm_threads < wanted && world.ranks() > 1 && world.rank() == 0 {
        let instead = ["the workers drive the network", "one thread drives the network"];
        super::warn(&format!(
            "IMBREX_COMM_THREADS={wanted} needs a higher thread level than MPI granted, so {}; \
             initialise MPI with MPI_THREAD_MULTIPLE, or use an MPI that has it",
            instead[settings.comm_threads.min(1)]
        ));
    }
    match (settings.comm_threads, own) {
        (0, Threads::Main) => Poller::Leader,
        (0, _) => Poller::Workers,
        _ => Poller::Threads,
    }
}

fn read_clock(world: &World, clock: &Clock) -> Reading {
    let (offset, error) = world.clock_offset(clock);
    Reading { at: clock().0, offset, error }
}

/// A track always encodes; if one did not, rank 0 would get an empty message and leave it out.
fn send_track(world: &World, track: &Track) {
    world.send(0, &Parcel::of(track).unwrap_or_default().body);
}

fn receive_track(world: &World, from: Rank) -> Option<Track> {
    Parcel { body: Bytes::copy_of(&world.recv(from)), bulk: Vec::new() }.open(0).ok()
}

/// If any rank has an error, the lowest of them prints it and ends the job.
fn agree<T>(world: &World, coupling: Option<&Coupling>, outcome: Result<T>) -> Result<T> {
    if world.ranks() == 1 {
        return outcome;
    }
    let (failed, _) = world.min_max(if outcome.is_ok() { u64::MAX } else { world.rank().into() });
    match outcome {
        Ok(value) if failed == u64::MAX => Ok(value),
        Err(error) if failed == u64::from(world.rank()) => {
            let rank = coupling.map_or(world, |coupling| &coupling.world).rank();
            let error = if rank == 0 { error } else { error.within(format_args!("rank {rank}")) };
            let error =
                coupling.iter().fold(error, |error, coupling| error.within(coupling.name()));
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
