//! Splits a frame into packets.

use super::NORMAL;
use crate::link::{BODY, Class, Kind, PIECE, Packet, Piece};
use crate::{Frame, Lane};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank};
use std::mem::take;

/// An ordinary frame of this many bytes takes turns, and asks for a receipt for every chunk.
const LARGE: usize = 64 << 10;

/// A frame or a bundle that has not wholly left.
pub(super) struct Outgoing {
    /// A long body has been moved to the end of its bulk list.
    frame: Frame,
    size: usize,
    /// The kind of the final packet.
    last: Kind,
    /// The buffer, and the offset within it, where the next piece starts.
    next: (usize, usize),
    pub(super) turn: Turn,
    /// The credit that is withheld from each source until this bundle has left.
    pub(super) debts: Vec<(Rank, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Needless,
    Awaited,
    Granted,
}

impl Outgoing {
    pub(super) fn new(mut frame: Frame) -> Self {
        let mut last = Kind::Last;
        let Parcel { body, bulk } = &mut frame.parcel;
        let size = body.len() + bulk.iter().map(|buffer| buffer.len()).sum::<usize>();
        if body.len() > BODY {
            bulk.push(take(body));
            last = Kind::LastOfBody;
        }
        Self { frame, size, last, next: (0, 0), turn: Turn::Needless, debts: Vec::new() }
    }

    pub(super) fn bundle(body: Bytes, debts: Vec<(Rank, u32)>) -> Self {
        let frame = Frame { worker: 0, lane: NORMAL, parcel: Parcel { body, bulk: Vec::new() } };
        Self { last: Kind::Bundle, debts, ..Self::new(frame) }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn class(&self) -> Class {
        Class::of(self.frame.lane)
    }

    pub(super) fn priority(&self) -> Priority {
        match self.frame.lane {
            Lane::Data(priority) => priority,
            Lane::Control => unreachable!("control frames never wait"),
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.size >= LARGE && self.class() == Class::Ordinary
    }

    /// The next packet, with a piece of about `chunk` bytes at most. The frame has wholly left
    /// once this returns anything but a [`Kind::Part`].
    pub(super) fn next_packet(&mut self, chunk: usize) -> Packet {
        let Frame { worker, lane, parcel } = &mut self.frame;
        let mut packet = Packet::new(Kind::Part, *lane, *worker);
        let (index, start) = self.next;
        if let Some(buffer) = parcel.bulk.get_mut(index) {
            let total = buffer.len();
            // A short tail is not worth a packet.
            let fits = total - start <= PIECE.min(chunk + chunk / 4);
            let end = if fits { total } else { start + chunk };
            // The final piece takes the buffer, so that a receiver in this process owns it alone.
            let buffer = if fits { take(buffer) } else { buffer.clone() };
            self.next = if fits { (index + 1, 0) } else { (index, end) };
            packet.piece = Some(Piece { buffer, range: start..end, total });
        }
        if self.next.0 == parcel.bulk.len() {
            packet.kind = self.last;
            packet.body = take(&mut parcel.body);
        }
        packet
    }

    /// The emptied bulk list, for reuse.
    pub(super) fn into_list(self) -> Vec<Bytes> {
        let mut list = self.frame.parcel.bulk;
        list.clear();
        list
    }
}
