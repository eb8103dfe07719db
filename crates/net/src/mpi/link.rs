//! The link over MPI.
//!
//! A packet is one message on the packet tag, and its piece is a second on the piece tag. MPI keeps
//! the order of each tag between two ranks, the slots are read in the order that they match, and
//! reading a packet posts the receive of its piece. So the nth piece meets the nth such receive,
//! and no tag has to count. A packet is held until its piece has landed, along with those behind
//! it in its class; other classes pass.
//!
//! Between ranks that share a [`Node`], every packet goes through the receiver's ring instead of the
//! packet tag. That keeps their order too, and pieces travel as before. If the node holds the whole
//! job, no slots are posted, and MPI is called only while a piece is under way. But MPI may finish a
//! receive before it has told the sender, and needs further calls to do so. So a sender that is
//! kept waiting knocks on the receiver's ring, and the receiver answers by driving MPI.
//!
//! A rank that is closing sends nothing more. So once all are closing, the packets sent less those
//! received, plus the unfinished sends, can only fall, and each rank's share of that sum errs only
//! upwards by being read early. When the sum is zero nothing is left in MPI or in a ring.

use super::comm::Comm;
use super::exit::Exit;
use super::node::Node;
use super::requests::{self, Landing, Slots, Tag, Transfer};
use super::trailer;
use crate::link::{BODY, Class, Link, Packet, Plain, Speed, poll_until_found};
use crate::peak::Peak;
use crate::{Idle, Lane};
use imbrex_core::{Bytes, Rank, Time};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, take};
use std::ops::Range;
use std::time::Duration;

/// The most packets that one poll reads from the ring, and from the slots.
const BATCH: usize = 256;
/// A caller that polls again within this time of finding nothing is waiting for a packet.
const SPINNING: Duration = Duration::from_micros(10);
/// A look at the ring is so cheap that this many stand for one poll.
const LOOKS: usize = 16;
/// A sender knocks each time that it has found a send unfinished this often.
const KNOCK_EVERY: u32 = 251;
/// Where the counts start: just below the limit, so that every run exercises the wrap.
const FIRST_COUNT: u64 = u64::MAX - 4;

const _: () = assert!(BODY + trailer::LONGEST <= Slots::SIZE);

pub(super) struct MpiLink {
    /// Freed only by `close`, since freeing is collective.
    comm: ManuallyDrop<Comm>,
    traffic: Traffic,
    /// Present if this rank takes turns.
    exit: Option<Exit>,
}

struct Traffic {
    node: Option<Node>,
    /// Absent if every packet comes through the node.
    slots: Option<Slots>,
    /// Each with its destination.
    sends: VecDeque<(Rank, Transfer)>,
    /// How often a send has been found unfinished since the last knock.
    stalls: u32,
    /// The classes with a buffer on its way.
    streams: FxHashMap<(Rank, Class), Stream>,
    spare_streams: Vec<Stream>,
    /// When the last poll was, if it found nothing.
    quiet_at: Option<Time>,
    /// When MPI was last asked for packets, and the longest of the recent gaps between such times.
    polled_at: Option<Time>,
    gaps: Peak,
    sent: u64,
    received: u64,
}

#[derive(Default)]
struct Stream {
    /// Those with a piece correspond, in order, to the receives in their lane's landing.
    held: VecDeque<Packet>,
    /// At most one for each lane. An empty one may be given to another.
    landings: Vec<(Lane, Landing)>,
}

impl Stream {
    fn landing(landings: &mut Vec<(Lane, Landing)>, lane: Lane) -> &mut Landing {
        let own = landings.iter().position(|(owner, _)| *owner == lane);
        let place = own.or_else(|| landings.iter().position(|(_, landing)| landing.is_empty()));
        let place = place.unwrap_or_else(|| {
            landings.push((lane, Landing::default()));
            landings.len() - 1
        });
        landings[place].0 = lane;
        &mut landings[place].1
    }
}

impl MpiLink {
    /// Collective.
    pub(super) fn new(comm: Comm, shared_memory: bool, exit: Option<Exit>) -> Self {
        let node = Node::join(&comm, shared_memory);
        let needs_slots = node.as_ref().is_none_or(|node| node.ranks() < comm.ranks());
        let traffic = Traffic {
            node,
            slots: needs_slots.then(|| Slots::new(&comm)),
            sends: VecDeque::new(),
            stalls: 0,
            streams: FxHashMap::default(),
            spare_streams: Vec::new(),
            quiet_at: None,
            polled_at: None,
            gaps: Peak::default(),
            sent: FIRST_COUNT,
            received: FIRST_COUNT,
        };
        Self { comm: ManuallyDrop::new(comm), traffic, exit }
    }
}

