//! What the threads of one rank share.
//!
//! Whichever thread gets a plane's lock polls it, and puts each frame in its worker's mailbox
//! before letting go. So frames reach a worker in the order that they left the link.
//! All that one worker sends to one rank takes the same plane, so that order is the sender's.

use super::job::Job;
use super::plane::{Plane, Request};
use crate::abroad::{ABROAD, FAREWELL};
use crate::worker::{Background, Errand, Mail, Mailbox, Ports};
use crate::{Error, Result};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank, Time};
use imbrex_net::{Frame, Lane};
use imbrex_team::{Guild, Layout, Mode};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// In place of a worker, this marks a frame that tells the link's rank 0 of a failure.
const FAILURE: u32 = u32::MAX;
/// How long a failed rank waits for rank 0 to end the job, before it does so itself.
const PATIENCE: Duration = Duration::from_secs(3);

/// Which threads drive a rank's links.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Poller {
    /// Any worker, and the progress thread while all are busy.
    Workers,
    /// The first worker, where MPI lets no other thread call it.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    Leader,
    /// A communication thread for each plane.
    Threads,
}

/// Where a job lies on its link, which it has to itself unless programs are coupled.
#[derive(Default)]
pub(super) struct Quarter {
    /// The link's number for the job's rank 0. The job reaches the ranks below by wrapping round.
    pub(super) first: Rank,
    /// The program's name, if there are others.
    pub(super) program: Option<String>,
    /// For each partner, the link's number for the rank after its last.
    pub(super) partner_ends: Vec<Rank>,
}

pub(super) struct Hub {
    pub(super) rank: Rank,
    pub(super) quarter: Quarter,
    pub(super) job: Arc<Job>,
    pub(super) layout: Layout,
    pub(super) guild: Guild,
    pub(super) mailboxes: Vec<Arc<Mailbox>>,
    /// A lone rank has none.
    pub(super) planes: Vec<Plane>,
    pub(super) poller: Poller,
    /// Set by each worker's poll, and cleared by the progress thread.
    pub(super) polled: AtomicBool,
}

impl Hub {
    #[inline]
    pub(super) fn now(&self) -> Time {
        Time::since(self.job.origin)
    }

    /// Whether the worker at `position`, or with `None` the progress thread, may use the link.
    #[inline]
    pub(super) fn may_poll(&self, position: Option<u32>) -> bool {
        !self.planes.is_empty()
            && (self.poller == Poller::Workers
                || (self.poller == Poller::Leader && position == Some(0)))
    }

    /// Says whether the frame may be held until a `flush`.
    #[inline]
    fn send(&self, position: u32, to: Rank, frame: Frame, now: Time) -> bool {
        let to = to.wrapping_add(self.quarter.first);
        if self.may_poll(Some(position)) {
            return self.planes[0].send(|link| link.send(to, frame, now));
        }
        let plane = (position as usize + to as usize) % self.planes.len();
        self.planes[plane].request(Request::Send(to, frame));
        true
    }

    /// Has all that aggregation holds sent, since the worker at `position` will add no more.
    pub(super) fn flush(&self, position: u32, now: Time) {
        if self.may_poll(Some(position)) {
            self.planes[0].flush(now);
        } else {
            self.planes.iter().for_each(|plane| plane.request(Request::Flush));
        }
    }

    /// Polls the link unless another thread is doing so. Frames for the worker at `position` go
    /// straight to `own`, if its mailbox holds none that came before them.
    #[inline]
    pub(super) fn poll(&self, now: Time, position: Option<u32>, own: &mut Vec<Parcel>) {
        self.planes[0].drive(now, |link| {
            let direct = position.filter(|&position| self.has_no_mail(position));
            link.poll(now, &mut |from, frame| self.sort(from, frame, direct, own));
        });
    }

    /// The same for an idle worker, with up to `tries` polls under one lock. It may return the body
    /// of a frame that comes before all others.
    #[inline(always)]
    pub(super) fn wait(
        &self,
        now: Time,
        position: u32,
        own: &mut Vec<Parcel>,
        tries: usize,
    ) -> Option<Bytes> {
        let mut body = None;
        self.planes[0].drive(now, |link| {
            let direct = self.has_no_mail(position).then_some(position);
            let first = direct.filter(|_| own.is_empty());
            body = link
                .wait(now, tries, first, &mut |from, frame| self.sort(from, frame, direct, own));
        });
        body
    }

    #[inline]
    fn has_no_mail(&self, position: u32) -> bool {
        self.mailboxes[position as usize].queue.is_empty()
    }

    #[inline]
    fn sort(&self, from: Rank, frame: Frame, direct: Option<u32>, own: &mut Vec<Parcel>) {
        if Some(frame.worker) == direct {
            own.push(frame.parcel)
        } else {
            self.deliver(from, frame)
        }
    }

