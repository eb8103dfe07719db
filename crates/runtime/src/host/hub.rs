//! What the threads of one rank share.
//!
//! Whichever thread gets the link's lock polls it, and puts each frame in its worker's mailbox
//! before letting go. So frames reach a worker in the order that they left the link.

use super::job::Job;
use crate::Error;
use crate::worker::{Mail, Mailbox, Ports};
use crossbeam_queue::SegQueue;
use imbrex_core::wire::Parcel;
use imbrex_core::{Rank, Time};
use imbrex_net::{Endpoint, Frame, Idle, Lane};
use imbrex_team::Layout;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// In place of a worker, this marks a frame that tells rank 0 of a failure.
const FAILURE: u32 = u32::MAX;
/// How long a failed rank waits for rank 0 to end the job, before it does so itself.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Hub {
    pub(super) rank: Rank,
    pub(super) job: Arc<Job>,
    pub(super) layout: Layout,
    pub(super) mailboxes: Vec<Arc<Mailbox>>,
    /// A job of one rank has none.
    link: Option<Mutex<Option<Endpoint>>>,
    /// Frames for the leader to send, if MPI lets no other thread call it.
    funnel: Option<SegQueue<(Rank, Frame)>>,
    /// Set by each worker's poll, and cleared by the progress thread.
    pub(super) polled: AtomicBool,
}

impl Hub {
    pub(super) fn new(
        rank: Rank,
        job: Arc<Job>,
        layout: Layout,
        mailboxes: Vec<Arc<Mailbox>>,
        link: Option<Endpoint>,
        any_thread: bool,
    ) -> Arc<Self> {
        let (link, funnel) =
            (link.map(|link| Mutex::new(Some(link))), (!any_thread).then(SegQueue::new));
        Arc::new(Self { rank, job, layout, mailboxes, link, funnel, polled: AtomicBool::new(true) })
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        Time::since(self.job.origin)
    }

    /// Whether the worker at `position`, or with `None` another thread, may poll the link.
    #[inline]
    pub(super) fn may_poll(&self, position: Option<u32>) -> bool {
        self.link.is_some() && (self.funnel.is_none() || position == Some(0))
    }

    #[inline]
    fn lock(&self) -> Option<MutexGuard<'_, Option<Endpoint>>> {
        Some(self.link.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    fn send(&self, position: u32, to: Rank, frame: Frame, now: Time) {
        if let Some(funnel) = self.funnel.as_ref().filter(|_| position != 0) {
            funnel.push((to, frame));
            self.mailboxes[0].bell.ring();
        } else if let Some(Some(link)) = self.lock().as_deref_mut() {
            link.send(to, frame, now);
        }
    }

    /// Polls the link unless another thread is doing so. Frames for the worker at `position` go
    /// straight to `own`, if its mailbox holds none that came before them. It makes up to
    /// `tries` polls under one lock, until there is such a frame.
    #[inline]
    pub(super) fn poll(
        &self,
        now: Time,
        position: Option<u32>,
        own: &mut Vec<Parcel>,
        tries: usize,
    ) {
        let mut link = match self.link.as_ref().map(Mutex::try_lock) {
            Some(Ok(link)) => link,
            Some(Err(TryLockError::Poisoned(link))) => link.into_inner(),
            _ => return,
        };
        let Some(link) = link.as_mut() else { return };
        while let Some((to, frame)) = self.funnel.as_ref().and_then(SegQueue::pop) {
            link.send(to, frame, now);
        }
        let direct =
            position.filter(|&position| self.mailboxes[position as usize].queue.is_empty());
        for _ in 0..tries {
            link.poll(now, &mut |_, Frame { worker, parcel, .. }| match worker {
                _ if Some(worker) == direct => own.push(parcel),
                FAILURE => self.hear_failure(parcel),
                _ => self.mailboxes[worker as usize].post(Mail::Frame(parcel)),
            });
            if !own.is_empty() {
                break;
            }
        }
    }

    /// How to wait for the link, and whether it has transfers under way.
    pub(super) fn link_state(&self) -> (Idle, bool) {
        if self.funnel.as_ref().is_some_and(|funnel| !funnel.is_empty()) {
            return (Idle::Until(Time(0)), true);
        }
        match self.lock().as_deref() {
            Some(Some(link)) => (link.idle(), link.is_busy()),
            _ => (Idle::Rung, false),
        }
    }

    pub(super) fn close(&self) {
        if let Some(link) = self.lock().and_then(|mut link| link.take()) {
            link.close();
        }
    }

    /// Ends the job because of `error`. In a job of several processes this does not return: rank 0
    /// is told, so that of many failures only one is printed.
    pub(super) fn fail(&self, position: u32, error: &Error) {
        let first = self.job.record(error);
        let Some(abort) = self.job.abort else { return self.job.halt() };
        if self.rank != 0
            && first
            && let Ok(parcel) = Parcel::of(&(error.is_usage(), error.to_string()))
        {
            self.send(
                position,
                0,
                Frame { worker: FAILURE, lane: Lane::Control, parcel },
                self.now(),
            );
        }
        let began = Instant::now();
        while !first || (self.rank != 0 && began.elapsed() < PATIENCE) {
            if self.may_poll(Some(position)) {
                self.poll(self.now(), None, &mut Vec::new(), 1);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        error.report();
        abort(error.status().into());
    }

    #[cold]
    fn hear_failure(&self, parcel: Parcel) {
        let (usage, text): (bool, String) = parcel.open(0).unwrap_or_default();
        let error = if usage { Error::usage(text) } else { Error::new(text) };
        if let Some(abort) = self.job.abort.filter(|_| self.job.record(&error)) {
            error.report();
            abort(error.status().into());
        }
    }
}

/// One worker's access to its hub.
pub(super) struct HubPorts {
    pub(super) hub: Arc<Hub>,
    pub(super) position: u32,
    /// The time when the worker's turn began.
    pub(super) turn: Rc<Cell<Time>>,
}

impl Ports for HubPorts {
    fn now(&self) -> Time {
        self.hub.now()
    }

    fn post(&self, position: u32, mail: Mail) {
        self.hub.mailboxes[position as usize].post(mail);
    }

    fn send(&self, rank: Rank, frame: Frame) {
        self.hub.send(self.position, rank, frame, self.turn.get());
    }
}