impl Traffic {
    /// Whether a poll is sure to find nothing to do.
    #[inline]
    fn is_quiet(&mut self) -> bool {
        self.slots.is_none()
            && !self.has_transfers()
            && self.node.as_mut().is_some_and(Node::is_quiet)
    }

    #[inline(never)]
    fn poll_at(&mut self, comm: &Comm, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        if self.slots.is_some() && self.polled_at < Some(now) {
            let gap = now - self.polled_at.replace(now).unwrap_or(now);
            self.gaps.observe(gap, now);
        }
        // Looking for a second packet misses the cache, or runs MPI's whole progress loop, while
        // the first one waits. It pays only if packets have had time to pile up.
        let is_spinning = self.quiet_at.is_some_and(|then| now <= then + SPINNING);
        let found = self.poll(comm, if is_spinning { 1 } else { BATCH }, arrived);
        self.quiet_at = (!found).then_some(now);
    }

    /// Reads at most `limit` packets from each source of them, and returns whether there were any.
    #[inline]
    fn poll(&mut self, comm: &Comm, limit: usize, arrived: &mut Vec<(Rank, Packet)>) -> bool {
        let before = arrived.len();
        let mut found = self.poll_node(comm, limit, arrived);
        // A packet from the ring does not wait for MPI when the caller is spinning. The next poll
        // has a higher limit.
        let is_urgent = limit == 1 && arrived.len() > before;
        if !is_urgent && (self.slots.is_some() || self.has_transfers()) {
            found |= self.poll_mpi(comm, limit, arrived);
        }
        self.received = self.received.wrapping_add((arrived.len() - before) as u64);
        found
    }

    #[inline]
    fn has_transfers(&self) -> bool {
        !self.sends.is_empty() || !self.streams.is_empty()
    }

    #[inline]
    fn is_busy(&self) -> bool {
        self.has_transfers() || self.node.as_ref().is_some_and(Node::is_blocked)
    }

    #[inline]
    fn poll_node(&mut self, comm: &Comm, limit: usize, arrived: &mut Vec<(Rank, Packet)>) -> bool {
        let Some(node) = &mut self.node else { return false };
        if node.is_blocked() {
            node.flush(BATCH);
        }
        if node.was_knocked() {
            requests::drive(comm);
        }
        let mut read = 0;
        while read < limit
            && let Some((from, bytes)) = self.node.as_mut().and_then(Node::pop)
        {
            read += 1;
            self.accept(comm, from, bytes, arrived);
        }
        read > 0
    }

    #[inline(never)]
    fn poll_mpi(&mut self, comm: &Comm, limit: usize, arrived: &mut Vec<(Rank, Packet)>) -> bool {
        // The last packet's chores are done here, after the reply to it has left.
        if let Some(slots) = &mut self.slots {
            slots.refill(comm);
        }
        self.reap_sends();
        let mut read = 0;
        while read < limit
            && let Some(slots) = &mut self.slots
            && let Some((from, bytes)) = slots.pop()
        {
            read += 1;
            if slots.is_exhausted() {
                slots.refill(comm);
            }
            self.accept(comm, from, bytes, arrived);
        }
        if !self.streams.is_empty() {
            self.release(arrived);
        }
        read > 0
    }

    /// Stops at the first unfinished send, which goes last so that one slow rank holds up nothing.
    #[inline]
    fn reap_sends(&mut self) {
        while let Some((to, mut send)) = self.sends.pop_front() {
            if !send.is_done() {
                self.stalls = (self.stalls + 1) % KNOCK_EVERY;
                if let (0, Some(node)) = (self.stalls, &self.node) {
                    node.knock(to);
                }
                return self.sends.push_back((to, send));
            }
        }
    }

    /// Sends a packet that has its trailer.
    #[inline(always)]
    fn send(&mut self, comm: &Comm, to: Rank, bytes: Bytes) {
        if let Some(node) = &mut self.node
            && let Some(seat) = node.seat(to)
        {
            node.send(seat, bytes);
        } else {
            let whole = 0..bytes.len();
            self.start_send(comm, to, Tag::Packet, bytes, whole);
        }
        self.sent = self.sent.wrapping_add(1);
        self.quiet_at = None;
    }

    fn start_send(&mut self, comm: &Comm, to: Rank, tag: Tag, buffer: Bytes, range: Range<usize>) {
        self.sends.push_back((to, Transfer::send(comm, to, tag, buffer, range)));
    }

    #[inline]
    fn accept(&mut self, comm: &Comm, from: Rank, bytes: Bytes, out: &mut Vec<(Rank, Packet)>) {
        let packet = trailer::decode(bytes);
        if packet.piece.is_none()
            && (self.streams.is_empty()
                || !self.streams.contains_key(&(from, Class::of(packet.lane))))
        {
            return out.push((from, packet));
        }
        self.hold(comm, from, packet);
    }

