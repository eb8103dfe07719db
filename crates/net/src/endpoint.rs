//! One rank's access to the others.

use crate::link::{Link, Packet};
use crate::protocol::{Board, NEVER, Protocol};
use crate::{Frame, Options};
use imbrex_core::{Bytes, Rank, Time};

/// One rank's access to the others. Nothing here blocks, except [`close`](Self::close).
pub struct Endpoint {
    pub(crate) protocol: Protocol,
    ranks: u32,
    /// Empty between polls; kept for its capacity.
    arrived: Vec<(Rank, Packet)>,
}

/// How a caller with nothing to do should wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// Sleep: the bell rings when a packet arrives.
    Rung,
    /// Sleep until the bell rings or this time comes. It may have passed already.
    Until(Time),
    /// Keep polling: the link has no bell.
    Poll,
}

impl Idle {
    /// The same, but ending at `due` at the latest.
    pub fn at_most_until(self, due: Time) -> Self {
        match self {
            Self::Rung => Self::Until(due),
            Self::Until(time) => Self::Until(time.min(due)),
            Self::Poll => Self::Poll,
        }
    }
}

/// What an endpoint has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// The packets given to the link, including those that only carry credit.
    pub packets: u64,
    /// This endpoint's own frames that were put in bundles.
    pub bundled: u64,
    /// The frames of other ranks that this endpoint has forwarded.
    pub relayed: u64,
}

impl Endpoint {
    /// Puts something between the protocol and its link, as a simulator does.
    #[doc(hidden)]
    pub fn wrap_link(mut self, wrap: impl FnOnce(Box<dyn Link>) -> Box<dyn Link>) -> Self {
        self.protocol.link = wrap(self.protocol.link);
        self
    }

    pub(crate) fn new(
        link: Box<dyn Link>,
        rank: Rank,
        ranks: u32,
        options: &Options,
        board: Option<Board>,
    ) -> Self {
        let protocol = Protocol::new(link, rank, ranks, options, board);
        Self { protocol, ranks, arrived: Vec::new() }
    }

    /// Sends a frame at once if credit and the policies allow, and keeps it for a later poll
    /// otherwise. `now` may be stale.
    ///
    /// # Panics
    /// If the job has no rank `to`.
    #[inline]
    pub fn send(&mut self, to: Rank, frame: Frame, now: Time) {
        assert!(to < self.ranks, "a frame is addressed to rank {to} of a job with {}", self.ranks);
        self.protocol.send(to, frame, now);
    }

    /// Like [`send`](Self::send), and quicker, for a frame of the normal priority with no bulk.
    #[inline(always)]
    pub fn send_plain(&mut self, to: Rank, worker: u32, body: Bytes, now: Time) {
        assert!(to < self.ranks, "a frame is addressed to rank {to} of a job with {}", self.ranks);
        self.protocol.send_plain(to, worker, body, now);
    }

    /// Like about `tries` polls, for a worker with nothing else to do. If the first thing to come is
    /// a frame for `worker` that has no bulk, its body may be returned in place of being delivered.
    #[inline(always)]
    pub fn wait(
        &mut self,
        now: Time,
        tries: usize,
        worker: Option<u32>,
        deliver: &mut dyn FnMut(Rank, Frame),
    ) -> Option<Bytes> {
        if let Some((from, head, body)) = self.protocol.link.wait(now, tries, &mut self.arrived) {
            if worker == Some(head.worker)
                && self.protocol.receive_plain(from, head.credit, body.len())
            {
                return Some(body);
            }
            self.arrived.push((from, head.packet(body)));
        }
        self.finish_poll(now, deliver);
        None
    }

    /// Drives the link, hands `deliver` each frame that has arrived with its source, returns
    /// credit and sends what was waiting for credit or for this time.
    ///
    /// One call does a bounded amount of work, so it may leave arrivals for the next. Ask
    /// [`idle`](Self::idle) before sleeping.
    #[inline]
    pub fn poll(&mut self, now: Time, deliver: &mut dyn FnMut(Rank, Frame)) {
        self.protocol.link.poll(now, &mut self.arrived);
        self.finish_poll(now, deliver);
    }

    #[inline]
    fn finish_poll(&mut self, now: Time, deliver: &mut dyn FnMut(Rank, Frame)) {
        if !self.arrived.is_empty() {
            self.receive(now, deliver);
        }
        if now >= self.protocol.due() {
            self.protocol.tick(now);
        }
    }

    #[inline(never)]
    fn receive(&mut self, now: Time, deliver: &mut dyn FnMut(Rank, Frame)) {
        // Taken, so that a panic in `deliver` leaves no packet to be read twice.
        let mut arrived = std::mem::take(&mut self.arrived);
        for (from, packet) in &mut arrived {
            self.protocol.receive(*from, packet, now, deliver);
        }
        arrived.clear();
        self.arrived = arrived;
        self.protocol.expect_reply();
    }

    /// Sends all that aggregation holds. Call it when a worker has fallen idle.
    #[inline]
    pub fn flush(&mut self, now: Time) {
        if self.is_holding() {
            self.protocol.flush(now);
        }
    }

    /// Whether aggregation holds a frame, of this rank or on its way through. A poll can start that.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.protocol.open_bundles() > 0
    }

    /// Whether sends or receives are under way that need polling to finish. Held frames count.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.protocol.is_busy() || self.protocol.link.is_busy()
    }

    /// How a caller with nothing to do should wait. A send can change the answer, as a poll can.
    pub fn idle(&self) -> Idle {
        match (self.protocol.link.idle(), self.protocol.due()) {
            (idle, NEVER) => idle,
            (idle, due) => idle.at_most_until(due),
        }
    }

    /// What this endpoint has done so far.
    pub fn counters(&self) -> Counters {
        self.protocol.counters
    }

    /// Drops the data frames that have not left, those of other ranks too, and discards whatever
    /// still arrives.
    ///
    /// Control frames already sent still reach a rank that keeps polling. Under MPI this is
    /// collective, and returns once every rank has called it. An MPI endpoint that is dropped
    /// instead makes no MPI call and leaks its buffers, which suits only a job that is failing.
    pub fn close(self) {
        self.protocol.into_link().close();
    }
}
