//! The interface between the protocol and whatever carries its packets. It is not stable.

use crate::{Idle, Lane};
use imbrex_core::{Bytes, Priority, Rank, Time};
use std::ops::Range;
use std::time::Duration;

/// The longest body that travels inside a packet. With its header it fits in 32 KiB.
pub const BODY: usize = (32 << 10) - 64;
/// The longest piece.
pub const PIECE: usize = 1 << 20;

/// Carries packets between ranks.
///
/// A link loses nothing, and keeps the order of packets that share a source, a destination and a
/// [`Class`]. It may reorder any others.
pub trait Link: Send {
    /// Takes a packet without blocking.
    fn send(&mut self, to: Rank, packet: Packet);

    /// Makes progress, and appends a bounded number of arrivals, each with its source.
    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>);

    /// Like `send`, for the commonest packet, in a form that is cheaper to hand down.
    fn send_plain(&mut self, to: Rank, head: Plain, body: Bytes) {
        self.send(to, head.packet(body));
    }

    /// For a caller with nothing else to do: polls about `tries` times, or until something comes.
    /// If that is one plain packet, it may be returned in place of being appended.
    fn wait(
        &mut self,
        now: Time,
        tries: usize,
        arrived: &mut Vec<(Rank, Packet)>,
    ) -> Option<(Rank, Plain, Bytes)> {
        poll_until_found(self, now, tries, arrived);
        None
    }

    /// Whether anything under way needs polling to finish.
    fn is_busy(&self) -> bool;

    /// How to wait for the next arrival.
    fn idle(&self) -> Idle;

    /// What is known about the speed of the way to a rank.
    fn speed(&self, _to: Rank) -> Speed {
        Speed::Memory
    }

    /// Whether packets to a rank go through the link that this rank's node shares.
    fn leaves_node(&self, _to: Rank) -> bool {
        false
    }

    /// The longest that a packet may lately have waited for this rank to poll.
    fn lateness(&self) -> Duration {
        Duration::ZERO
    }

    /// Ends this rank's use of the link.
    fn close(self: Box<Self>) {}
}

#[inline]
pub(crate) fn poll_until_found<L: Link + ?Sized>(
    link: &mut L,
    now: Time,
    tries: usize,
    arrived: &mut Vec<(Rank, Packet)>,
) {
    for _ in 0..tries {
        link.poll(now, arrived);
        if !arrived.is_empty() {
            break;
        }
    }
}

/// The head of a packet that is a whole frame of the normal priority, and asks for no receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    /// The frame's worker.
    pub worker: u32,
    /// Credit that the source hands back.
    pub credit: u32,
}

impl Plain {
    #[inline]
    pub(crate) fn packet(self, body: Bytes) -> Packet {
        let (Self { worker, credit }, lane) = (self, Lane::Data(Priority::NORMAL));
        Packet { kind: Kind::Last, asks: false, lane, worker, credit, body, piece: None }
    }
}

/// The speed of the way to a rank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speed {
    /// No queue forms that pacing could shorten.
    Memory,
    /// The link knows its speed.
    Stated {
        /// In bytes per second.
        rate: f64,
        /// For an empty packet.
        round_trip: Duration,
    },
    /// It has to be measured.
    Unknown,
}

/// The lanes whose packets a link keeps in one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// [`Lane::Control`].
    Control,
    /// Every urgent priority.
    Urgent,
    /// Every other priority.
    Ordinary,
}

impl Class {
    /// The class that a lane is in.
    #[inline]
    pub fn of(lane: Lane) -> Self {
        match lane {
            Lane::Control => Self::Control,
            Lane::Data(priority) if priority.is_urgent() => Self::Urgent,
            Lane::Data(_) => Self::Ordinary,
        }
    }
}

/// The unit that a link carries: a frame, a part of one, a bundle of them, or only credit.
#[derive(Debug)]
pub struct Packet {
    /// What the packet means.
    pub kind: Kind,
    /// Whether the source wants a [`Kind::Receipt`] for it.
    pub asks: bool,
    /// The frame's lane.
    pub lane: Lane,
    /// The frame's worker.
    pub worker: u32,
    /// Credit that the source hands back.
    pub credit: u32,
    /// A frame's body, a bundle or a receipt, and empty in other packets. At most [`BODY`] bytes.
    pub body: Bytes,
    /// The next stretch of the frame's buffers.
    pub piece: Option<Piece>,
}

/// What a packet means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Belongs to no frame.
    Credit,
    /// More of the frame follows.
    Part,
    /// Ends a frame, and holds its body.
    Last,
    /// Ends a frame whose body came in pieces, as its last buffer.
    LastOfBody,
    /// Holds small frames.
    Bundle,
    /// Answers the oldest packet that asked.
    Receipt,
}

/// At most [`PIECE`] bytes of a buffer. A lane carries the pieces of one buffer at a time, in order.
#[derive(Debug)]
pub struct Piece {
    /// The whole buffer. On arrival, only the final piece is sure to have it.
    pub buffer: Bytes,
    /// The bytes that this piece stands for.
    pub range: Range<usize>,
    /// The length of the whole buffer.
    pub total: usize,
}

impl Packet {
    /// A packet with no contents.
    #[inline]
    pub(crate) fn new(kind: Kind, lane: Lane, worker: u32) -> Self {
        Self { kind, asks: false, lane, worker, credit: 0, body: Bytes::default(), piece: None }
    }

    /// The bytes of contents that travel.
    #[inline]
    pub fn size(&self) -> usize {
        self.body.len() + self.piece.as_ref().map_or(0, |piece| piece.range.len())
    }
}