    #[inline(never)]
    fn hold(&mut self, comm: &Comm, from: Rank, packet: Packet) {
        let key = (from, Class::of(packet.lane));
        let spare = || self.spare_streams.pop().unwrap_or_default();
        let stream = self.streams.entry(key).or_insert_with(spare);
        if let Some(piece) = &packet.piece {
            Stream::landing(&mut stream.landings, packet.lane).post(
                comm,
                from,
                piece.range.len(),
                piece.total,
            );
        }
        stream.held.push_back(packet);
    }

    fn release(&mut self, arrived: &mut Vec<(Rank, Packet)>) {
        self.streams.retain(|&(from, _), stream| {
            while let Some(packet) = stream.held.front_mut() {
                if let Some(piece) = &mut packet.piece {
                    let landing = Stream::landing(&mut stream.landings, packet.lane);
                    let Some(buffer) = landing.pop() else { return true };
                    piece.buffer = buffer;
                }
                arrived.extend(stream.held.pop_front().map(|packet| (from, packet)));
            }
            let is_over = stream.landings.iter().all(|(_, landing)| landing.is_empty());
            if is_over {
                self.spare_streams.push(take(stream));
            }
            !is_over
        });
    }
}

impl Link for MpiLink {
    fn send(&mut self, to: Rank, mut packet: Packet) {
        let Self { comm, traffic, .. } = self;
        traffic.send(comm, to, trailer::encode(&mut packet));
        if let Some(piece) = packet.piece {
            traffic.start_send(comm, to, Tag::Piece, piece.buffer, piece.range);
        }
    }

    fn send_plain(&mut self, to: Rank, head: Plain, mut body: Bytes) {
        trailer::encode_plain(&mut body, head);
        self.traffic.send(&self.comm, to, body);
    }

    fn wait(
        &mut self,
        now: Time,
        tries: usize,
        arrived: &mut Vec<(Rank, Packet)>,
    ) -> Option<(Rank, Plain, Bytes)> {
        let Self { comm, traffic, .. } = self;
        let is_simple = traffic.slots.is_none() && !traffic.is_busy();
        let Some(node) = traffic.node.as_mut().filter(|node| is_simple && !node.has_knock()) else {
            poll_until_found(self, now, tries, arrived);
            return None;
        };
        let Some((from, mut bytes)) = (0..tries * LOOKS).find_map(|_| node.pop()) else {
            traffic.quiet_at = Some(now);
            return None;
        };
        traffic.quiet_at = None;
        if let Some(head) = trailer::decode_plain(&mut bytes) {
            traffic.received = traffic.received.wrapping_add(1);
            return Some((from, head, bytes));
        }
        let before = arrived.len();
        traffic.accept(comm, from, bytes, arrived);
        traffic.received = traffic.received.wrapping_add((arrived.len() - before) as u64);
        None
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let Self { comm, traffic, .. } = self;
        if traffic.is_quiet() {
            traffic.quiet_at = Some(now);
        } else {
            traffic.poll_at(comm, now, arrived);
        }
    }

    fn is_busy(&self) -> bool {
        self.traffic.is_busy()
    }

    fn idle(&self) -> Idle {
        Idle::Poll
    }

    fn speed(&self, to: Rank) -> Speed {
        let has_ring = self.traffic.node.as_ref().is_some_and(|node| node.seat(to).is_some());
        if has_ring || to == self.comm.rank() { Speed::Memory } else { Speed::Unknown }
    }

    fn leaves_node(&self, to: Rank) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.leads_to(to))
    }

    fn lateness(&self) -> Duration {
        self.traffic.gaps.get()
    }

    fn close(self: Box<Self>) {
        let Self { comm, mut traffic, exit } = *self;
        let (mut discarded, mut quiet_polls) = (Vec::new(), 0u32);
        loop {
            traffic.poll(&comm, BATCH, &mut discarded);
            let balance = traffic.sent.wrapping_sub(traffic.received).cast_signed();
            let left = requests::sum(&comm, balance + traffic.sends.len() as i64, || {
                let found = traffic.poll(&comm, BATCH, &mut discarded);
                let is_moving = found || traffic.is_busy();
                quiet_polls = if is_moving { 0 } else { quiet_polls.saturating_add(1) };
                discarded.clear();
                // Another rank may be long in coming, and may need this core to get here.
                match quiet_polls {
                    ..1000 => std::thread::yield_now(),
                    _ => std::thread::sleep(Duration::from_micros(100)),
                }
            });
            if left == 0 {
                break;
            }
        }
        if let Some(slots) = &mut traffic.slots {
            slots.cancel();
        }
        if let Some(node) = traffic.node {
            node.leave();
        }
        if let Some(exit) = exit {
            exit.leave();
        }
        drop(ManuallyDrop::into_inner(comm));
    }
}
