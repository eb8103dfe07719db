//! The link over MPI.
//!
//! A packet is one message on the packet tag, and its piece is a second on the piece tag. MPI keeps
//! the order of each tag between two ranks, the slots are read in the order that they match, and
//! reading a packet posts the receive of its piece. So the nth piece meets the nth such receive,
//! and no tag has to count. A packet is held until its piece has landed, along with those behind
//! it in its lane; other lanes pass.
//!
//! A rank that is closing sends nothing more. So once all are closing, the packets sent less those
//! received, plus the unfinished sends, can only fall, and each rank's share of that sum errs only
//! upwards by being read early. When the sum is zero nothing is left in MPI.

use super::comm::Comm;
use super::requests::{self, Landing, Slots, Tag, Transfer};
use super::trailer;
use crate::link::{BODY, Link, Packet};
use crate::{Idle, Lane};
use imbrex_core::{Rank, Time};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, take};
use std::time::Duration;

/// The most packets that one poll reads.
const BATCH: usize = 256;
/// A caller that polls again within this time of finding nothing is waiting for a packet.
const SPINNING: Duration = Duration::from_micros(10);
/// Where the counts start: just below the limit, so that every run exercises the wrap.
const FIRST_COUNT: u64 = u64::MAX - 4;

const _: () = assert!(BODY + trailer::LONGEST <= Slots::SIZE);

pub(super) struct MpiLink {
    /// Freed only by `close`, since freeing is collective.
    comm: ManuallyDrop<Comm>,
    traffic: Traffic,
}

struct Traffic {
    slots: Slots,
    sends: VecDeque<Transfer>,
    /// The lanes with a buffer on its way.
    streams: FxHashMap<(Rank, Lane), Stream>,
    spare_streams: Vec<Stream>,
    /// When the last poll was, if it found nothing.
    quiet_at: Option<Time>,
    sent: u64,
    received: u64,
}

#[derive(Default)]
struct Stream {
    /// Those with a piece correspond, in order, to the receives in `landing`.
    held: VecDeque<Packet>,
    landing: Landing,
}

impl MpiLink {
    pub(super) fn new(comm: Comm) -> Self {
        let traffic = Traffic {
            slots: Slots::new(&comm),
            sends: VecDeque::new(),
            streams: FxHashMap::default(),
            spare_streams: Vec::new(),
            quiet_at: None,
            sent: FIRST_COUNT,
            received: FIRST_COUNT,
        };
        Self { comm: ManuallyDrop::new(comm), traffic }
    }
}

impl Traffic {
    /// Reads at most `limit` packets, and returns whether there were any.
    #[inline]
    fn poll(&mut self, comm: &Comm, limit: usize, arrived: &mut Vec<(Rank, Packet)>) -> bool {
        // The last packet's chores are done here, after the reply to it has left.
        self.slots.refill(comm);
        self.reap_sends();
        let (before, mut read) = (arrived.len(), 0);
        while read < limit
            && let Some((from, bytes)) = self.slots.pop()
        {
            read += 1;
            self.accept(comm, from, trailer::decode(bytes), arrived);
            if self.slots.is_exhausted() {
                self.slots.refill(comm);
            }
        }
        if !self.streams.is_empty() {
            self.release(arrived);
        }
        self.received = self.received.wrapping_add((arrived.len() - before) as u64);
        read > 0
    }

    /// Stops at the first unfinished send, which goes last so that one slow rank holds up nothing.
    #[inline]
    fn reap_sends(&mut self) {
        while let Some(mut send) = self.sends.pop_front() {
            if !send.is_done() {
                return self.sends.push_back(send);
            }
        }
    }

    #[inline]
    fn accept(&mut self, comm: &Comm, from: Rank, packet: Packet, out: &mut Vec<(Rank, Packet)>) {
        let key = (from, packet.lane);
        if packet.piece.is_none() && !self.streams.contains_key(&key) {
            return out.push((from, packet));
        }
        let spare = || self.spare_streams.pop().unwrap_or_default();
        let stream = self.streams.entry(key).or_insert_with(spare);
        if let Some(piece) = &packet.piece {
            stream.landing.post(comm, from, piece.range.len(), piece.total);
        }
        stream.held.push_back(packet);
    }

    fn release(&mut self, arrived: &mut Vec<(Rank, Packet)>) {
        self.streams.retain(|&(from, _), stream| {
            while let Some(packet) = stream.held.front_mut() {
                if let Some(piece) = &mut packet.piece {
                    let Some(buffer) = stream.landing.pop() else { return true };
                    piece.buffer = buffer;
                }
                arrived.extend(stream.held.pop_front().map(|packet| (from, packet)));
            }
            let is_over = stream.landing.is_empty();
            if is_over {
                self.spare_streams.push(take(stream));
            }
            !is_over
        });
    }
}

impl Link for MpiLink {
    fn send(&mut self, to: Rank, packet: Packet, _: Time) {
        let Self { comm, traffic } = self;
        let (bytes, piece) = trailer::encode(packet);
        let whole = 0..bytes.len();
        traffic.sends.push_back(Transfer::send(comm, to, Tag::Packet, bytes, whole));
        if let Some(piece) = piece {
            traffic.sends.push_back(Transfer::send(
                comm,
                to,
                Tag::Piece,
                piece.buffer,
                piece.range,
            ));
        }
        traffic.sent = traffic.sent.wrapping_add(1);
        traffic.quiet_at = None;
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let Self { comm, traffic } = self;
        // Looking for a second packet runs MPI's whole progress loop while the first one waits. It
        // pays only if packets have had time to pile up.
        let is_spinning = traffic.quiet_at.is_some_and(|then| now <= then + SPINNING);
        let found = traffic.poll(comm, if is_spinning { 1 } else { BATCH }, arrived);
        traffic.quiet_at = (!found).then_some(now);
    }

    fn is_busy(&self) -> bool {
        !self.traffic.sends.is_empty() || !self.traffic.streams.is_empty()
    }

    fn idle(&self) -> Idle {
        Idle::Poll
    }

    fn close(self: Box<Self>) {
        let Self { comm, mut traffic } = *self;
        let (mut discarded, mut quiet_polls) = (Vec::new(), 0u32);
        loop {
            traffic.poll(&comm, BATCH, &mut discarded);
            let balance = traffic.sent.wrapping_sub(traffic.received).cast_signed();
            let left = requests::sum(&comm, balance + traffic.sends.len() as i64, || {
                let found = traffic.poll(&comm, BATCH, &mut discarded);
                let is_moving = found || !traffic.sends.is_empty() || !traffic.streams.is_empty();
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
        traffic.slots.cancel();
        drop(ManuallyDrop::into_inner(comm));
    }
}
