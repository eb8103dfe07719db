//! Slows a link to a given latency and bandwidth, by holding packets at the receiver.

use crate::link::{Link, Packet};
use crate::{Idle, LinkSpec};
use imbrex_core::{Rank, Time};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The most packets that one poll releases.
const BATCH: usize = 256;

/// The model of one rank's way out: packets leave one after another, whatever is coming in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Egress {
    /// When the last packet will have left.
    free: Time,
}

impl Egress {
    /// Queues `bytes` at `now`, and returns when they arrive. No answer is before an earlier one.
    pub fn due(&mut self, spec: &LinkSpec, now: Time, bytes: usize) -> Time {
        let nanos = spec.bandwidth.map_or(0.0, |rate| bytes as f64 * 1e9 / rate);
        self.free = self.free.max(now) + Duration::from_nanos(nanos.round() as u64);
        self.free + spec.latency
    }
}

pub(crate) struct Emulated<L> {
    inner: L,
    spec: LinkSpec,
    origin: Instant,
    /// This rank's egress, where senders stamp packets. Otherwise the receiver does.
    egress: Option<Egress>,
    sources: FxHashMap<Rank, Source>,
    /// The earliest time among the held packets, and that packet's source.
    next: Option<(Time, Rank)>,
}

#[derive(Default)]
struct Source {
    /// The part of the source's egress that this rank can see, where receivers stamp packets.
    egress: Egress,
    held: VecDeque<Packet>,
}

impl<L: Link> Emulated<L> {
    /// For ranks that share a clock: a packet's time runs from when it is sent.
    pub(crate) fn at_sender(inner: L, spec: &LinkSpec, origin: Instant) -> Self {
        Self { egress: Some(Egress::default()), ..Self::at_receiver(inner, spec, origin) }
    }

    /// For ranks that do not: a packet's time runs from when the real link delivers it.
    pub(crate) fn at_receiver(inner: L, spec: &LinkSpec, origin: Instant) -> Self {
        if let Err(error) = spec.check() {
            panic!("{error}");
        }
        let (spec, sources) = (spec.clone(), FxHashMap::default());
        Self { inner, spec, origin, egress: None, sources, next: None }
    }

    fn hold(&mut self, from: Rank, mut packet: Packet) {
        let source = self.sources.entry(from).or_default();
        if self.egress.is_none() {
            packet.due = source.egress.due(&self.spec, Time::since(self.origin), packet.size());
        }
        let key = (packet.due, from);
        self.next = Some(self.next.map_or(key, |next| next.min(key)));
        source.held.push_back(packet);
    }

    fn release(&mut self, now: Time) -> Option<(Rank, Packet)> {
        let (_, from) = self.next.filter(|&(due, _)| due <= now)?;
        let packet = self.sources.get_mut(&from)?.held.pop_front()?;
        let front = |(&rank, source): (&Rank, &Source)| Some((source.held.front()?.due, rank));
        self.next = self.sources.iter().filter_map(front).min();
        Some((from, packet))
    }
}

impl<L: Link> Link for Emulated<L> {
    fn send(&mut self, to: Rank, mut packet: Packet, now: Time) {
        if let Some(egress) = &mut self.egress {
            // A stale `now` would let the packet travel while its contents were being computed.
            packet.due = egress.due(&self.spec, Time::since(self.origin), packet.size());
        }
        self.inner.send(to, packet, now);
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let before = arrived.len();
        self.inner.poll(now, arrived);
        for (from, packet) in arrived.drain(before..) {
            self.hold(from, packet);
        }
        arrived.extend(std::iter::from_fn(|| self.release(now)).take(BATCH));
    }

    fn is_busy(&self) -> bool {
        self.next.is_some() || self.inner.is_busy()
    }

    fn idle(&self) -> Idle {
        match (self.inner.idle(), self.next) {
            (Idle::Rung, Some((due, _))) => Idle::Until(due),
            (Idle::Until(time), Some((due, _))) => Idle::Until(time.min(due)),
            (idle, _) => idle,
        }
    }

    fn close(self: Box<Self>) {
        Box::new(self.inner).close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_queue_for_bandwidth_and_share_latency() {
        let spec = "latency=1us,bandwidth=1GB/s".parse().unwrap();
        let mut egress = Egress::default();
        assert_eq!(egress.due(&spec, Time(100), 500), Time(1600));
        assert_eq!(egress.due(&spec, Time(200), 500), Time(2100));
        assert_eq!(egress.due(&spec, Time(0), 0), Time(2100));
        assert_eq!(egress.due(&spec, Time(9000), 1), Time(10_001));
        let unlimited = "latency=1us".parse().unwrap();
        assert_eq!(Egress::default().due(&unlimited, Time(5), 1 << 30), Time(1005));
    }
}
