//! Starting the threads of the ranks in this process, and seeing them out.

use super::hub::Hub;
use super::job::Job;
use super::pump::Pump;
use super::{progress, say};
use crate::driver::Engine;
use crate::registry::Registry;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::worker::{Charter, Definition, Goal, Mailbox};
use crate::{Error, Result, Runtime, panics};
use imbrex_net::{Launch, Ring};
use imbrex_team::{Layout, Machine};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Instant;

/// The stack of a worker is as large as a main thread's usually is.
const STACK: usize = 8 << 20;

pub(crate) struct Program {
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
}

impl Program {
    pub(super) fn plan(
        &self,
        machine: &Machine,
        masks: &[Vec<usize>],
        me: usize,
    ) -> Result<Layout> {
        let Settings { workers, spread, .. } = self.settings;
        Layout::plan(machine, masks, me, workers, spread).map_err(Error::usage)
    }

    #[cfg_attr(not(feature = "tokio"), allow(unused_variables))]
    pub(super) fn charter(self, roster: Roster, spmd: bool, layout: &Layout) -> Arc<Charter> {
        let Self { settings: Settings { policy, mailbox_limit, .. }, registry } = self;
        Arc::new(Charter {
            registry,
            roster: Arc::new(roster),
            policy,
            mailbox_limit,
            spmd,
            #[cfg(feature = "tokio")]
            bridge: crate::bridge::Bridge::new(layout),
        })
    }
}

type SharedDriver<'a> = &'a (dyn Fn(&Runtime) -> Result<()> + Sync);

#[derive(Clone, Copy)]
pub(crate) enum Drivers<'a> {
    One,
    /// Every rank has one, and this is it for those on other threads.
    Each(SharedDriver<'a>),
}

