//! Holds each packet at its receiver for a while, in every order that a link may give.

use super::World;
use super::dice::{Dice, Purpose};
use super::faults::Stall;
use imbrex_core::{Rank, Time};
use imbrex_net::Idle;
use imbrex_net::link::{Class, Link, Packet, Speed};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) struct Unsteady {
    inner: Box<dyn Link>,
    dice: Dice,
    /// Decides, with a packet's source, how slow that way always is.
    bias: u64,
    /// The rank at the other end of the link that stalls, and when it goes on once it has.
    stall: Option<(Rank, Stall, Option<Time>)>,
    held: BTreeMap<(Time, u64), (Rank, Packet)>,
    arrivals: u64,
    /// The place in `held` of the last packet of each order that has any there.
    last: FxHashMap<(Rank, Class), (Time, u64)>,
}

impl Unsteady {
    pub(super) fn new(inner: Box<dyn Link>, rank: Rank, world: &World) -> Self {
        let mut dice = Dice::new(world.seed, Purpose::Link, rank.into()).calm_if(world.is_calm);
        let stall = world.faults.stall.filter(|stall| stall.ends.contains(&rank));
        let stall = stall.map(|stall| (stall.ends[0] ^ stall.ends[1] ^ rank, stall, None));
        let bias = if world.is_calm { 0 } else { dice.below(u64::MAX) };
        let (held, arrivals, last) = Default::default();
        Self { inner, dice, bias, stall, held, arrivals, last }
    }

    fn hold(&mut self, from: Rank, packet: Packet, now: Time) {
        let slowness = [0, 0, 1, 4][(self.bias.rotate_right(2 * from) & 3) as usize];
        let mut due = Time(now.0 + (self.dice.delay() << slowness));
        if let Some((_, stall, until)) = self.stall.as_mut().filter(|(other, ..)| *other == from) {
            match stall.after.checked_sub(1) {
                Some(left) => stall.after = left,
                None => due = due.max(*until.get_or_insert(now + stall.lasts)),
            }
        }
        self.arrivals += 1;
        let last = self.last.entry((from, Class::of(packet.lane))).or_default();
        *last = (due.max(last.0), self.arrivals);
        self.held.insert(*last, (from, packet));
    }
}

impl Link for Unsteady {
    fn send(&mut self, to: Rank, packet: Packet) {
        self.inner.send(to, packet);
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let before = arrived.len();
        self.inner.poll(now, arrived);
        arrived.drain(before..).for_each(|(from, packet)| self.hold(from, packet, now));
        while let Some(next) = self.held.first_entry().filter(|next| next.key().0 <= now) {
            let (place, (from, packet)) = next.remove_entry();
            let order = (from, Class::of(packet.lane));
            if self.last.get(&order) == Some(&place) {
                self.last.remove(&order);
            }
            arrived.push((from, packet));
        }
    }

    fn is_busy(&self) -> bool {
        !self.held.is_empty() || self.inner.is_busy()
    }

    fn idle(&self) -> Idle {
        let (idle, next) = (self.inner.idle(), self.held.first_key_value());
        next.map_or(idle, |(&(due, _), _)| idle.at_most_until(due))
    }

    fn speed(&self, to: Rank) -> Speed {
        self.inner.speed(to)
    }

    fn leaves_node(&self, to: Rank) -> bool {
        self.inner.leaves_node(to)
    }

    fn lateness(&self) -> Duration {
        self.inner.lateness()
    }
}
