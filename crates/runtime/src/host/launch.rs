//! Finding where a job's ranks are, and starting those that share this process.

use super::hub::{Poller, Quarter};
use super::job::Job;
use super::program::{Premises, Program};
use super::signal::Flag;
use super::threads::{Drivers, run};
use super::trace_file::TraceFile;
use crate::memory::Memory;
use crate::roster::Roster;
use crate::worker::Charter;
use crate::{Error, Grounds, Result, Runtime};
use imbrex_net::Launch;
use imbrex_team::Machine;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

/// Runs a job on the ranks that a launcher started, or else on ranks inside this process.
pub(crate) fn launch<T>(
    program: Result<Program>,
    drivers: Drivers,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    // A signal must not kill a job that is still starting.
    let _deaf = [Flag::for_state(), Flag::for_warning()];
    let spmd = matches!(drivers, Drivers::Each(_));
    let launcher = imbrex_net::launcher();
    if let Some(seed) = program.as_ref().ok().and_then(|program| program.settings.seed) {
        refuse_copies(
            "IMBREX_SIM_SEED simulates all ranks in one process; run it alone, with IMBREX_RANKS",
        )?;
        return crate::sim::launch(seed, program?, drivers, driver);
    }
    #[cfg(feature = "mpi")]
    if launcher.is_some() {
        return super::mpi::launch_on(None, program, spmd, driver);
    }
    refuse_copies(
        "it was built without MPI; rebuild it with imbrex's `mpi` feature, or run it alone with \
         IMBREX_RANKS",
    )?;
    let Program { mut settings, registry, .. } = program?;
    if launcher.is_some() {
        settings.ranks = 1;
    }
    settings.place(settings.ranks)?;
    let (ranks, layouts) = (settings.ranks, settings.plan_in_process(&Machine::detect())?);
    Memory::check_output(&settings.memory_files)?;
    let trace = TraceFile::open(&settings)?;
    let poller = if settings.comm_threads > 0 { Poller::Threads } else { Poller::Workers };
    let origin = Instant::now();
    let premises: Vec<_> =
        layouts.into_iter().map(|layout| Premises::new(layout, &settings, origin)).collect();
    let roster = Roster::new(premises.iter().map(|rank| rank.layout.workers() as u32));
    let bells = premises.iter().flat_map(Premises::bells).collect();
    let job = Job::new(origin, None, roster.workers() as usize, bells);
    let links = match ranks {
        1 => vec![Vec::new()],
        _ => {
            let ring = |rank: u32, plane| premises[rank as usize].ring(plane);
            imbrex_net::in_process(ranks, ring, &settings.net(super::clock(origin)))
        }
    };
    let layouts = premises.iter().map(|rank| rank.layout.clone()).collect();
    let grounds =
        Some(Grounds { origin, among: (0, 1), workers: (0, roster.workers() as usize), layouts });
    let charter =
        Arc::new(Charter { grounds, ..premises[0].charter(registry, &settings, roster, spmd) });
    let hub = |(rank, (premises, links)): (_, (Premises, _))| {
        premises.hub(rank, Quarter::default(), &job, links, poller)
    };
    let hubs: Vec<_> = (0..).zip(premises.into_iter().zip(links)).map(hub).collect();
    let value = run(&hubs, &charter, drivers, driver, || ());
    // A failed job's trace shows how it got there.
    let tracks = job.take_tracks().into_iter();
    let written =
        trace.map_or(Ok(()), |file| file.write(&charter, &settings, "in-process", tracks));
    value.and_then(|value| written.and(settings.conclude_alone()).map(|()| value))
}

/// For a process that is alone, and says `why`: if a launcher started others, each would run the
/// whole job.
pub(super) fn refuse_copies(why: &str) -> Result<()> {
    let several = |launch: &Launch| launch.rank > 0 || launch.ranks.is_some_and(|ranks| ranks > 1);
    let Some(launch) = imbrex_net::launcher().filter(several) else { return Ok(()) };
    // One rank says it. A launcher ends the job when any rank exits, so the others linger.
    if launch.rank != u32::from(launch.ranks.is_none()) {
        thread::sleep(std::time::Duration::from_secs(2));
        std::process::exit(2);
    }
    Err(Error::usage(format!("a launcher started this program on several ranks, but {why}")))
}
