//! The simulator: the real workers, policies and protocols, under a virtual clock and one seed.
//!
//! Everything that happens is an event on one agenda, in order of virtual time. The seed sets how
//! long each task takes and how late each message comes, and so the order. Nothing else does: the
//! workers and the protocol read no real clock, and tracing only looks on.
//!
//! | Module | Its job |
//! |---|---|
//! | `agenda` | the events to come, and whose turn it is |
//! | `island` | the ranks on one thread, and what each event does to them |
//! | `ports` | one worker's clock, and the delays of what it sends |
//! | `link` | the delays of packets |
//! | `dice`, `faults` | what the seed decides |
//! | `seeds` | running a test over many seeds |

mod agenda;
mod dice;
mod faults;
mod island;
mod link;
mod ports;
mod seeds;

pub(crate) use faults::Faults;
pub use seeds::Seeds;

use crate::host::{self, Drivers, Program, TraceFile};
use crate::roster::Roster;
use crate::settings::Settings;
use crate::worker::Charter;
use crate::{Error, Result, Runtime};
use agenda::{Agenda, Event};
use dice::{Dice, Purpose};
use faults::Injected;
use imbrex_core::{Rank, Time};
use imbrex_net::{Endpoint, Options, Ring};

use link::Unsteady;
use std::sync::Arc;
use std::thread;
use tracing::dispatcher::{self, Dispatch};

/// The most workers on all ranks.
const MOST_WORKERS: u64 = 1 << 20;

/// What all islands share.
struct World {
    seed: u64,
    agenda: Arc<Agenda>,
    charter: Arc<Charter>,
    faults: Injected,
    /// Whether the seed's delays are kept short, since every link is modelled.
    is_calm: bool,
}

pub(crate) fn launch<T>(
    seed: u64,
    Program { mut settings, registry, .. }: Program,
    drivers: Drivers,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    let (ranks, spmd) = (settings.ranks, matches!(drivers, Drivers::Each(_)));
    // The default must not depend on the machine, or a seed would not replay on another.
    let workers = settings.workers.unwrap_or(1) as u32;
    check_size(ranks, workers, spmd)?;
    settings.place(ranks)?;
    let faults = settings.faults.inject(seed, ranks)?;
    crate::memory::Memory::check_output(&settings.memory_files)?;
    let trace = TraceFile::open(&settings)?;
    declare(seed, &mut settings, &faults);

    let mut charter =
        Charter::new(registry, &settings, Roster::new((0..ranks).map(|_| workers)), spmd);
    charter.shuffled = Dice::new(seed, Purpose::Job, 0).below(4) > 0;
    let threads = if spmd { ranks } else { 1 };
    let agenda = Arc::new(Agenda::new(threads, charter.roster.workers()));
    let is_calm = settings.is_routed();
    let world = &World { seed, agenda, charter: Arc::new(charter), faults, is_calm };
    let mut links = links(world, &settings).into_iter();
    let mut dice = Dice::new(seed, Purpose::Job, 1).calm_if(is_calm);
    (0..threads).for_each(|rank| {
        world.agenda.add(Time(dice.delay()), rank, Event::Begin);
    });

    let logs = &dispatcher::get_default(Dispatch::clone);
    let (value, tracks) = thread::scope(|scope| {
        let Drivers::Each(each) = drivers else {
            return island::run(world, 0..ranks, links.collect(), driver);
        };
        let own = links.next().into_iter().collect();
        let start = |(rank, link)| {
            let thread =
                thread::Builder::new().name(format!("imbrex-{rank}")).stack_size(host::STACK);
            let body = move || {
                let _logs = world.charter.logs.then(|| dispatcher::set_default(logs));
                island::run(world, rank..rank + 1, vec![link], each).1
            };
            let no_thread =
                |cause| Error::new(format!("cannot start a thread: {cause}; lower IMBREX_RANKS"));
            thread
                .spawn_scoped(scope, body)
                .map_err(|cause| world.agenda.fail(&no_thread(cause)))
                .ok()
        };
        let others: Vec<_> = (1..).zip(links).filter_map(start).collect();
        let (value, mut tracks) = island::run(world, 0..1, own, driver);
        tracks.extend(others.into_iter().filter_map(|other| other.join().ok()).flatten());
        (value, tracks)
    });

    let written =
        trace.map(|file| file.write(&world.charter, &settings, "simulated", tracks.into_iter()));
    world.agenda.failure().map_or(written.unwrap_or(Ok(())), Err)?;
    settings.conclude_alone().map(|()| value)
}

fn check_size(ranks: u32, workers: u32, spmd: bool) -> Result<()> {
    if u64::from(ranks) * u64::from(workers) > MOST_WORKERS {
        return Err(Error::usage(format!(
            "the simulator holds at most {MOST_WORKERS} workers; lower IMBREX_RANKS or IMBREX_WORKERS"
        )));
    }
    if spmd && ranks > Settings::MOST_THREADED_RANKS {
        return Err(Error::usage(format!(
            "under `spmd` each rank's driver needs a thread, so the simulator holds at most {} \
             ranks; lower IMBREX_RANKS, or use `drive`",
            Settings::MOST_THREADED_RANKS
        )));
    }
    Ok(())
}

/// Says how this run differs from a real one, and makes the settings say so too.
fn declare(seed: u64, settings: &mut Settings, faults: &Injected) {
    if settings.seed_is_from_environment {
        host::say(&format!(
            "note: simulating with seed {seed}{faults}; only the runtime's clock is virtual, and \
             every team is one thread"
        ));
    }
    let defaults = Settings::default();
    (settings.spread, settings.comm_threads) = (defaults.spread, 0);
}

/// One for each rank, unless there is only one.
fn links(world: &World, settings: &Settings) -> Vec<Endpoint> {
    if settings.ranks == 1 {
        return Vec::new();
    }
    let options: Options = settings.net(world.agenda.clock());
    let bell = |rank: Rank, _| -> Ring {
        let agenda = world.agenda.clone();
        Arc::new(move || agenda.add(Time(0), rank, Event::Rung))
    };
    let endpoints = imbrex_net::in_process(settings.ranks, bell, &options).into_iter().flatten();
    let shake = |(rank, endpoint): (Rank, Endpoint)| {
        endpoint.wrap_link(|inner| Box::new(Unsteady::new(inner, rank, world)))
    };
    (0..).zip(endpoints).map(shake).collect()
}
