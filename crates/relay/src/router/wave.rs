//! A wave: cutting lanes into chunks, passing those on, and landing them.

use super::{ARRIVED, Router};
use crate::Order;
use crate::schedule::Lane;
use imbrex_runtime::{Buf, Cx, Handle, Result, Site};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The least window of a hop: 128 µs of a link of 2 GB/s.
const WINDOW_BYTES: u64 = 256 << 10;

pub(super) struct Progress {
    sent: u64,
    credits: u64,
}

impl Progress {
    pub(super) fn new(lane: &Lane) -> Self {
        Self { sent: 0, credits: lane.credits }
    }
}

/// What waits for one next rank.
#[derive(Default)]
pub(super) struct Hop {
    unanswered: u64,
    forward: VecDeque<Chunk>,
    /// The lanes that have data and credit. The one with the least share sent comes first.
    local: BinaryHeap<Reverse<(u64, u32)>>,
    forwarded_last: bool,
    links: u64,
}

impl Router {
    fn hop(&mut self, next: u32, site: &Site) -> &mut Hop {
        self.hops.entry(next).or_insert_with(|| {
            let links = site.network().and_then(|network| {
                let (from, to) = (network.node_of(site.rank()), network.node_of(next as usize));
                network.topology().hops(from, to)
            });
            Hop { links: links.unwrap_or(1).into(), ..Hop::default() }
        })
    }

    /// Puts a lane in its queue, if it has data and credit.
    fn offer(&mut self, number: u32, site: &Site) {
        let (lane, progress) =
            (&self.brief.lanes[number as usize], &self.progress[number as usize]);
        if progress.sent < lane.bytes && progress.credits > 0 {
            let share = (u128::from(progress.sent + lane.chunk / 2) << 20) / u128::from(lane.bytes);
            let next = lane.route[0];
            self.hop(next, site).local.push(Reverse((share as u64, number)));
        }
    }

    /// Sends one chunk to `next`, if there is one and the window is open.
    fn send_one(&mut self, next: u32, cx: &Cx<Self>) -> bool {
        let (order, least) = (self.brief.order, WINDOW_BYTES / self.brief.chunk.max(1));
        let hop = self.hop(next, cx);
        // One chunk for each link keeps them all busy, and three more cover the answer's way back.
        if hop.unanswered >= least.max(hop.links + 3) {
            return false;
        }
        let forward = order.forwards(hop.forwarded_last) || hop.local.is_empty();
        let relayed = if forward { hop.forward.pop_front() } else { None };
        let own = if relayed.is_none() { hop.local.pop() } else { None };
        if relayed.is_some() || own.is_some() {
            (hop.unanswered, hop.forwarded_last) = (hop.unanswered + 1, relayed.is_some());
        }
        let chunk = match (relayed, own) {
            (Some(chunk), _) => {
                self.held -= chunk.data.len() as u64;
                Chunk { from: cx.rank() as u32, ..chunk }
            }
            (None, Some(Reverse((_, lane)))) => self.cut(lane, cx),
            (None, None) => return false,
        };
        cx.call(cx.array().at(next as usize), chunk);
        true
    }

    fn cut(&mut self, number: u32, site: &Site) -> Chunk {
        let lane: &Lane = &self.brief.lanes[number as usize];
        let progress = &mut self.progress[number as usize];
        let (offset, left) = (lane.offset + progress.sent, lane.bytes - progress.sent);
        let (whole, len) = (&self.loaded.parcels[lane.parcel as usize].data, left.min(lane.chunk));
        let data = if len == whole.len() as u64 {
            whole.clone()
        } else {
            Buf::from(&whole[offset as usize..][..len as usize])
        };
        // Only the credits that will be used come back, so none outlasts its lane.
        let is_needed = left.div_ceil(lane.chunk) > lane.credits;
        (progress.sent, progress.credits) = (progress.sent + len, progress.credits - 1);
        let from = site.rank() as u32;
        let chunk = Chunk {
            from,
            beyond: lane.route[1..].iter().rev().copied().collect(),
            slot: lane.slot,
            offset,
            credit: is_needed.then_some((from, number)),
            data,
        };
        self.offer(number, site);
        chunk
    }

