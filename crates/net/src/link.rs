//! The interface between the protocol and whatever carries its packets. It is not stable.

pub use crate::emulated::Egress;
use crate::{Idle, Lane};
use imbrex_core::{Bytes, Rank, Time};
use std::ops::Range;

/// The longest body that travels inside a packet. With its header it fits in 32 KiB.
pub const BODY: usize = (32 << 10) - 64;
/// The longest piece.
pub const PIECE: usize = 1 << 20;

/// Carries packets between ranks.
///
/// A link loses nothing, and keeps the order of packets that share a source, a destination and a
/// lane. It may reorder any others.
pub trait Link: Send {
    /// Takes a packet without blocking. `now` may be stale.
    fn send(&mut self, to: Rank, packet: Packet, now: Time);

    /// Makes progress, and appends a bounded number of arrivals, each with its source.
    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>);

    /// Whether anything under way needs polling to finish.
    fn is_busy(&self) -> bool;

    /// How to wait for the next arrival.
    fn idle(&self) -> Idle;

    /// Ends this rank's use of the link.
    fn close(self: Box<Self>) {}
}

/// The unit that a link carries: a frame, a part of one, or only credit.
#[derive(Debug)]
pub struct Packet {
    /// What the packet means.
    pub kind: Kind,
    /// The frame's lane.
    pub lane: Lane,
    /// The frame's worker.
    pub worker: u32,
    /// Credit that the source hands back.
    pub credit: u32,
    /// The frame's body in a [`Kind::Last`] packet, and empty in others. At most [`BODY`] bytes.
    pub body: Bytes,
    /// The next stretch of the frame's buffers.
    pub piece: Option<Piece>,
    /// When an emulated link lets the packet arrive. It does not leave the process.
    pub due: Time,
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
        Self { kind, lane, worker, credit: 0, body: Bytes::default(), piece: None, due: Time(0) }
    }

    /// The bytes of contents that travel.
    #[inline]
    pub fn size(&self) -> usize {
        self.body.len() + self.piece.as_ref().map_or(0, |piece| piece.range.len())
    }
}
