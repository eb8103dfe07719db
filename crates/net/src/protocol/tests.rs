//! The protocol over a fake link that takes every liberty a link may.

use super::backlog::OLDEST_EVERY;
use super::*;
use crate::link::{BODY, Class, Kind, PIECE};
use crate::{Frame, Idle};
use imbrex_core::wire::Parcel;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

const URGENT: Lane = Lane::Data(Priority::URGENT);

/// Source, destination and packet, oldest first.
type Wire = Vec<(Rank, Rank, Packet)>;

struct Fake(Rank, Arc<Mutex<Wire>>);

impl Link for Fake {
    fn send(&mut self, to: Rank, packet: Packet) {
        self.1.lock().unwrap().push((self.0, to, packet));
    }

    fn poll(&mut self, _: Time, _: &mut Vec<(Rank, Packet)>) {}

    fn is_busy(&self) -> bool {
        false
    }

    fn idle(&self) -> Idle {
        Idle::Poll
    }
}

struct Net {
    ranks: [Protocol; 3],
    wire: Arc<Mutex<Wire>>,
    delivered: Vec<(Rank, Rank, Frame)>,
    credit_packets: usize,
}

impl Net {
    fn new(aggregate: bool) -> Self {
        let (wire, clock) = (Arc::<Mutex<Wire>>::default(), Arc::new(|| Time(0)));
        let options = Options {
            network: None,
            clock,
            link: None,
            stagger: false,
            aggregate,
            planes: 1,
            shared_memory: false,
        };
        let start =
            |rank| Protocol::new(Box::new(Fake(rank, wire.clone())), rank, 3, &options, None);
        Self { ranks: [0, 1, 2].map(start), wire, delivered: Vec::new(), credit_packets: 0 }
    }

    fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap()
    }

    fn send(&mut self, from: Rank, to: Rank, frame: Frame) {
        self.ranks[from as usize].send(to, frame, Time(0));
    }

    /// Delivers the oldest packet of the class that the `pick`th packet is in, if there is one.
    fn step(&mut self, pick: usize) -> bool {
        let key = |(from, to, packet): &(Rank, Rank, Packet)| (*from, *to, Class::of(packet.lane));
        let mut wire = self.wire();
        let Some(pick) = pick.checked_rem(wire.len()) else { return false };
        let oldest = wire.iter().position(|entry| key(entry) == key(&wire[pick]));
        let (from, to, mut packet) = wire.remove(oldest.unwrap());
        drop(wire);
        assert!(packet.body.len() <= BODY && packet.size() - packet.body.len() <= PIECE);
        self.credit_packets += usize::from(packet.kind == Kind::Credit);
        let deliver = &mut |from, frame| self.delivered.push((from, to, frame));
        self.ranks[to as usize].receive(from, &mut packet, Time(0), deliver);
        true
    }

    fn settle(&mut self) {
        self.ranks.iter_mut().for_each(|rank| rank.flush(Time(0)));
        while self.step(0) {}
        assert!(!self.ranks.iter().any(Protocol::is_busy));
    }

    fn under_way(&self, from: Rank, to: Rank) -> usize {
        let wire = self.wire();
        let pair = wire.iter().filter(|entry| (entry.0, entry.1) == (from, to));
        pair.map(|entry| cost(&entry.2) as usize).sum()
    }

    fn position(&self, worker: u32) -> Option<usize> {
        self.delivered.iter().position(|(_, _, frame)| frame.worker == worker)
    }
}

/// Each buffer starts with a mark of its own, so that a swap shows.
fn frame(worker: u32, lane: Lane, body: usize, bulk: &[usize]) -> Frame {
    let marked = |(index, &len): (usize, &usize)| {
        let mut bytes = Bytes::scratch(len);
        bytes.make_mut().iter_mut().zip([worker as u8, index as u8]).for_each(|(a, b)| *a = b);
        bytes
    };
    let bulk = bulk.iter().enumerate().map(marked).collect();
    Frame { worker, lane, parcel: Parcel { body: marked((99, &body)), bulk } }
}

#[test]
fn urgent_and_control_frames_overtake_a_huge_one() {
    let mut net = Net::new(false);
    net.send(0, 1, frame(0, NORMAL, 8, &[40 * PIECE]));
    net.send(0, 1, frame(1, NORMAL, 8, &[]));
    net.send(0, 1, frame(2, URGENT, 8, &[2 * PIECE]));
    net.send(0, 1, frame(3, Lane::Control, 8, &[]));
    assert_eq!(net.wire().last().unwrap().2.lane, Lane::Control);
    assert!(net.ranks[0].is_busy());
    net.settle();
    assert_eq!([3, 2, 0, 1].map(|worker| net.position(worker).unwrap()), [0, 1, 2, 3]);
}

#[test]
fn endless_urgent_frames_do_not_starve_a_background_one() {
    let mut net = Net::new(false);
    let urgent = frame(0, URGENT, 0, &[PIECE]);
    (0..4).for_each(|_| net.send(0, 1, urgent.clone()));
    net.send(0, 1, frame(1, Lane::Data(Priority::BACKGROUND), 0, &[3 * PIECE]));
    for _ in 0..100 {
        (0..2).for_each(|_| net.send(0, 1, urgent.clone()));
        net.step(0);
    }
    let position = net.position(1).unwrap();
    assert!((8..=4 + 3 * usize::from(OLDEST_EVERY)).contains(&position), "{position}");
}

#[test]
fn replies_carry_the_credit() {
    let mut net = Net::new(false);
    for turn in 0..40 {
        net.send(turn % 2, 1 - turn % 2, frame(turn, NORMAL, 8, &[PIECE]));
        assert_eq!(net.wire().len(), 1);
        net.settle();
    }
    assert_eq!((net.delivered.len(), net.credit_packets), (40, 0));
}

#[test]
fn empty_frames_are_limited_too_and_need_few_credit_packets() {
    let mut net = Net::new(false);
    let window = WINDOW / CHARGE;
    (0..window + 9).for_each(|worker| net.send(0, 1, frame(worker, NORMAL, 0, &[])));
    assert_eq!(net.wire().len(), window as usize);
    net.settle();
    assert!(net.delivered.iter().map(|(_, _, frame)| frame.worker).eq(0..window + 9));
    assert_eq!(net.credit_packets, 2);
}

fn sizes() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![0, 1, 300, BODY, BODY + 1, PIECE, PIECE + 1, 3 * PIECE])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_frame_arrives_once_whole_and_in_order(
        sends in prop::collection::vec(
            (
                (0..2u32, 0..3u32, -2..3i64, sizes()),
                prop::collection::vec(sizes(), 0..3),
                prop::collection::vec(0..99usize, 0..4),
            ),
            1..60,
        ),
        aggregate: bool,
    ) {
        let mut net = Net::new(aggregate);
        let (mut expected, mut found) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (worker, ((from, to, priority, body), bulk, picks)) in (0..).zip(sends) {
            let lane = if priority == -2 { Lane::Control } else { Lane::Data(Priority(priority)) };
            let frame = frame(worker, lane, body, &bulk);
            expected.entry((from, to, lane)).or_default().push(frame.clone());
            net.send(from, to, frame);
            for pick in picks {
                net.step(pick);
            }
            prop_assert!(net.under_way(from, to) < (WINDOW + CHARGE) as usize + BODY + PIECE);
        }
        net.settle();
        for (from, to, frame) in net.delivered {
            found.entry((from, to, frame.lane)).or_default().push(frame);
        }
        prop_assert_eq!(found, expected);
    }
}