    fn pump(&mut self, next: u32, cx: &Cx<Self>) {
        while self.send_one(next, cx) {}
    }

    fn land(&mut self, chunk: Chunk, cx: &Cx<Self>) {
        if let Some((source, lane)) = chunk.credit {
            cx.call(cx.array().at(source as usize), Credit(lane));
        }
        let whole = self.brief.incoming[chunk.slot as usize].bytes as usize;
        let (place, len) = (&mut self.arrivals[chunk.slot as usize], chunk.data.len());
        if len == whole {
            *place = chunk.data;
        } else {
            if place.is_empty() {
                *place = Buf::zeroed(whole);
            }
            place[chunk.offset as usize..][..len].copy_from_slice(&chunk.data);
        }
        self.arrived += len as u64;
        self.end_wave_if_due(cx);
    }

    fn end_wave_if_due(&mut self, cx: &Cx<Self>) {
        if self.due.take_if(|due| *due == self.arrived).is_some() {
            cx.contribute(ARRIVED, self.arrived);
        }
    }
}

impl Order {
    /// Which queue is served when both wait.
    fn forwards(self, forwarded_last: bool) -> bool {
        match self {
            Self::ForwardFirst => true,
            Self::LocalFirst => false,
            Self::RoundRobin => !forwarded_last,
        }
    }
}

/// Begins a wave.
#[derive(Serialize, Deserialize)]
pub(crate) struct Go(pub(crate) u32);

impl Handle<Go> for Router {
    type Reply = ();

    fn handle(&mut self, Go(wave): Go, cx: &Cx<Self>) -> Result<()> {
        for number in 0..self.brief.lanes.len() {
            if self.brief.lanes[number].wave == wave {
                self.offer(number as u32, cx);
            }
        }
        // The hops take turns, so that none has a whole window ahead of the others on a shared link.
        let mut open: Vec<u32> = self.hops.keys().copied().collect();
        while !open.is_empty() {
            open.retain(|&next| self.send_one(next, cx));
        }
        self.due = Some(self.brief.due.range(..=wave).map(|(_, bytes)| bytes).sum());
        self.end_wave_if_due(cx);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Chunk {
    /// The rank that it has just left.
    from: u32,
    /// The ranks after the one that it is sent to, with the next one last.
    beyond: Vec<u32>,
    /// Its parcel, among those of its destination.
    slot: u32,
    offset: u64,
    /// The source and the lane that wait for its credit.
    credit: Option<(u32, u32)>,
    data: Buf<u8>,
}

impl Handle<Chunk> for Router {
    type Reply = ();

    fn handle(&mut self, mut chunk: Chunk, cx: &Cx<Self>) -> Result<()> {
        cx.call(cx.array().at(chunk.from as usize), Taken(cx.rank() as u32));
        let Some(next) = chunk.beyond.pop() else {
            self.land(chunk, cx);
            return Ok(());
        };
        if let Some(cost) = self.brief.cost {
            cx.spend(cost.of(chunk.data.len()));
        }
        self.held += chunk.data.len() as u64;
        self.peak = self.peak.max(self.held);
        self.hop(next, cx).forward.push_back(chunk);
        self.pump(next, cx);
        Ok(())
    }
}

/// A chunk has reached this next rank.
#[derive(Serialize, Deserialize)]
pub(super) struct Taken(u32);

impl Handle<Taken> for Router {
    type Reply = ();

    fn handle(&mut self, Taken(next): Taken, cx: &Cx<Self>) -> Result<()> {
        self.hop(next, cx).unanswered -= 1;
        self.pump(next, cx);
        Ok(())
    }
}

/// A chunk of this lane has reached its destination.
#[derive(Serialize, Deserialize)]
pub(super) struct Credit(u32);

impl Handle<Credit> for Router {
    type Reply = ();

    fn handle(&mut self, Credit(lane): Credit, cx: &Cx<Self>) -> Result<()> {
        let credits = &mut self.progress[lane as usize].credits;
        *credits += 1;
        if *credits == 1 {
            self.offer(lane, cx);
            self.pump(self.brief.lanes[lane as usize].route[0], cx);
        }
        Ok(())
    }
}
