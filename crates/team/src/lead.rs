//! Starting a team around the calling thread, and taking it down again.

use std::panic::{catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use crate::crew::Crew;
use crate::error::TeamError;
use crate::guild::Guild;
use crate::host::Host;
use crate::machine::{Cpu, Machine, binding};
use crate::team::Team;
use crate::{Layout, Spread, Wish};

/// A chunk may run on any member, so helpers get the stack that a main thread usually has.
const HELPER_STACK: usize = 8 << 20;

/// Runs `body` on the calling thread, as the leader of team number `worker` of `guild`.
///
/// The other `spread() - 1` members are new threads, each of which calls `on_start` before
/// any other work. Members are pinned as the layout says; if the system refuses, they run unpinned.
/// On return the helpers have been joined and the caller has its former affinity, so a thread may
/// lead any number of teams in turn.
///
/// Under [`Spread::Auto`](crate::Spread::Auto) the leaders are one rayon pool. Once any has
/// returned, the others may still use loops and parallel iterators, but not `rayon::broadcast` or
/// `rayon::spawn`.
///
/// # Errors
///
/// The guild has no such team or it has had a leader, the caller belongs to a rayon pool (as it
/// does inside `body`), or a thread cannot be started. `body` has then not run.
///
/// # Panics
///
/// A panic in `body` or `on_start` is raised again after the team has been taken down.
pub fn lead<R>(
    guild: &Guild,
    worker: usize,
    on_start: fn(),
    body: impl FnOnce(Team) -> R,
) -> Result<R, TeamError> {
    let (layout, hall) = (guild.layout(), guild.hall());
    let crew = Arc::new(Crew::new(hall.clone(), worker));
    let serving = crew.clone();
    let (poster, host, members) = guild.appoint(worker, |commons| {
        if hall.adapts() {
            Ok((commons.host(worker, layout.workers())?, Vec::new()))
        } else {
            Host::new(layout.spread(), move |member| serving.serve(member))
        }
    })?;

    let mut helpers = Vec::with_capacity(members.len());
    let started = members.into_iter().try_for_each(|member| {
        let (index, layout) = (member.index(), layout.clone());
        let thread = thread::Builder::new().name(format!("imbrex-{worker}.{index}"));
        helpers.push(thread.stack_size(HELPER_STACK).spawn(move || {
            layout.pin(worker, index);
            let started = catch_unwind(on_start);
            member.run();
            started
        })?);
        Ok::<(), std::io::Error>(())
    });

    let outcome = started.map(|()| {
        let before = binding::current();
        layout.pin(worker, 0);
        let outcome = host.run(|| {
            let team = Team::new(hall, worker, poster, crew.clone());
            // Inside the pool, since a detached job that is left over may need the helpers.
            let _disband = Disband(team.clone());
            body(team)
        });
        if let Some(cpus) = before {
            binding::bind(&cpus);
        }
        outcome
    });
    crew.dismiss();
    let joined: Vec<_> = helpers.into_iter().map(|helper| helper.join().flatten()).collect();

    let outcome = outcome.map_err(|error| {
        TeamError(format!(
            "cannot start the {} threads of team {worker}: {error}; lower IMBREX_SPREAD or \
             IMBREX_WORKERS, or raise the limit on threads (`ulimit -u`)",
            layout.spread()
        ))
    })?;
    match (outcome, joined.into_iter().find_map(Result::err)) {
        (Err(panic), _) | (_, Some(panic)) => resume_unwind(panic),
        (Ok(result), None) => Ok(result),
    }
}

/// Like [`lead`], for a team of one that is the same on every machine, and is not pinned.
///
/// # Errors
///
/// The caller belongs to a rayon pool.
pub fn alone<R>(body: impl FnOnce(Team) -> R) -> Result<R, TeamError> {
    let (online, allowed) = (vec![Cpu::plain(0)], vec![0]);
    let machine = Machine { online, allowed, cpuset: None, quota: None, can_pin: false };
    let wish = Wish { workers: Some(1), spread: Spread::Fixed(1), reserved: 0 };
    let layout = Layout::plan(&machine, &[machine.allowed()], 0, wish)?;
    lead(&Guild::new(&layout, vec![Arc::default()], None), 0, || (), body)
}

struct Disband(Team);

impl Drop for Disband {
    fn drop(&mut self) {
        self.0.disband();
    }
}
