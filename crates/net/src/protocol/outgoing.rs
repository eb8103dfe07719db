//! Splits a frame into packets.

use crate::Frame;
use crate::link::{BODY, Kind, PIECE, Packet, Piece};
use imbrex_core::Bytes;
use std::mem::take;

/// A frame that has not wholly left.
pub(super) struct Outgoing {
    /// A long body has been moved to the end of its bulk list.
    frame: Frame,
    /// The kind of the final packet.
    last: Kind,
    /// The buffer, and the offset within it, where the next piece starts.
    next: (usize, usize),
}

impl Outgoing {
    pub(super) fn new(mut frame: Frame) -> Self {
        let mut last = Kind::Last;
        if frame.parcel.body.len() > BODY {
            frame.parcel.bulk.push(take(&mut frame.parcel.body));
            last = Kind::LastOfBody;
        }
        Self { frame, last, next: (0, 0) }
    }

    /// The frame has wholly left once this returns anything but a [`Kind::Part`].
    pub(super) fn next_packet(&mut self) -> Packet {
        let Frame { worker, lane, parcel } = &mut self.frame;
        let mut packet = Packet::new(Kind::Part, *lane, *worker);
        let (index, start) = self.next;
        if let Some(buffer) = parcel.bulk.get_mut(index) {
            let total = buffer.len();
            let end = total.min(start + PIECE);
            // The final piece takes the buffer, so that a receiver in this process owns it alone.
            let buffer = if end == total { take(buffer) } else { buffer.clone() };
            self.next = if end == total { (index + 1, 0) } else { (index, end) };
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
