//! Starting the threads of the ranks in this process, and seeing them out.

use super::hub::{Hub, Poller};
use super::pump::Pump;
use super::signal::Listener;
use super::{comm, progress, warn};
use crate::driver::{Engine, run_driver};
use crate::worker::Charter;
use crate::{Error, Result, Runtime, panics};
use imbrex_trace::Track;
use std::sync::{Arc, Once};
use std::thread;
use tracing::dispatcher::{self, Dispatch};

/// The stack of a worker is as large as a main thread's usually is.
pub(crate) const STACK: usize = 8 << 20;

type SharedDriver<'a> = &'a (dyn Fn(&Runtime) -> Result<()> + Sync);

#[derive(Clone, Copy)]
pub(crate) enum Drivers<'a> {
    One,
    /// Every rank has one, and this is it for those on other threads.
    Each(SharedDriver<'a>),
}

/// Runs the ranks in `hubs`. This thread is the leader of the first. It calls `linger` when
/// it is the only one left, before it closes the links.
pub(super) fn run<T>(
    hubs: &[Arc<Hub>],
    charter: &Arc<Charter>,
    drivers: Drivers,
    driver: impl FnOnce(&Runtime) -> Result<T>,
    linger: impl FnOnce(),
) -> Result<Option<T>> {
    let (first, job) = (&hubs[0], &hubs[0].job);
    static WARNED: Once = Once::new();
    if first.rank == 0 && !first.layout.warnings().is_empty() {
        WARNED.call_once(|| first.layout.warnings().iter().for_each(|text| warn(text)));
    }
    // A subscriber that was set for this thread alone serves the whole job.
    let logs = &dispatcher::get_default(Dispatch::clone);
    let value = thread::scope(|scope| {
        let named = |name| thread::Builder::new().name(name).stack_size(STACK);
        let no_thread = |cause| {
            let advice = "lower IMBREX_RANKS, IMBREX_WORKERS, IMBREX_SPREAD or IMBREX_COMM_THREADS";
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
                let _logs = charter.logs.then(|| dispatcher::set_default(logs));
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
        for hub in hubs.iter().filter(|hub| hub.poller == Poller::Threads) {
            for number in 0..hub.planes.len() {
                let thread = named(format!("imbrex-comm-{number}"));
                let helper = thread.spawn_scoped(scope, move || comm::run(hub, number));
                helpers.extend(helper.map_err(no_thread));
            }
        }
        let listener = Listener::start(scope, hubs);
        let value = work(first, 0, charter, (charter.spmd || first.rank == 0).then_some(driver));
        job.leave(1 + missing);
        // Panics are caught inside the threads. Joining them by hand waits until they are gone.
        workers.into_iter().for_each(|worker| _ = worker.join());
        job.halt();
        drop(listener);
        helpers.iter().for_each(|helper| helper.thread().unpark());
        helpers.into_iter().for_each(|helper| _ = helper.join());
        value
    });
    linger();
    hubs.iter().flat_map(|hub| &hub.planes).for_each(|plane| plane.close());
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
    let tag = || tracing::error_span!(target: "imbrex", "rank", rank = hub.rank).entered();
    let _tag = charter.logs.then(tag);
    let fail = |error: Error| hub.fail(position, &error);
    let value = imbrex_team::lead(
        &hub.guild,
        position as usize,
        || _ = panics::set_quiet(true),
        |team| {
            let ends = hub.clone();
            let _memory = charter.memory.enter(&team, move |error| ends.fail(position, error));
            let pump = Pump::new(hub.clone(), position, charter.clone(), team);
            let value = panics::catch(|| match driver {
                Some(driver) => drive(&pump, hub, driver).map(Some),
                None => pump.serve().map(|()| None),
            });
            let value = value.map_err(fail).ok().flatten();
            let (track, freed) = pump.worker().retire();
            freed.unwrap_or_else(fail);
            let cores = hub.layout.spread() as u32;
            track
                .into_iter()
                .for_each(|track| hub.job.keep(Track { core: position * cores, cores, ..track }));
            value
        },
    );
    panics::set_quiet(was_quiet);
    value.map_err(|cause| fail(Error::new(cause))).ok().flatten()
}

fn drive<T>(pump: &Pump, hub: &Hub, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let (value, spmd) = (run_driver(pump, driver)?, pump.worker().charter.spmd);
    if !spmd && hub.job.abort.is_none() {
        // Every worker is in this process, so none need wait for a slow link.
        hub.job.halt();
    } else if hub.rank == 0 {
        pump.worker().bid_farewell();
        pump.worker().stop_all()?;
    }
    pump.serve()?;
    Ok(value)
}
