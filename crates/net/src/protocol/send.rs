//! The sending half of the protocol.

use super::backlog::Backlog;
use super::outgoing::{Outgoing, Turn};
use super::pace::{Pace, SMALLEST_CHUNK};
use super::{CHARGE, NORMAL, Peer, Protocol, Queue, WINDOW, cost, keep};
use crate::link::{BODY, Class, Kind, PIECE, Packet, Plain};
use crate::{Frame, Lane};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Rank, Time};
use std::mem::{replace, take};

/// This much may be under way to a peer before it needs a queue.
const CALM: u32 = SMALLEST_CHUNK;

#[inline]
fn is_one_packet(frame: &Frame) -> bool {
    frame.parcel.bulk.is_empty() && frame.parcel.body.len() <= BODY
}

#[inline]
fn whole(Frame { worker, lane, parcel }: Frame) -> Packet {
    Packet {
        kind: Kind::Last,
        asks: false,
        lane,
        worker,
        credit: 0,
        body: parcel.body,
        piece: None,
    }
}

impl Peer {
    /// Whether an ordinary packet could leave at once.
    pub(super) fn is_clear(&self) -> bool {
        let is_paced = |queue: &Queue| queue.pace.as_ref().is_some_and(|p| !p.allows(self.spent));
        self.spent < WINDOW && !self.has_backlog() && !self.queue.as_deref().is_some_and(is_paced)
    }

    fn measure_room(&mut self) {
        self.room = match self.queue.as_deref() {
            _ if self.has_backlog() || self.sent.needs_fence() => 0,
            None => CALM.saturating_sub(self.spent),
            Some(Queue { pace: None, .. }) => WINDOW.saturating_sub(self.spent),
            Some(Queue { pace: Some(pace), .. }) => pace.room(self.credited, self.spent),
        };
    }
}

impl Protocol {
    /// Takes a frame, and gives the link the packets that may leave now.
    #[inline]
    pub(crate) fn send(&mut self, to: Rank, frame: Frame, now: Time) {
        if is_one_packet(&frame)
            && Class::of(frame.lane) == Class::Ordinary
            && let Some(credit) = self.pay_promptly(to, frame.parcel.body.len())
        {
            return self.link.send(to, Packet { credit, ..whole(frame) });
        }
        self.route(to, frame, now);
    }

    /// The same for a frame of the normal priority that has no bulk.
    #[inline(always)]
    pub(crate) fn send_plain(&mut self, to: Rank, worker: u32, body: Bytes, now: Time) {
        if body.len() <= BODY
            && let Some(credit) = self.pay_promptly(to, body.len())
        {
            return self.link.send_plain(to, Plain { worker, credit }, body);
        }
        let parcel = Parcel { body, bulk: Vec::new() };
        self.route(to, Frame { worker, lane: NORMAL, parcel }, now);
    }

    /// If an ordinary packet may leave at once and alone, accounts for it and gives its credit.
    #[inline(always)]
    fn pay_promptly(&mut self, to: Rank, len: usize) -> Option<u32> {
        let (peer, cost) = (self.peers.get(to), len as u32 + CHARGE);
        if !self.bundles.is_prompt() || cost >= peer.room {
            return None;
        }
        self.bundles.note_reply();
        peer.sent.count_direct();
        peer.room -= cost;
        peer.spent += cost;
        self.counters.packets += 1;
        Some(take(&mut peer.owed))
    }

    #[inline(never)]
    fn route(&mut self, to: Rank, frame: Frame, now: Time) {
        if !self.join_burst(to, &frame) {
            self.route_any(to, frame, now);
        }
    }

    #[inline(never)]
    fn route_any(&mut self, to: Rank, frame: Frame, now: Time) {
        match Class::of(frame.lane) {
            Class::Ordinary => self.send_ordinary(to, frame, now),
            Class::Urgent => self.send_alone(to, frame),
            Class::Control => {
                let (mut frame, mut kind) = (Outgoing::new(frame), Kind::Part);
                while kind == Kind::Part {
                    let packet = frame.next_packet(PIECE);
                    kind = packet.kind;
                    self.emit(to, packet);
                }
                keep(&mut self.spare_lists, frame.into_list());
            }
        }
    }

    pub(super) fn emit(&mut self, to: Rank, packet: Packet) {
        self.link.send(to, self.peers.get(to).charge(packet, &mut self.counters));
    }

    /// Sends a data frame straight to its destination, outside any bundle.
    pub(super) fn send_alone(&mut self, to: Rank, frame: Frame) {
        let peer = self.peers.get(to);
        peer.measure_room();
        let is_urgent = Class::of(frame.lane) == Class::Urgent;
        let may_go = frame.parcel.body.len() + (CHARGE as usize) < peer.room as usize
            || (is_urgent && peer.spent < WINDOW && !peer.has_backlog());
        if may_go && is_one_packet(&frame) {
            return self.emit(to, whole(frame));
        }
        self.enqueue(to, Outgoing::new(frame));
    }

