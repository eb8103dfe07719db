//! Slows a link to a given latency and bandwidth, by holding packets at the receiver.
//!
//! Each packet between nodes is entered in a [`Wire`], and the receiver asks that when it left.
//! So packets travel whether or not their sender polls. The model knows nothing of any policy.
//! With a topology, one [`Fabric`] stands in for all the wires.

mod fabric;
mod wire;

use crate::link::{Class, Link, Packet, Speed};
use crate::peak::Peak;
use crate::{Clock, Idle, LinkSpec};
use fabric::Fabric;
use imbrex_core::{Rank, Time};
use imbrex_topology::Network;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use wire::{Flow, Wire};

/// The most packets that one poll releases.
const BATCH: usize = 256;

/// The wires of a job, or those that one rank can see. Clones share them.
#[derive(Clone)]
pub(crate) struct Wires(Owners);

#[derive(Clone)]
enum Owners {
    Nodes(Arc<[Mutex<Wire>]>),
    Network(Network, Arc<Mutex<Fabric>>),
    #[cfg(feature = "mpi")]
    Sources(Arc<Mutex<FxHashMap<Rank, Wire>>>),
}

impl Wires {
    /// For ranks in one process: one wire for each node, which senders enter their packets in.
    pub(crate) fn of_nodes(nodes: u32) -> Self {
        Self(Owners::Nodes((0..nodes).map(|_| Mutex::default()).collect()))
    }

    /// For ranks in one process on a topology: all its links, which senders enter their packets in.
    pub(crate) fn of_network(network: &Network, spec: &LinkSpec) -> Self {
        Self(Owners::Network(network.clone(), Arc::new(Fabric::new(network, spec).into())))
    }

    /// For a rank in a process of its own: one wire for each source, which a packet is entered in
    /// when the real link delivers it.
    #[cfg(feature = "mpi")]
    pub(crate) fn of_sources() -> Self {
        Self(Owners::Sources(Arc::default()))
    }
}

fn lock<T>(model: &Mutex<T>) -> MutexGuard<'_, T> {
    model.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Finds the links between two ranks.
fn route(network: &Network, from: Rank, to: Rank, links: &mut Vec<u32>) {
    let [from, to] = [from, to].map(|rank| network.node_of(rank as _));
    assert!(network.topology().route(from, to, links), "no route from node {from} to node {to}");
}

pub(crate) struct Emulated<L> {
    inner: L,
    spec: LinkSpec,
    clock: Clock,
    wires: Wires,
    rank: Rank,
    plane: u32,
    /// No queue is empty.
    held: FxHashMap<Flow, VecDeque<Packet>>,
    /// Each held flow, with the earliest time that its oldest packet can arrive.
    dues: BinaryHeap<Reverse<(Time, Flow)>>,
    lateness: Peak,
    /// Empty between polls; kept for its capacity.
    fresh: Vec<(Rank, Packet)>,
}

impl<L: Link> Emulated<L> {
    pub(crate) fn new(
        inner: L,
        spec: &LinkSpec,
        clock: &Clock,
        wires: &Wires,
        (rank, plane): (Rank, usize),
    ) -> Self {
        let (spec, clock, wires, plane) =
            (spec.clone(), clock.clone(), wires.clone(), plane as u32);
        let (held, dues, lateness, fresh) = Default::default();
        Self { inner, spec, clock, wires, rank, plane, held, dues, lateness, fresh }
    }

    fn node(&self, rank: Rank) -> u32 {
        match &self.wires.0 {
            Owners::Network(network, _) => network.node_of(rank as _),
            _ => rank / self.spec.ranks_per_node,
        }
    }

    fn is_remote(&self, rank: Rank) -> bool {
        self.node(rank) != self.node(self.rank)
    }

    fn senders_enter(&self) -> bool {
        matches!(self.wires.0, Owners::Nodes(_) | Owners::Network(..))
    }

    fn flow(&self, from: Rank, to: Rank, packet: &Packet) -> Flow {
        Flow { from, to, plane: self.plane, class: Class::of(packet.lane) }
    }

    /// Works on the model that carries `flow`: a wire, or the fabric.
    fn with_model<T>(
        &self,
        flow: Flow,
        on_wire: impl FnOnce(&mut Wire) -> T,
        on_fabric: impl FnOnce(&mut Fabric) -> T,
    ) -> T {
        match &self.wires.0 {
            Owners::Nodes(wires) => on_wire(&mut lock(&wires[self.node(flow.from) as usize])),
            Owners::Network(_, fabric) => on_fabric(&mut lock(fabric)),
            #[cfg(feature = "mpi")]
            Owners::Sources(wires) => on_wire(lock(wires).entry(flow.from).or_default()),
        }
    }

