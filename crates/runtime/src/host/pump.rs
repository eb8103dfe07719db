//! One worker's loop: take in mail, run a turn, and when there is neither, spin and then sleep.

use super::hub::{Hub, HubPorts};
use crate::driver::Engine;
use crate::worker::{Charter, Worker};
use crate::{Error, Result, panics};
use imbrex_core::Time;
use imbrex_core::wire::Parcel;
use imbrex_net::Idle;
use imbrex_team::Team;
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
/// How long an idle worker spins. Waking a thread takes tens of microseconds.
const SPIN: Duration = Duration::from_micros(200);
/// MPI cannot wake a thread, so a sleep always delays a message, and spinning pays for longer.
const SPIN_POLLING: Duration = Duration::from_millis(1);
/// With more threads than cores, the one that would end the wait may need this core.
const SPIN_CROWDED: Duration = Duration::from_micros(50);
/// A worker that must poll sleeps for this share of the time that it has been idle.
const NAP_SHARE: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(5);
const LONGEST_NAP_IN_TRANSFER: Duration = Duration::from_micros(100);

pub(super) struct Pump {
    worker: Rc<Worker>,
    hub: Arc<Hub>,
    position: u32,
    polls: bool,
    now: Rc<Cell<Time>>,
    /// Frames straight from the link. They come before all that is in the mailbox.
    frames: RefCell<Vec<Parcel>>,
    /// Whether the link has no bell, as of the last sleep.
    polling: Cell<bool>,
    started: Cell<bool>,
}

impl Pump {
    pub(super) fn new(hub: Arc<Hub>, position: u32, charter: Arc<Charter>, team: Team) -> Self {
        let now = Rc::new(Cell::new(hub.now()));
        let ports = Box::new(HubPorts { hub: hub.clone(), position, turn: now.clone() });
        let (id, mailbox) =
            (charter.roster.leader(hub.rank) + position, &hub.mailboxes[position as usize]);
        let worker = Worker::new(id, charter, team, mailbox.clone(), ports);
        let (polls, (frames, polling, started)) =
            (hub.may_poll(Some(position)), Default::default());
        Self { worker, hub, position, polls, now, frames, polling, started }
    }

    /// Serves until the driver ends the job.
    pub(super) fn serve(&self) -> Result<()> {
        self.run_until(&mut || self.worker.is_stopped() || self.hub.job.is_halted())
    }

    fn pump(&self, done: &mut dyn FnMut() -> bool) -> Result<()> {
        let mut idle_since = None;
        self.now.set(self.hub.now());
        while !done() {
            if self.hub.job.is_halted() {
                return self.hub.job.failure().map_or(Ok(()), Err);
            }
            let now = self.now.get();
            if self.take_mail()? | self.worker.turn(now)? {
                idle_since = None;
                self.now.set(self.hub.now());
                self.poll_link(1);
            } else if !done() {
                let deadline = self.worker.rest(now)?;
                if !done() {
                    self.wait(*idle_since.get_or_insert(now), deadline);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn poll_link(&self, tries: usize) {
        if self.polls {
            self.hub.poll(
                self.now.get(),
                Some(self.position),
                &mut self.frames.borrow_mut(),
                tries,
            );
            if !self.hub.polled.load(Ordering::Relaxed) {
                self.hub.polled.store(true, Ordering::Relaxed);
            }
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
    /// read again, to keep that off the message's path.
    fn wait(&self, idle_since: Time, deadline: Option<Time>) {
        let crowded = self.hub.layout.is_crowded();
        let spin = match (crowded, self.polling.get()) {
            (true, _) => SPIN_CROWDED,
            (false, true) => SPIN_POLLING,
            (false, false) => SPIN,
        };
        let spin_until = deadline.unwrap_or(Time(u64::MAX)).min(idle_since + spin);
        // A lone worker gets its mail from the link, and keeps no other worker from the lock.
        let tries = if self.hub.mailboxes.len() == 1 && !crowded { POLLS } else { 1 };
        while self.now.get() < spin_until {
            for _ in 0..if crowded { 1 } else { LOOKS } {
                self.poll_link(tries);
                if self.has_mail() {
                    return;
                }
                if crowded {
                    std::thread::yield_now();
                } else if !self.polls {
                    // A poll takes a lock, which is pause enough.
                    std::hint::spin_loop();
                }
            }
            self.now.set(self.hub.now());
        }
        self.sleep(self.now.get() - idle_since, deadline);
        self.now.set(self.hub.now());
        self.poll_link(1);
    }

    fn sleep(&self, idle_for: Duration, deadline: Option<Time>) {
        let now = self.now.get();
        let link = || if self.polls { self.hub.link_state() } else { (Idle::Rung, false) };
        let (idle, busy) = link();
        self.polling.set(idle == Idle::Poll);
        let link_due = match idle {
            Idle::Rung => None,
            Idle::Until(due) => Some(due),
            Idle::Poll => Some(
                now + (idle_for / NAP_SHARE).min(if busy {
                    LONGEST_NAP_IN_TRANSFER
                } else {
                    LONGEST_NAP
                }),
            ),
        };
        let timeout = deadline.into_iter().chain(link_due).min().map(|due| due - now);
        // A sleep overshoots by about as long as a short spin, so a near deadline is spun for.
        let precise = idle != Idle::Poll && !self.hub.layout.is_crowded();
        let timeout =
            timeout.map(|left| if precise { left.saturating_sub(SPIN / 2) } else { left });
        if timeout != Some(Duration::ZERO) {
            let changed = || self.has_mail() || self.hub.job.is_halted() || link().0 != idle;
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
        panics::catch(|| self.pump(done)).inspect_err(fail)
    }

    fn started(&self) -> &Cell<bool> {
        &self.started
    }
}
