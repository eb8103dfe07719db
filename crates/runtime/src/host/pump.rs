//! One worker's loop: take in mail, run a turn, and when there is neither, spin and then sleep.

use super::hub::{Chores, Desk, Hub, HubPorts};
use super::patience;
use crate::driver::Engine;
use crate::worker::{Charter, Worker};
use crate::{Error, Result, panics};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Time};
use imbrex_net::Idle;
use imbrex_team::{Seat, Team};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// A flood of mail still leaves time for turns.
const MAIL_PER_TURN: usize = 1024;
/// How many times to look for mail between readings of the clock.
const LOOKS: usize = 16;
/// How many polls a spinning worker may make under one lock.
const POLLS: usize = 8;
/// A handler that takes no longer than this is not worth a poll.
const BRIEF: Duration = Duration::from_micros(3);

pub(super) struct Pump {
    worker: Rc<Worker>,
    hub: Arc<Hub>,
    position: u32,
    polls: bool,
    /// The worker's place among the rank's cores, if they help each other.
    seat: Option<Seat>,
    desk: Rc<Desk>,
    /// Frames straight from the link. They come before all that is in the mailbox.
    frames: RefCell<Vec<Parcel>>,
    /// Whether the link has no bell, as of the last sleep.
    polling: Cell<bool>,
    started: Cell<bool>,
}

impl Pump {
    pub(super) fn new(hub: Arc<Hub>, position: u32, charter: Arc<Charter>, team: Team) -> Self {
        let (desk, seat) = (Rc::<Desk>::default(), Some(Seat::of(&team)).filter(Seat::is_shared));
        let ports = Box::new(HubPorts {
            hub: hub.clone(),
            position,
            desk: desk.clone(),
            chores: Chores::default(),
        });
        let (id, mailbox) =
            (charter.roster.leader(hub.rank) + position, &hub.mailboxes[position as usize]);
        let worker = Worker::new(id, charter, team, mailbox.clone(), ports);
        let (polls, (frames, polling, started)) =
            (hub.may_poll(Some(position)), Default::default());
        Self { worker, hub, position, polls, seat, desk, frames, polling, started }
    }

    /// Serves until the driver ends the job.
    pub(super) fn serve(&self) -> Result<()> {
        self.run_until(&mut || self.worker.is_stopped() || self.hub.job.is_halted())
    }

