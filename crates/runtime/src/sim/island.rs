//! The ranks on one thread, and what each event does to them.

use super::World;
use super::agenda::Event;
use super::ports::Desk;
use crate::driver::{Engine, run_driver};
use crate::host::{self, Flag};
use crate::worker::{Findings, Mail, Mailbox, Ports, Worker};
use crate::{Error, Result, Runtime, panics};
use imbrex_core::{Rank, Time};
use imbrex_net::{Endpoint, Idle};
use imbrex_team::{Team, alone};
use imbrex_trace::Track;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

/// What a turn costs besides its tasks, so that time always moves.
const TURN: Duration = Duration::from_nanos(40);
/// How long a launcher takes to notice that a rank has died.
const MOURNING: Duration = Duration::from_millis(10);

struct Seat {
    worker: Rc<Worker>,
    desk: Rc<Desk>,
    /// The time of its next turn. The agenda may also hold turns that this has replaced.
    due: Cell<Option<Time>>,
    idle_since: Cell<Option<Time>>,
}

struct Node {
    seats: Vec<Seat>,
    link: Rc<RefCell<Option<Endpoint>>>,
    poll_due: Cell<Option<Time>>,
    /// How many turns it has left, if it is to die.
    life: Cell<Option<u64>>,
    dead: Cell<bool>,
    log: tracing::Span,
}

struct Island<'a> {
    world: &'a World,
    first: Rank,
    /// The driver is on the first worker of the first.
    nodes: Vec<Node>,
    started: Cell<bool>,
    asked_for_state: Flag,
    warned: Flag,
}

