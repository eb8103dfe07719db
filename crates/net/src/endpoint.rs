//! Joins the protocol to a link.

use crate::Frame;
use crate::link::{Link, Packet};
use crate::protocol::Protocol;
use imbrex_core::{Rank, Time};

/// One rank's access to the others. Nothing here blocks, except [`close`](Self::close).
pub struct Endpoint {
    protocol: Protocol,
    link: Box<dyn Link>,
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

impl Endpoint {
    /// An endpoint over a link that joins `ranks` ranks.
    #[doc(hidden)]
    pub fn over(link: Box<dyn Link>, ranks: u32) -> Self {
        Self { protocol: Protocol::default(), link, ranks, arrived: Vec::new() }
    }

    /// Sends a frame at once if credit allows, and queues it otherwise. `now` may be stale.
    ///
    /// # Panics
    /// If the job has no rank `to`.
    #[inline]
    pub fn send(&mut self, to: Rank, frame: Frame, now: Time) {
        assert!(to < self.ranks, "a frame is addressed to rank {to} of a job with {}", self.ranks);
        self.protocol.send(to, frame, &mut |packet| self.link.send(to, packet, now));
    }

    /// Drives the link, hands `deliver` each frame that has arrived with its source, returns
    /// credit and sends what was waiting for it.
    ///
    /// One call does a bounded amount of work, so it may leave arrivals for the next. Ask
    /// [`idle`](Self::idle) before sleeping.
    #[inline]
    pub fn poll(&mut self, now: Time, deliver: &mut dyn FnMut(Rank, Frame)) {
        self.link.poll(now, &mut self.arrived);
        if !self.arrived.is_empty() {
            self.receive(now, deliver);
        }
    }

    #[inline(never)]
    fn receive(&mut self, now: Time, deliver: &mut dyn FnMut(Rank, Frame)) {
        // Taken, so that a panic in `deliver` leaves no packet to be read twice.
        let mut arrived = std::mem::take(&mut self.arrived);
        for (from, packet) in &mut arrived {
            let reply = &mut |packet| self.link.send(*from, packet, now);
            if let Some(frame) = self.protocol.receive(*from, packet, reply) {
                deliver(*from, frame);
            }
        }
        arrived.clear();
        self.arrived = arrived;
    }

    /// Whether sends or receives are under way that need polling to finish.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.protocol.is_busy() || self.link.is_busy()
    }

    /// How a caller with nothing to do should wait.
    pub fn idle(&self) -> Idle {
        self.link.idle()
    }

    /// Drops the frames that wait for credit, and discards whatever still arrives.
    ///
    /// Control frames already sent still reach a rank that keeps polling. Under MPI this is
    /// collective, and returns once every rank has called it. An MPI endpoint that is dropped
    /// instead makes no MPI call and leaks its buffers, which suits only a job that is failing.
    pub fn close(self) {
        drop(self.protocol);
        self.link.close();
    }
}