    fn enter(&self, flow: Flow, packet: &Packet) {
        let nanos = self.spec.bandwidth.map_or(0.0, |rate| packet.size() as f64 * 1e9 / rate);
        // A stale time would let the packet travel while its contents were being computed.
        self.with_model(
            flow,
            |wire| wire.push(flow, nanos.round() as u64, (self.clock)()),
            |fabric| fabric.push(flow, packet.size(), (self.clock)()),
        );
    }

    /// The earliest time that the flow's oldest packet can arrive.
    fn due(&self, flow: Flow, now: Time) -> Time {
        self.with_model(
            flow,
            |wire| wire.oldest(flow, now) + self.spec.latency,
            |fabric| fabric.oldest(flow, now),
        )
    }

    /// Forgets the flow's oldest packet, and says when the next is due if it `has_more`.
    fn pop(&self, flow: Flow, has_more: bool, now: Time) -> Option<Time> {
        self.with_model(
            flow,
            |wire| {
                wire.pop(flow);
                has_more.then(|| wire.oldest(flow, now) + self.spec.latency)
            },
            |fabric| {
                fabric.pop(flow);
                has_more.then(|| fabric.oldest(flow, now))
            },
        )
    }

    /// The capacity of the narrowest link on the way to a rank, and how many links there are.
    fn way(&self, to: Rank) -> (f64, u32) {
        let Owners::Network(network, _) = &self.wires.0 else { return (1.0, 1) };
        let mut links = Vec::new();
        route(network, self.rank, to, &mut links);
        let capacities = links.iter().map(|&link| network.topology().capacity(link));
        (capacities.fold(f64::INFINITY, f64::min), links.len() as u32)
    }

    fn hold(&mut self, from: Rank, packet: Packet, now: Time) {
        let flow = self.flow(from, self.rank, &packet);
        if !self.senders_enter() {
            self.enter(flow, &packet);
        }
        if !self.held.contains_key(&flow) {
            let due = self.due(flow, now);
            self.dues.push(Reverse((due, flow)));
        }
        self.held.entry(flow).or_default().push_back(packet);
    }

    fn release(&mut self, now: Time) -> Option<(Rank, Packet)> {
        loop {
            let Reverse((_, flow)) = *self.dues.peek().filter(|next| next.0.0 <= now)?;
            self.dues.pop();
            let due = self.due(flow, now);
            if due > now {
                self.dues.push(Reverse((due, flow)));
                continue;
            }
            self.lateness.observe(now - due, now);
            let queue = self.held.get_mut(&flow)?;
            let (packet, has_more) = (queue.pop_front()?, !queue.is_empty());
            match self.pop(flow, has_more, now) {
                Some(due) => self.dues.push(Reverse((due, flow))),
                None => drop(self.held.remove(&flow)),
            }
            return Some((flow.from, packet));
        }
    }
}

impl<L: Link> Link for Emulated<L> {
    fn send(&mut self, to: Rank, packet: Packet) {
        if self.senders_enter() && self.is_remote(to) {
            self.enter(self.flow(self.rank, to, &packet), &packet);
        }
        self.inner.send(to, packet);
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let mut fresh = std::mem::take(&mut self.fresh);
        self.inner.poll(now, &mut fresh);
        for (from, packet) in fresh.drain(..) {
            if self.is_remote(from) {
                self.hold(from, packet, now);
            } else {
                arrived.push((from, packet));
            }
        }
        self.fresh = fresh;
        arrived.extend(std::iter::from_fn(|| self.release(now)).take(BATCH));
    }

    fn is_busy(&self) -> bool {
        !self.dues.is_empty() || self.inner.is_busy()
    }

    fn idle(&self) -> Idle {
        let idle = self.inner.idle();
        self.dues.peek().map_or(idle, |&Reverse((due, _))| idle.at_most_until(due))
    }

    fn speed(&self, to: Rank) -> Speed {
        match self.spec.bandwidth.filter(|_| self.is_remote(to)) {
            Some(rate) => {
                let (capacity, hops) = self.way(to);
                Speed::Stated { rate: rate * capacity, round_trip: 2 * hops * self.spec.latency }
            }
            None => self.inner.speed(to),
        }
    }

    fn leaves_node(&self, to: Rank) -> bool {
        if self.senders_enter() { self.is_remote(to) } else { self.inner.leaves_node(to) }
    }

    fn lateness(&self) -> Duration {
        self.lateness.get() + self.inner.lateness()
    }

    fn close(self: Box<Self>) {
        Box::new(self.inner).close();
    }
}
