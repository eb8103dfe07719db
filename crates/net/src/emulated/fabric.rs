//! The model of a network of links, which packets cross by their default routes.
//!
//! A link takes packets in the order that their heads reach it, and never rests while one waits.
//! The head goes on as soon as the link starts on the packet, so only the slowest link of a route
//! charges for its length. Queues have no limit, so a full link delays only those who use it.
//!
//! A real link interleaves short packets with long ones. Here they have a queue of their own, and
//! the long ones that come later pay for the time that they took.
//!
//! Heads move only when somebody asks. Nothing ever makes a link free sooner, so a forecast from
//! the present queues is never too late.

use super::wire::Flow;
use crate::LinkSpec;
use imbrex_core::Time;
use imbrex_topology::Network;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The most bytes in a packet that does not wait behind long ones.
const SHORT: usize = 1 << 10;

pub(super) struct Fabric {
    network: Network,
    /// Of each hop, in nanoseconds.
    latency: u64,
    lines: Vec<Line>,
    /// No head has been moved past this time.
    at: u64,
    flights: Vec<Flight>,
    /// The places in `flights` that are not in use.
    vacant: Vec<usize>,
    /// When each head reaches its next link, then the packet's number and its place.
    heads: BinaryHeap<Reverse<(u64, u64, usize)>>,
    packets: u64,
    /// The places of each flow's packets, oldest first. No queue is empty.
    flows: FxHashMap<Flow, VecDeque<usize>>,
}

/// One directed link.
struct Line {
    nanos_per_byte: f64,
    /// When it can start on another long packet, and on another short one.
    free: [u64; 2],
}

#[derive(Default)]
struct Flight {
    route: Vec<u32>,
    /// How many links have taken it.
    hops: usize,
    size: usize,
    reach: Reach,
    /// When the packet before it in its flow arrived.
    earliest: u64,
}

/// When a packet's first byte and its last reach a node.
#[derive(Clone, Copy, Default)]
struct Reach {
    head: u64,
    tail: u64,
}

impl Line {
    /// When a packet would reach the far end, and when the link would be done with it.
    fn cross(&self, size: usize, reach: Reach, latency: u64) -> (Reach, u64) {
        let start = reach.head.max(self.free[usize::from(size <= SHORT)]);
        let done = start.saturating_add(self.nanos(size));
        let [head, tail] = [start, done.max(reach.tail)].map(|time| time.saturating_add(latency));
        (Reach { head, tail }, done)
    }

    fn nanos(&self, size: usize) -> u64 {
        (size as f64 * self.nanos_per_byte).round() as u64
    }

    fn take(&mut self, size: usize, reach: Reach, latency: u64) -> Reach {
        let (beyond, done) = self.cross(size, reach, latency);
        self.free = match self.free {
            [long, _] if size <= SHORT => [long.saturating_add(self.nanos(size)).max(done), done],
            [_, short] => [done, short],
        };
        beyond
    }
}

impl Fabric {
    pub(super) fn new(network: &Network, spec: &LinkSpec) -> Self {
        let topology = network.topology();
        let line = |link| Line {
            nanos_per_byte: spec.bandwidth.map_or(0.0, |rate| 1e9 / rate / topology.capacity(link)),
            free: [0; 2],
        };
        let lines = (0..topology.links() as u32).map(line).collect();
        let (network, latency) = (network.clone(), spec.latency.as_nanos() as u64);
        let (at, flights, vacant, heads, packets, flows) = Default::default();
        Self { network, latency, lines, at, flights, vacant, heads, packets, flows }
    }

    /// Sets a packet of `size` bytes on its way.
    pub(super) fn push(&mut self, flow: Flow, size: usize, now: Time) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.flights.push(Flight::default());
            self.flights.len() - 1
        });
        let (flight, start) = (&mut self.flights[place], self.at.max(now.0));
        super::route(&self.network, flow.from, flow.to, &mut flight.route);
        (flight.hops, flight.size, flight.reach) = (0, size, Reach { head: start, tail: start });
        flight.earliest = 0;
        self.packets += 1;
        self.heads.push(Reverse((start, self.packets, place)));
        self.flows.entry(flow).or_default().push_back(place);
    }

    /// When the flow's oldest packet arrived. If that is after `now`, it is only the earliest time.
    pub(super) fn oldest(&mut self, flow: Flow, now: Time) -> Time {
        self.advance(now);
        let Flight { route, hops, size, reach, earliest } = &self.flights[self.flows[&flow][0]];
        let cross =
            |reach, &link: &u32| self.lines[link as usize].cross(*size, reach, self.latency).0;
        Time(route[*hops..].iter().fold(*reach, cross).tail.max(*earliest))
    }

    /// Forgets the flow's oldest packet, which must have arrived.
    pub(super) fn pop(&mut self, flow: Flow) {
        let queue = self.flows.get_mut(&flow).expect("the flow has a packet");
        let place = queue.pop_front().expect("no queue is empty");
        self.vacant.push(place);
        let arrived = self.flights[place].reach.tail.max(self.flights[place].earliest);
        match queue.front() {
            // A short packet may have got ahead, but arrives in the order of its flow.
            Some(&next) => self.flights[next].earliest = arrived,
            None => drop(self.flows.remove(&flow)),
        }
    }

    fn advance(&mut self, now: Time) {
        self.at = self.at.max(now.0);
        while let Some(&Reverse((head, number, place))) = self.heads.peek()
            && head <= self.at
        {
            self.heads.pop();
            let flight = &mut self.flights[place];
            let line = &mut self.lines[flight.route[flight.hops] as usize];
            flight.reach = line.take(flight.size, flight.reach, self.latency);
            flight.hops += 1;
            if flight.hops < flight.route.len() {
                self.heads.push(Reverse((flight.reach.head, number, place)));
            }
        }
    }
}