    fn pump(&self, done: &mut dyn FnMut() -> bool) -> Result<()> {
        let mut idle_since = None;
        self.desk.now.set(self.hub.now());
        while !done() {
            if self.hub.job.is_halted() {
                return self.hub.job.failure().map_or(Ok(()), Err);
            }
            let now = self.desk.now.get();
            let mail = self.take_mail()?;
            let ran = match &self.seat {
                None => self.worker.turn(now)?,
                Some(seat) => self.shared_turn(seat, now)?,
            };
            if mail || ran {
                idle_since = None;
                self.desk.now.set(self.hub.now());
                self.poll_link();
            } else if !done() {
                // A worker that waits for its team's token has tasks, and is not at rest.
                let waits = self.seat.is_some() && self.worker.has_tasks();
                let deadline = if waits { None } else { self.worker.rest(now)? };
                if self.desk.unflushed.replace(false) {
                    self.hub.flush(self.position, now);
                }
                if !done() {
                    let first = self.idle(idle_since.get_or_insert(now), deadline);
                    self.worker.count_idle(now, self.desk.now.get());
                    if let Some(body) = first {
                        self.take_first(body)?;
                        idle_since = None;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the frame that ended a wait. Whoever sent it may be waiting for the answer.
    #[inline(always)]
    fn take_first(&self, body: Bytes) -> Result<()> {
        let parcel = Parcel { body, bulk: Vec::new() };
        if self.seat.is_some() {
            return self.worker.accept_frame(parcel);
        }
        let began = self.desk.now.get();
        self.worker.run_at_once(parcel, began)?;
        self.desk.now.set(self.hub.now());
        // Frames may have piled up meanwhile, and only the queue puts urgent ones first.
        if self.desk.now.get() > began + BRIEF {
            self.poll_link();
        }
        Ok(())
    }

    /// A turn of a worker that may need its team's token to run tasks.
    #[inline(never)]
    fn shared_turn(&self, seat: &Seat, now: Time) -> Result<bool> {
        if self.worker.has_tasks() && !seat.try_enter() {
            return Ok(false);
        }
        let ran = self.worker.turn(now);
        seat.leave(self.worker.has_tasks());
        ran
    }

    /// Waits, and helps with other workers' loops if that is wanted.
    #[inline(always)]
    fn idle(&self, since: &mut Time, deadline: Option<Time>) -> Option<Bytes> {
        self.seat.iter().for_each(|seat| seat.set_idle(true));
        let first = self.wait(*since, deadline);
        if let Some(seat) = &self.seat {
            if first.is_none() && !self.has_mail() && seat.help() {
                // More loops are likely to follow, so spinning starts afresh.
                *since = self.hub.now();
                self.desk.now.set(*since);
            }
            seat.set_idle(false);
        }
        first
    }

    #[inline]
    fn is_called(&self) -> bool {
        self.has_mail() || self.seat.as_ref().is_some_and(Seat::is_wanted)
    }

    #[inline]
    fn poll_link(&self) {
        if self.polls {
            self.mark_polled();
            self.hub.poll(self.desk.now.get(), Some(self.position), &mut self.frames.borrow_mut());
        }
    }

    #[inline(always)]
    fn mark_polled(&self) {
        if !self.hub.polled.load(Ordering::Relaxed) {
            self.hub.polled.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    fn has_mail(&self) -> bool {
        !self.frames.borrow().is_empty() || !self.worker.mailbox.queue.is_empty()
    }

    #[inline]
    fn take_mail(&self) -> Result<bool> {
        if !self.has_mail() {
            return Ok(false);
        }
        for parcel in self.frames.borrow_mut().drain(..) {
            self.worker.accept_frame(parcel)?;
        }
        let queue = &self.worker.mailbox.queue;
        for mail in
            std::iter::from_fn(|| (!queue.is_empty()).then(|| queue.pop())?).take(MAIL_PER_TURN)
        {
            self.worker.accept(mail)?;
        }
        Ok(true)
    }

    /// Returns when there is mail, or after a while. If mail comes during a spin, the clock is not
    /// read again, to keep that off the message's path. It may give the body of the first frame.
    #[inline(always)]
    fn wait(&self, idle_since: Time, deadline: Option<Time>) -> Option<Bytes> {
        let crowded = self.hub.layout.is_crowded();
        let spin = patience::spin(crowded, self.polling.get());
        let spin_until = deadline.unwrap_or(Time(u64::MAX)).min(idle_since + spin);
        // A lone worker gets its mail from the link, and keeps no other worker from the lock.
        let tries = if self.hub.mailboxes.len() == 1 && !crowded { POLLS } else { 1 };
        while self.desk.now.get() < spin_until {
            for _ in 0..if crowded { 1 } else { LOOKS } {
                if self.polls {
                    self.mark_polled();
                    let (now, own) = (self.desk.now.get(), &mut *self.frames.borrow_mut());
                    if let Some(body) = self.hub.wait(now, self.position, own, tries) {
                        return Some(body);
                    }
                }
                if self.is_called() {
                    return None;
                }
                if crowded {
                    std::thread::yield_now();
                } else if !self.polls {
                    // A poll takes a lock, which is pause enough.
                    std::hint::spin_loop();
                }
            }
            self.desk.now.set(self.hub.now());
        }
        self.sleep(idle_since, deadline);
        self.desk.now.set(self.hub.now());
        self.poll_link();
        None
    }

    #[inline(never)]
    fn sleep(&self, idle_since: Time, deadline: Option<Time>) {
        let link = || if self.polls { self.hub.planes[0].state() } else { (Idle::Rung, false) };
        let (state, crowded) = (link(), self.hub.layout.is_crowded());
        self.polling.set(state.0 == Idle::Poll);
        let timeout = patience::sleep(state, deadline, (idle_since, self.desk.now.get()), crowded);
        if timeout != Some(Duration::ZERO) {
            let changed = || self.is_called() || self.hub.job.is_halted() || link().0 != state.0;
            self.worker.mailbox.bell.sleep(timeout, changed);
        }
    }
}

impl Engine for Pump {
    fn worker(&self) -> &Worker {
        &self.worker
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) -> Result<()> {
        // The job fails here and now, since the driver could ignore the error.
        let fail = |error: &Error| self.hub.fail(self.position, error);
        let outcome = panics::catch(|| self.pump(done));
        self.seat.iter().for_each(|seat| seat.leave(false));
        outcome.inspect_err(fail)
    }

    fn started(&self) -> &Cell<bool> {
        &self.started
    }
}