/// Runs `ranks` until the job ends, with `driver` on the first. A failure is left on the agenda.
pub(super) fn run<T>(
    world: &World,
    ranks: Range<Rank>,
    links: Vec<Endpoint>,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> (Option<T>, Vec<Track>) {
    let was_quiet = panics::set_quiet(true);
    let outcome = alone(|team| {
        let agenda = world.agenda.clone();
        let _memory = world.charter.memory.enter(&team, move |error| agenda.fail(error));
        let island = Island::new(world, ranks, links, &team);
        let value =
            panics::catch(|| island.drive(driver)).map_err(|error| world.agenda.fail(&error));
        let mut tracks = Vec::new();
        for seat in island.nodes.iter().flat_map(|node| &node.seats) {
            seat.desk.now.set(seat.desk.now.get().max(world.agenda.now()));
            let (track, freed) = seat.worker.retire();
            freed.unwrap_or_else(|error| world.agenda.fail(&error));
            tracks.extend(track);
        }
        (value.ok(), tracks)
    });
    panics::set_quiet(was_quiet);
    outcome.map_err(|cause| world.agenda.fail(&Error::new(cause))).unwrap_or((None, Vec::new()))
}

impl<'a> Island<'a> {
    fn new(world: &'a World, ranks: Range<Rank>, links: Vec<Endpoint>, team: &Team) -> Self {
        let (first, mut links) = (ranks.start, links.into_iter());
        let node = |rank| {
            let link = Rc::new(RefCell::new(links.next()));
            let seat = |id| {
                let (desk, charter) =
                    (Rc::new(Desk::new(world, id, link.clone())), world.charter.clone());
                let worker =
                    Worker::new(id, charter, team.clone(), Mailbox::new(), Box::new(desk.clone()));
                Seat { worker, desk, due: Cell::new(None), idle_since: Cell::new(Some(Time(0))) }
            };
            let life = world.faults.death.filter(|&(dead, _)| dead == rank).map(|(_, turns)| turns);
            Node {
                seats: world.charter.roster.workers_of(rank).map(seat).collect(),
                link,
                poll_due: Cell::new(None),
                life: Cell::new(life),
                dead: Cell::new(false),
                log: tracing::error_span!(target: "imbrex", parent: None, "rank", rank),
            }
        };
        let nodes = ranks.map(node).collect();
        Self {
            world,
            first,
            nodes,
            started: Cell::new(false),
            asked_for_state: Flag::for_state(),
            warned: Flag::for_warning(),
        }
    }

    fn drive<T>(&self, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
        // Under `spmd`, other ranks may reach this one before its driver has begun.
        let mut early = Vec::new();
        loop {
            match self.next()? {
                (_, Event::Begin) => break,
                event => early.push(event),
            }
        }
        early.into_iter().for_each(|(rank, event)| self.world.agenda.add(Time(0), rank, event));
        let (node, now) = (&self.nodes[0], self.world.agenda.now());
        node.seats[0].desk.now.set(now);
        node.seats[0].idle_since.set(None);
        let value = node.log.in_scope(|| run_driver(self, driver))?;
        node.seats[0].worker.noted()?;
        if self.first == 0 {
            self.worker().stop_all()?;
        }
        self.wake(self.first, 0, now);
        // Other threads' ranks may need this one until all have stopped.
        while let Some((rank, event)) = self.world.agenda.next(self.first) {
            self.handle(rank, event, &mut || false)?;
        }
        Ok(value)
    }

    fn next(&self) -> Result<(Rank, Event)> {
        let agenda = &self.world.agenda;
        agenda
            .next(self.first)
            .ok_or_else(|| agenda.failure().unwrap_or_else(|| Error::new("the job has ended")))
    }

    fn node(&self, rank: Rank) -> &Node {
        &self.nodes[(rank - self.first) as usize]
    }

    /// Gives a worker a turn at `at`, or when it is next free, unless it has an earlier one.
    fn wake(&self, rank: Rank, position: u32, at: Time) {
        let seat = &self.node(rank).seats[position as usize];
        let at = at.max(seat.desk.now.get()).max(self.world.agenda.now());
        let due = seat.due.get().filter(|&due| due >= seat.desk.now.get());
        if due.is_none_or(|due| at < due) {
            seat.due.set(Some(at));
            self.world.agenda.add(at, rank, Event::Turn(position));
        }
    }

    fn deliver(&self, rank: Rank, position: u32, mail: Mail) {
        self.node(rank).seats[position as usize].worker.mailbox.queue.push(mail);
        self.wake(rank, position, Time(0));
    }

    /// Returns whether `done` did. It is asked only in turns of the driver's worker.
    fn handle(&self, rank: Rank, event: Event, done: &mut dyn FnMut() -> bool) -> Result<bool> {
        let (node, now) = (self.node(rank), self.world.agenda.now());
        let _log = node.log.enter();
        match event {
            Event::Mourn => {
                return Err(Error::new(format!(
                    "rank {rank} died, as IMBREX_SIM_FAULTS asked, so the launcher ended the job"
                )));
            }
            _ if node.dead.get() => {}
            Event::Begin => {}
            Event::Turn(position) if node.seats[position as usize].due.get() == Some(now) => {
                let is_drivers = (rank, position) == (self.first, 0);
                return self.turn(rank, position, &mut || is_drivers && done());
            }
            Event::Turn(_) => {}
            Event::Mail(position, mail) => self.deliver(rank, position, mail),
            Event::Send(to, frame) => self.use_link(rank, |link| link.send(to, frame, now)),
            Event::Flush => self.use_link(rank, |link| link.flush(now)),
            Event::Poll if node.poll_due.get() != Some(now) => {}
            Event::Rung | Event::Poll => self.use_link(rank, |link| {
                link.poll(now, &mut |_, frame| {
                    self.deliver(rank, frame.worker, Mail::Frame(frame.parcel))
                });
            }),
        }
        Ok(false)
    }

    fn use_link(&self, rank: Rank, work: impl FnOnce(&mut Endpoint)) {
        let (node, now) = (self.node(rank), self.world.agenda.now());
        let Some(link) = &mut *node.link.borrow_mut() else { return };
        work(link);
        if let Idle::Until(at) = link.idle() {
            let at = at.max(Time(now.0 + 1));
            if node.poll_due.get().is_none_or(|due| due <= now || at < due) {
                node.poll_due.set(Some(at));
                self.world.agenda.add(at, rank, Event::Poll);
            }
        }
    }

    /// One round of the loop that a real worker's thread runs.
    fn turn(&self, rank: Rank, position: u32, done: &mut dyn FnMut() -> bool) -> Result<bool> {
        let (node, agenda) = (self.node(rank), &self.world.agenda);
        let Seat { worker, desk, due, idle_since } = &node.seats[position as usize];
        due.set(None);
        if worker.is_stopped() || self.dies(rank) {
            return Ok(false);
        }
        let now = agenda.now().max(desk.now.get());
        desk.now.set(now);
        idle_since.take().into_iter().for_each(|since| worker.count_idle(since, now));
        desk.now.set(now + TURN);
        let had_mail = !worker.mailbox.queue.is_empty();
        while let Some(mail) = worker.mailbox.queue.pop() {
            worker.accept(mail)?;
        }
        let busy = worker.turn(now)? || had_mail;
        // What the workers of a rank share can post to any of them, where a real one would ring.
        if node.seats.len() > 1 && worker.shares_state() {
            let others = (0..).zip(&node.seats).filter(|(other, _)| *other != position);
            let rung = others.filter(|(_, seat)| !seat.worker.mailbox.queue.is_empty());
            rung.for_each(|(other, _)| self.wake(rank, other, desk.now.get()));
        }
        if done() {
            return Ok(true);
        } else if worker.is_stopped() {
            // What it has passed on may be yet to leave, but those workers have not stopped.
            agenda.count_stopped();
        } else if busy {
            self.wake(rank, position, now);
        } else {
            let deadline = worker.rest(now)?;
            if desk.unflushed.replace(false) {
                agenda.add(desk.now.get(), rank, Event::Flush);
            }
            idle_since.set(Some(desk.now.get()));
            let has_mail = !worker.mailbox.queue.is_empty();
            deadline
                .into_iter()
                .chain(has_mail.then_some(now))
                .for_each(|at| self.wake(rank, position, at));
            return Ok(done());
        }
        Ok(false)
    }

    fn dies(&self, rank: Rank) -> bool {
        let (node, agenda) = (self.node(rank), &self.world.agenda);
        match node.life.get() {
            Some(0) => {
                node.dead.set(true);
                agenda.add(agenda.now() + MOURNING, rank, Event::Mourn);
            }
            life => node.life.set(life.map(|turns| turns - 1)),
        }
        node.dead.get()
    }

    fn print_state(&self) {
        let mut findings = Findings::default();
        for seat in self.nodes.iter().flat_map(|node| &node.seats) {
            findings.merge(seat.worker.findings());
        }
        let (seed, now) = (self.world.seed, self.world.agenda.now() - Time(0));
        let part = if self.world.charter.spmd {
            format!("rank {} in ", self.first)
        } else {
            String::new()
        };
        host::say(&findings.state(&format!("{part}the simulation with seed {seed}, at {now:?}")));
    }

    fn pump(&self, done: &mut dyn FnMut() -> bool) -> Result<()> {
        let seat = &self.nodes[0].seats[0];
        seat.worker.noted()?;
        if !done() {
            self.wake(self.first, 0, Time(0));
            loop {
                if self.asked_for_state.take() {
                    self.print_state();
                }
                if self.warned.take() {
                    self.deliver(self.first, 0, Mail::Errand(Box::new(Worker::take_warning)));
                }
                let (rank, event) = self.next()?;
                if self.handle(rank, event, done)? {
                    break;
                }
            }
        }
        seat.idle_since.set(None);
        // The driver takes time too, in which the others go on.
        seat.desk.spend();
        self.wake(self.first, 0, Time(0));
        Ok(())
    }
}

impl Engine for Island<'_> {
    fn worker(&self) -> &Worker {
        &self.nodes[0].seats[0].worker
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) -> Result<()> {
        // The job fails here and now, since the driver could ignore the error.
        panics::catch(|| self.pump(done)).inspect_err(|error| self.world.agenda.fail(error))
    }

    fn started(&self) -> &Cell<bool> {
        &self.started
    }
}
