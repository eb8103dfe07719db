//! Flow control, splitting and reassembly: a state machine with no I/O and no clock.
//!
//! A frame with a short body and no bulk is one packet. Any other is one packet per piece of its
//! buffers, and the last of them carries the body.
//!
//! **Whole and in order.** The sender finishes a lane's frame before it starts the lane's next:
//! control frames leave all at once, data bypasses the backlog only when that is empty, and the
//! backlog serves either the oldest frame of the best priority or the oldest of all, each of which
//! is the oldest of its lane. The link keeps a lane's order. So the receiver has at most one
//! unfinished frame per source and lane, and packets need no sequence numbers.
//!
//! **Bounded.** A data packet costs its size plus `CHARGE`, and leaves only while the sender's
//! credit is positive. For each pair of ranks, the sender's credit, the cost of packets under way,
//! what the receiver owes and the credit on its way back always sum to `WINDOW`. So the link holds
//! at most a window and one packet of data for the pair. Credit travels as amounts, which add up
//! the same in any order.
//!
//! **No deadlock.** Credit is owed on receipt, whatever becomes of the frame, and rides on any
//! packet going back. If a sender is out of credit and nothing is under way, the receiver owes a
//! whole window. But it never rests owing half: it sends a credit packet, which costs nothing.
//!
//! **No starvation.** Every `OLDEST_EVERY`th packet from the backlog is of the oldest frame, so a
//! frame waits for at most that many times the packets that were queued before it.

mod backlog;
mod outgoing;
mod peers;
#[cfg(all(test, not(loom)))]
mod tests;

use crate::link::{BODY, Kind, Packet};
use crate::{Frame, Lane};
use backlog::Backlog;
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Rank, Time};
use outgoing::Outgoing;
use peers::Peers;
use rustc_hash::FxHashMap;
use std::mem::take;

/// The credit that each rank starts with towards each other, in bytes.
const WINDOW: u32 = 4 << 20;
/// What a packet costs beyond its size. It bounds the number of small packets under way.
const CHARGE: u32 = 512;
/// How many emptied lists of buffers are kept for frames that arrive.
const SPARE_LISTS: usize = 64;

#[derive(Default)]
pub(crate) struct Protocol {
    peers: Peers<Peer>,
    /// How many peers have a backlog.
    waiting: usize,
    /// The finished buffers of each frame that has partly arrived.
    unfinished: FxHashMap<(Rank, Lane), Vec<Bytes>>,
    spare_lists: Vec<Vec<Bytes>>,
}

#[derive(Default)]
struct Peer {
    /// The cost of the packets sent that the peer has not given credit for.
    spent: u32,
    /// The cost of the packets received that the peer has not been given credit for.
    owed: u32,
    /// Between calls, this is empty unless the whole window is spent.
    backlog: Backlog,
}

#[inline]
fn cost(packet: &Packet) -> u32 {
    cost_of(packet.lane, packet.size())
}

#[inline]
fn cost_of(lane: Lane, size: usize) -> u32 {
    match lane {
        Lane::Control => 0,
        // A packet holds at most a body and a piece.
        Lane::Data(_) => size as u32 + CHARGE,
    }
}

fn keep(spare_lists: &mut Vec<Vec<Bytes>>, list: Vec<Bytes>) {
    if list.capacity() > 0 && spare_lists.len() < SPARE_LISTS {
        spare_lists.push(list);
    }
}

impl Peer {
    #[inline]
    fn emit(&mut self, mut packet: Packet, out: &mut impl FnMut(Packet)) {
        self.spent += cost(&packet);
        packet.credit = take(&mut self.owed);
        out(packet);
    }

    fn serve_backlog(&mut self, spare_lists: &mut Vec<Vec<Bytes>>, out: &mut impl FnMut(Packet)) {
        while self.spent < WINDOW
            && let Some((packet, finished)) = self.backlog.next_packet()
        {
            self.emit(packet, out);
            if let Some(frame) = finished {
                keep(spare_lists, frame.into_list());
            }
        }
    }
}

impl Protocol {
    /// Takes a frame, and gives `out` the packets that may leave for `to` now.
    #[inline]
    pub(crate) fn send(&mut self, to: Rank, frame: Frame, out: &mut impl FnMut(Packet)) {
        let peer = self.peers.get(to);
        let is_one_packet = frame.parcel.bulk.is_empty() && frame.parcel.body.len() <= BODY;
        if !(is_one_packet && (frame.lane == Lane::Control || peer.spent < WINDOW)) {
            return self.split_or_queue(to, frame, out);
        }
        let Frame { worker, lane, parcel } = frame;
        let credit = take(&mut peer.owed);
        peer.spent += cost_of(lane, parcel.body.len());
        let (kind, body) = (Kind::Last, parcel.body);
        out(Packet { kind, lane, worker, credit, body, piece: None, due: Time(0) });
    }

    #[inline(never)]
    fn split_or_queue(&mut self, to: Rank, frame: Frame, out: &mut impl FnMut(Packet)) {
        let peer = self.peers.get(to);
        match frame.lane {
            Lane::Control => {
                let (mut frame, mut kind) = (Outgoing::new(frame), Kind::Part);
                while kind == Kind::Part {
                    let packet = frame.next_packet();
                    kind = packet.kind;
                    peer.emit(packet, out);
                }
                keep(&mut self.spare_lists, frame.into_list());
            }
            Lane::Data(priority) => {
                self.waiting += usize::from(peer.backlog.is_empty());
                peer.backlog.push(priority, Outgoing::new(frame));
                peer.serve_backlog(&mut self.spare_lists, out);
                self.waiting -= usize::from(peer.backlog.is_empty());
            }
        }
    }

    /// Empties a packet, gives `out` the packets to send back, and returns the frame that it ends.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        from: Rank,
        packet: &mut Packet,
        out: &mut impl FnMut(Packet),
    ) -> Option<Frame> {
        let peer = self.peers.get(from);
        peer.spent -= packet.credit;
        peer.owed += cost(packet);
        if !peer.backlog.is_empty() {
            peer.serve_backlog(&mut self.spare_lists, out);
            self.waiting -= usize::from(peer.backlog.is_empty());
        }
        if peer.owed >= WINDOW / 2 {
            peer.emit(Packet::new(Kind::Credit, Lane::Control, 0), out);
        }
        if packet.kind == Kind::Last && packet.piece.is_none() {
            let parcel = Parcel { body: take(&mut packet.body), bulk: Vec::new() };
            return Some(Frame { worker: packet.worker, lane: packet.lane, parcel });
        }
        self.assemble(from, packet)
    }

    #[inline(never)]
    fn assemble(&mut self, from: Rank, packet: &mut Packet) -> Option<Frame> {
        let Packet { kind, lane, worker, .. } = *packet;
        let (mut body, mut bulk) = (take(&mut packet.body), Vec::new());
        if let Some(piece) = packet.piece.take() {
            let begun = self.unfinished.remove(&(from, lane));
            bulk = begun.or_else(|| self.spare_lists.pop()).unwrap_or_default();
            if piece.range.end == piece.total {
                match kind {
                    Kind::LastOfBody => body = piece.buffer,
                    _ => bulk.push(piece.buffer),
                }
            }
        }
        match kind {
            Kind::Credit => None,
            Kind::Part => {
                self.unfinished.insert((from, lane), bulk);
                None
            }
            Kind::Last | Kind::LastOfBody => {
                Some(Frame { worker, lane, parcel: Parcel { body, bulk } })
            }
        }
    }

    /// Whether a frame waits for credit or has partly arrived.
    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.waiting > 0 || !self.unfinished.is_empty()
    }
}
