//! The receiving half of the protocol.

use super::pace::Pace;
use super::{CHARGE, Protocol, WINDOW, cost};
use crate::link::{Class, Kind, Packet};
use crate::{Frame, Lane};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Rank, Time};
use std::mem::take;
use std::time::Duration;

/// Takes each frame that has arrived, with its source.
pub(super) type Deliver<'a> = &'a mut dyn FnMut(Rank, Frame);

impl Protocol {
    /// Empties a packet, answers it, and delivers the frames that it completes.
    #[inline]
    pub(crate) fn receive(&mut self, from: Rank, packet: &mut Packet, now: Time, deliver: Deliver) {
        let peer = self.peers.get(from);
        peer.spent -= packet.credit;
        peer.credited = peer.credited.wrapping_add(packet.credit);
        peer.owed += cost(packet);
        let is_whole = packet.kind == Kind::Last && packet.piece.is_none() && !packet.asks;
        if !(is_whole && peer.owed < WINDOW / 2 && self.waiting == 0 && self.grid.is_none()) {
            return self.receive_any(from, packet, now, deliver);
        }
        let parcel = Parcel { body: take(&mut packet.body), bulk: Vec::new() };
        deliver(from, Frame { worker: packet.worker, lane: packet.lane, parcel });
    }

    /// Accounts for a plain packet and returns true, unless it needs all of `receive`.
    #[inline(always)]
    pub(crate) fn receive_plain(&mut self, from: Rank, credit: u32, len: usize) -> bool {
        let peer = self.peers.get(from);
        let owed = peer.owed + len as u32 + CHARGE;
        let is_all = owed < WINDOW / 2 && self.waiting == 0 && self.grid.is_none();
        if is_all {
            peer.spent -= credit;
            peer.credited = peer.credited.wrapping_add(credit);
            peer.owed = owed;
            self.expect_reply();
        }
        is_all
    }

    #[inline(never)]
    fn receive_any(&mut self, from: Rank, packet: &mut Packet, now: Time, deliver: Deliver) {
        let mut look = false;
        match packet.kind {
            Kind::Receipt => look = self.read_receipt(from, packet),
            Kind::Bundle => {
                // No credit for it may leave before it is known how much to withhold.
                self.peers.get(from).owed -= cost(packet);
                let withheld = self.unbundle(from, &packet.body, now, deliver);
                self.peers.get(from).owed += cost(packet) - withheld;
            }
            _ => {}
        }
        if packet.asks {
            self.send_receipt(from);
        }
        if self.peers.get(from).has_backlog() {
            look |= self.serve(from);
        }
        if look {
            self.take_turns();
        }
        self.return_credit(from);
        match self.assemble(from, packet) {
            Some(frame) if self.grid.is_some() && Class::of(frame.lane) == Class::Ordinary => {
                self.merges.direct(from, frame, deliver);
            }
            Some(frame) => deliver(from, frame),
            None => {}
        }
    }

    /// Its body is this rank's lateness in microseconds. In place of a worker it has 1 if this rank
    /// is sending in bulk too.
    fn send_receipt(&mut self, to: Rank) {
        let micros = u32::try_from(self.link.lateness().as_micros()).unwrap_or(u32::MAX);
        let peer = self.peers.get(to);
        let pace = peer.queue.as_ref().and_then(|queue| queue.pace.as_ref());
        let two_way = u32::from(pace.is_some_and(Pace::delays_receipts));
        let body = Bytes::copy_of(&micros.to_le_bytes());
        self.emit(to, Packet { body, ..Packet::new(Kind::Receipt, Lane::Control, two_way) });
    }

    /// Returns whether it may have changed whose turn it is.
    fn read_receipt(&mut self, from: Rank, receipt: &Packet) -> bool {
        let micros = u32::from_le_bytes(*receipt.body.first_chunk().expect("a receipt has a body"));
        let (peer, now, mine) = (self.peers.get(from), (self.clock)(), self.link.lateness());
        let queue = peer.queue.as_mut().expect("only a queue asks for receipts");
        let pace = queue.pace.as_mut().expect("only a pace asks for receipts");
        pace.read_receipt(mine + Duration::from_micros(micros.into()), receipt.worker == 1, now);
        peer.room = peer.room.min(pace.room(peer.credited, peer.spent));
        let Some(turns) = self.turns.as_mut().filter(|_| queue.takes_turns) else { return false };
        turns.learn_lateness(mine, now);
        let Some(rate) = pace.rate() else { return false };
        turns.learn_rate(from, rate);
        turns.correct(from, pace.queued(peer.spent), pace.is_stated(), now);
        true
    }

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
            Kind::Credit | Kind::Bundle | Kind::Receipt => None,
            Kind::Part => {
                self.unfinished.insert((from, lane), bulk);
                None
            }
            Kind::Last | Kind::LastOfBody => {
                Some(Frame { worker, lane, parcel: Parcel { body, bulk } })
            }
        }
    }
}