    pub(super) fn deliver(&self, from: Rank, Frame { worker, parcel, .. }: Frame) {
        match worker {
            ..ABROAD => self.mailboxes[worker as usize].post(Mail::Frame(parcel)),
            FAILURE => self.hear_failure(parcel),
            _ => self.deliver_from_abroad(from, worker, parcel),
        }
    }

    #[inline(never)]
    fn deliver_from_abroad(&self, from: Rank, mark: u32, parcel: Parcel) {
        let partner = self.quarter.partner_ends.partition_point(|&end| end <= from);
        let (position, errand): (_, Errand) = match mark {
            FAREWELL => (0, Box::new(move |worker| worker.accept_farewell(partner, &parcel))),
            _ => {
                (mark - ABROAD, Box::new(move |worker| worker.accept_from_abroad(partner, parcel)))
            }
        };
        self.mailboxes[position as usize].post(Mail::Errand(errand));
    }

    /// Takes a frame after the job has ended, when only a failure still matters.
    #[cfg(feature = "mpi")]
    pub(super) fn discard(&self, frame: Frame) {
        if frame.worker == FAILURE {
            self.hear_failure(frame.parcel);
        }
    }

    /// Ends the job because of `error`. In a job of several processes this does not return: the
    /// link's rank 0 is told, so that of many failures only one is printed.
    pub(super) fn fail(&self, position: u32, error: &Error) {
        let first = self.job.record(error);
        let Some(abort) = self.job.abort else { return self.job.halt() };
        let named = self.quarter.program.as_ref().map(|name| error.clone().within(name));
        let (error, reporter) =
            (named.as_ref().unwrap_or(error), self.quarter.first.wrapping_neg());
        if self.rank != reporter
            && first
            && let Ok(parcel) = Parcel::of(&(error.is_usage(), error.to_string()))
        {
            self.send(
                position,
                reporter,
                Frame { worker: FAILURE, lane: Lane::Control, parcel },
                self.now(),
            );
        }
        let began = Instant::now();
        while !first || (self.rank != reporter && began.elapsed() < PATIENCE) {
            if self.may_poll(Some(position)) {
                self.poll(self.now(), None, &mut Vec::new());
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

/// What a worker's ports and its pump tell each other.
#[derive(Default)]
pub(super) struct Desk {
    /// The time when the worker's turn began.
    pub(super) now: Cell<Time>,
    /// Whether aggregation may hold something that the worker sent.
    pub(super) unflushed: Cell<bool>,
}

/// One worker's access to its hub.
pub(super) struct HubPorts {
    pub(super) hub: Arc<Hub>,
    pub(super) position: u32,
    pub(super) desk: Rc<Desk>,
    pub(super) chores: Chores,
}

/// The threads that work in a worker's background. None outlasts the job.
#[derive(Default)]
pub(super) struct Chores(RefCell<Vec<JoinHandle<()>>>);

impl Drop for Chores {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|thread| _ = thread.join());
    }
}

impl Ports for HubPorts {
    fn now(&self) -> Time {
        self.hub.now()
    }

    fn post(&self, position: u32, mail: Mail) {
        self.hub.mailboxes[position as usize].post(mail);
    }

    fn send(&self, rank: Rank, frame: Frame) {
        self.desk.unflushed.set(self.hub.send(self.position, rank, frame, self.desk.now.get()));
    }

    fn send_plain(&self, rank: Rank, worker: u32, body: Bytes) {
        let Self { hub, desk, .. } = self;
        if !hub.may_poll(Some(self.position)) {
            let (lane, parcel) = (Lane::Data(Priority::NORMAL), Parcel { body, bulk: Vec::new() });
            return self.send(rank, Frame { worker, lane, parcel });
        }
        let to = rank.wrapping_add(hub.quarter.first);
        let holds = hub.planes[0].send(|link| link.send_plain(to, worker, body, desk.now.get()));
        desk.unflushed.set(holds);
    }

    fn hurry(&self) {
        if self.desk.unflushed.replace(false) {
            self.hub.flush(self.position, self.desk.now.get());
        }
    }

    fn packets(&self) -> u64 {
        let published = self.hub.poller == Poller::Threads;
        self.hub.planes.iter().map(|plane| plane.packets(published)).sum()
    }

    fn set_mode(&self, mode: Mode) {
        self.hub.guild.set_mode(mode);
    }

    fn background(&self, chore: Background) -> Result<()> {
        let (hub, position) = (self.hub.clone(), self.position as usize);
        let thread = thread::Builder::new().name("imbrex-chore".into()).spawn(move || {
            // A new thread inherits the one core of its worker.
            hub.layout.unpin();
            hub.mailboxes[position].post(Mail::Errand(chore()));
        });
        let mut threads = self.chores.0.borrow_mut();
        threads.retain(|thread| !thread.is_finished());
        threads
            .push(thread.map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?);
        Ok(())
    }

    fn catch_termination(&self) {
        self.hub.job.catch_termination.get().iter().for_each(|catch| catch());
    }
}