/// Runs a job on the ranks that a launcher started, or else on ranks inside this process.
pub(crate) fn launch<T>(
    program: Result<Program>,
    drivers: Drivers,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    let spmd = matches!(drivers, Drivers::Each(_));
    let launcher = imbrex_net::launcher();
    #[cfg(feature = "mpi")]
    if launcher.is_some() {
        return super::mpi::launch_on(None, program, spmd, driver);
    }
    refuse_copies(
        "it was built without MPI; rebuild it with imbrex's `mpi` feature, or run it alone with \
         IMBREX_RANKS",
    )?;
    let program = program?;
    let ranks = if launcher.is_some() { 1 } else { program.settings.ranks };
    let machine = Machine::detect();
    let masks = vec![machine.allowed(); ranks as usize];
    let plan = |rank| program.plan(&machine, &masks, rank);
    let layouts = (0..masks.len()).map(plan).collect::<Result<Vec<_>>>()?;
    let mailboxes: Vec<_> = layouts.iter().map(mailboxes).collect();
    let job = Job::new(Instant::now(), None, mailboxes.concat());
    let bells = mailboxes.iter().cloned().map(wake_one).collect();
    let links = imbrex_net::in_process(bells, program.settings.link.as_ref(), job.origin);
    let roster = Roster::new(layouts.iter().map(|layout| layout.workers() as u32));
    let charter = program.charter(roster, spmd, &layouts[0]);
    let hub = |(rank, ((layout, mailboxes), link))| {
        Hub::new(rank, job.clone(), layout, mailboxes, Some(link).filter(|_| ranks > 1), true)
    };
    let hubs: Vec<_> = (0..).zip(layouts.into_iter().zip(mailboxes).zip(links)).map(hub).collect();
    run(&hubs, &charter, drivers, driver)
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

pub(super) fn mailboxes(layout: &Layout) -> Vec<Arc<Mailbox>> {
    (0..layout.workers()).map(|_| Mailbox::new()).collect()
}

/// Any worker of a rank can poll its link, so one that is woken is enough.
fn wake_one(mailboxes: Vec<Arc<Mailbox>>) -> Ring {
    Arc::new(move || _ = mailboxes.iter().any(|mailbox| mailbox.bell.ring()))
}

/// Runs the ranks in `hubs`. This thread is the leader of the first.
pub(super) fn run<T>(
    hubs: &[Arc<Hub>],
    charter: &Arc<Charter>,
    drivers: Drivers,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<Option<T>> {
    let (first, job) = (&hubs[0], &hubs[0].job);
    static WARNED: Once = Once::new();
    if first.rank == 0 && !first.layout.warnings().is_empty() {
        WARNED.call_once(|| {
            first.layout.warnings().iter().for_each(|w| say(&format!("warning: {w}")))
        });
    }
    let value = thread::scope(|scope| {
        let named = |name| thread::Builder::new().name(name).stack_size(STACK);
        let no_thread = |cause| {
            let advice = "lower IMBREX_RANKS, IMBREX_WORKERS or IMBREX_SPREAD";
            first.fail(0, &Error::new(format!("cannot start a thread: {cause}; {advice}")));
        };
        let places =
            hubs.iter().flat_map(|hub| (0..hub.mailboxes.len() as u32).map(move |at| (hub, at)));
        let (mut workers, mut helpers, mut missing) = (Vec::new(), Vec::new(), 0);
        for (hub, position) in places.skip(1) {
            let own = match drivers {
                Drivers::Each(driver) if position == 0 => Some(driver),
                _ => None,
            };
            let body = move || {
                work(hub, position, charter, own);
                job.leave(1);
            };
            match named(format!("imbrex-{}.{position}", hub.rank)).spawn_scoped(scope, body) {
                Ok(worker) => workers.push(worker),
                Err(cause) => {
                    no_thread(cause);
                    missing += 1;
                }
            }
        }
        for hub in hubs.iter().filter(|hub| hub.may_poll(None)) {
            let helper = named("imbrex-progress".into()).spawn_scoped(scope, || progress::run(hub));
            helpers.extend(helper.map_err(no_thread));
        }
        let value = work(first, 0, charter, (charter.spmd || first.rank == 0).then_some(driver));
        job.leave(1 + missing);
        // Panics are caught inside the threads. Joining them by hand waits until they are gone.
        workers.into_iter().for_each(|worker| _ = worker.join());
        job.halt();
        helpers.iter().for_each(|helper| helper.thread().unpark());
        helpers.into_iter().for_each(|helper| _ = helper.join());
        value
    });
    hubs.iter().for_each(|hub| hub.close());
    job.failure().map_or(Ok(value), Err)
}

/// Is the worker at `position` until the job ends, and runs `driver` on it if there is one.
fn work<T>(
    hub: &Arc<Hub>,
    position: u32,
    charter: &Arc<Charter>,
    driver: Option<impl FnOnce(&Runtime) -> Result<T>>,
) -> Option<T> {
    let was_quiet = panics::set_quiet(true);
    let fail = |error: Error| hub.fail(position, &error);
    let value = imbrex_team::lead(
        &hub.layout,
        position as usize,
        || _ = panics::set_quiet(true),
        |team| {
            let pump = Pump::new(hub.clone(), position, charter.clone(), team);
            let value = panics::catch(|| match driver {
                Some(driver) => drive(&pump, hub, driver).map(Some),
                None => pump.serve().map(|()| None),
            });
            let value = value.map_err(fail).ok().flatten();
            pump.worker().drop_actors().unwrap_or_else(fail);
            let freed = panics::catch(|| {
                pump.worker().shut_down();
                Ok(())
            });
            freed.unwrap_or_else(|error| fail(error.within("dropping a message")));
            value
        },
    );
    panics::set_quiet(was_quiet);
    value.map_err(|cause| fail(Error::new(cause))).ok().flatten()
}

fn drive<T>(pump: &Pump, hub: &Hub, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let (runtime, spmd) = (Runtime::new(pump), pump.worker().charter.spmd);
    let rank = |error: Error| error.within(format_args!("the driver on rank {}", hub.rank));
    let value = panics::catch(|| driver(&runtime))
        .map_err(|error| if spmd { rank(error) } else { error })?;
    if spmd {
        runtime.collective("the end of its driver".into(), Goal::Define(Definition::Barrier))?;
    }
    if !spmd && hub.job.abort.is_none() {
        // Every worker is in this process, so none need wait for a slow link.
        hub.job.halt();
    } else if hub.rank == 0 {
        pump.worker().stop_all()?;
    }
    pump.serve()?;
    Ok(value)
}