    pub(super) fn send_bundle(&mut self, to: Rank, mut bundle: Outgoing) {
        let peer = self.peers.get(to);
        peer.measure_room();
        if bundle.size() + (CHARGE as usize) < peer.room as usize {
            self.emit(to, bundle.next_packet(PIECE));
            return self.repay(bundle.debts);
        }
        self.enqueue(to, bundle);
    }

    fn enqueue(&mut self, to: Rank, mut frame: Outgoing) {
        let queue = self.peers.get(to).queue.get_or_insert_with(|| {
            Box::new(Queue {
                backlog: Backlog::default(),
                is_waiting: false,
                pace: Pace::new(self.link.speed(to)),
                takes_turns: self.turns.is_some() && self.link.leaves_node(to),
                is_in_line: false,
            })
        });
        if queue.takes_turns
            && frame.is_large()
            && let Some(turns) = &mut self.turns
            && let Some(rate) = queue.pace.as_ref().and_then(Pace::rate)
        {
            turns.learn_rate(to, rate);
            frame.turn = Turn::Awaited;
        }
        queue.backlog.push(frame);
        if self.serve(to) {
            self.take_turns();
        }
    }

    /// Sends what may leave of a backlog, and returns whether the peer has joined the line.
    pub(super) fn serve(&mut self, to: Rank) -> bool {
        let peer = self.peers.get(to);
        let Some(mut queue) = peer.queue.take() else { return false };
        let Queue { backlog, pace, .. } = &mut *queue;
        let mut debts = Vec::new();
        let is_open = |pace: &Option<Pace>, spent| pace.as_ref().is_none_or(|p| p.allows(spent));
        while peer.spent < WINDOW {
            let is_open = is_open(pace, peer.spent);
            let may_go = |frame: &Outgoing| {
                frame.class() == Class::Urgent || (is_open && frame.turn != Turn::Awaited)
            };
            let Some((ticket, frame)) = backlog.choose(may_go) else { break };
            let mut packet = frame.next_packet(pace.as_ref().map_or(PIECE, Pace::chunk));
            if let Some(pace) = pace.as_mut().filter(|_| frame.class() == Class::Ordinary)
                && (frame.is_large() || pace.is_due(peer.credited, peer.spent + cost(&packet)))
            {
                let now = (self.clock)();
                if pace.start(peer.credited, now) {
                    let probe = Packet { asks: true, ..Packet::new(Kind::Credit, NORMAL, 0) };
                    self.link.send(to, peer.charge(probe, &mut self.counters));
                }
                packet.asks = true;
                pace.ask(peer.credited.wrapping_add(peer.spent + cost(&packet)));
                if let (Turn::Granted, Some(turns)) = (frame.turn, &mut self.turns) {
                    turns.commit(to, packet.size(), now);
                }
            }
            let is_last = packet.kind != Kind::Part;
            self.link.send(to, peer.charge(packet, &mut self.counters));
            if is_last {
                let mut frame = backlog.remove(ticket);
                debts.append(&mut frame.debts);
                keep(&mut self.spare_lists, frame.into_list());
            }
        }
        let is_waiting = !backlog.is_empty();
        let is_held_back = is_waiting && !(peer.spent < WINDOW && is_open(pace, peer.spent));
        if let Some(pace) = pace.as_mut().filter(|_| !is_held_back) {
            pace.stop();
        }
        let joins = queue.takes_turns && !queue.is_in_line && queue.backlog.awaiting().is_some();
        if let Some(turns) = self.turns.as_mut().filter(|_| joins) {
            queue.is_in_line = true;
            turns.join(to);
        }
        self.waiting += usize::from(is_waiting);
        self.waiting -= usize::from(replace(&mut queue.is_waiting, is_waiting));
        peer.queue = Some(queue);
        peer.measure_room();
        self.repay(debts);
        joins
    }

    /// Starts the large frames whose turn has come.
    pub(super) fn take_turns(&mut self) {
        while let Some(turns) = &mut self.turns {
            let grant = |to| {
                let queue = self.peers.get(to).queue.as_mut().expect("a peer in line has a queue");
                queue.is_in_line = false;
                queue.backlog.awaiting().map_or(0, |frame| {
                    frame.turn = Turn::Granted;
                    frame.size()
                })
            };
            let Some(to) = turns.take((self.clock)(), grant) else { break };
            self.serve(to);
        }
        self.update_due();
    }

    /// Owes the credit that was withheld for frames that have now been forwarded.
    fn repay(&mut self, debts: Vec<(Rank, u32)>) {
        for (source, amount) in debts {
            self.peers.get(source).owed += amount;
            self.return_credit(source);
        }
    }

    pub(super) fn return_credit(&mut self, to: Rank) {
        if self.peers.get(to).owed >= WINDOW / 2 {
            self.emit(to, Packet::new(Kind::Credit, Lane::Control, 0));
        }
    }
}
