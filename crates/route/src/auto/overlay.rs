//! Paths that ranks can take, where not every node can relay.

use crate::plan::holds_rank;
use crate::{Demand, Network, Path};

/// The relays tried for a pair in one search, besides those near its shortest path.
const SAMPLE: usize = 16;
/// The cheapest first legs and last legs that are joined to make paths with two relays.
const JOINED: usize = 3;

pub(super) struct Overlay<'a> {
    network: &'a Network,
    /// The nodes that hold a rank.
    relays: Vec<u32>,
    /// Moves on with each search, so that all relays get their turn.
    turn: u64,
    pub(super) work: u64,
}

/// A default route and its cost.
struct Leg {
    relay: u32,
    links: Vec<u32>,
    cost: f64,
}

impl<'a> Overlay<'a> {
    /// `None` if ranks can take every path.
    pub(super) fn new(network: &'a Network) -> Option<Self> {
        let topology = network.topology();
        let relays: Vec<u32> =
            (0..topology.hosts()).filter(|&node| holds_rank(network, node)).collect();
        let mut route = Vec::new();
        let is_default = |link| {
            let (from, to) = topology.ends(link);
            topology.route(from, to, &mut route) && route == [link]
        };
        let free = relays.len() == topology.nodes() as usize
            && (0..topology.links() as u32).all(is_default);
        (!free).then_some(Self { network, relays, turn: 0, work: 0 })
    }

    /// `shortest` if ranks can take it, or else a cheap path with one or two relays.
    pub(super) fn path(
        &mut self,
        pair: &Demand,
        shortest: Vec<u32>,
        length: impl Fn(u32) -> f64,
    ) -> Option<Vec<u32>> {
        let topology = self.network.topology();
        let guide = Path::along(topology, pair.source, &shortest, 0);
        self.work += 20 * (shortest.len() * shortest.len()) as u64;
        if guide.relays(self.network).is_some() {
            return Some(shortest);
        }
        let tried = self.candidates(pair, &guide.nodes);
        self.work += 100 * (2 * tried.len() + JOINED * JOINED) as u64;
        let leg = |from, to, relay| {
            let mut links = Vec::new();
            let found = topology.route(from, to, &mut links);
            let cost =
                if found { links.iter().map(|&link| length(link)).sum() } else { f64::INFINITY };
            Leg { relay, links, cost }
        };
        let mut firsts: Vec<Leg> =
            tried.iter().map(|&relay| leg(pair.source, relay, relay)).collect();
        let mut lasts: Vec<Leg> =
            tried.iter().map(|&relay| leg(relay, pair.destination, relay)).collect();
        let mut best = (f64::INFINITY, None);
        let mut consider = |legs: &[&Leg]| {
            let cost: f64 = legs.iter().map(|leg| leg.cost).sum();
            if cost < best.0 {
                let links: Vec<u32> = legs.iter().flat_map(|leg| &leg.links).copied().collect();
                // A relay below a switch is entered and left through it, so only switches may recur.
                let recurs = |i: usize| {
                    let node = topology.ends(links[i]).1;
                    let same =
                        |&link: &u32| node < topology.hosts() && topology.ends(link).0 == node;
                    links[..i].contains(&links[i]) || links[..=i].iter().any(same)
                };
                if !(0..links.len()).any(recurs) {
                    best = (cost, Some(links));
                }
            }
        };
        consider(&[&leg(pair.source, pair.destination, pair.source)]);
        firsts.iter().zip(&lasts).for_each(|(first, last)| consider(&[first, last]));
        for legs in [&mut firsts, &mut lasts] {
            legs.sort_by(|a, b| a.cost.total_cmp(&b.cost));
            legs.truncate(JOINED);
        }
        for first in &firsts {
            for last in lasts.iter().filter(|last| last.relay != first.relay) {
                consider(&[first, &leg(first.relay, last.relay, last.relay), last]);
            }
        }
        best.1
    }

    /// Relays on or beside `guide`, and a sample of the rest.
    fn candidates(&mut self, pair: &Demand, guide: &[u32]) -> Vec<u32> {
        let topology = self.network.topology();
        let mut tried = guide.to_vec();
        let mut pick = |nodes: &[u32], count: usize| {
            if nodes.len() <= count {
                return tried.extend(nodes);
            }
            for _ in 0..count {
                self.turn = self.turn.wrapping_add(super::GOLDEN);
                tried.push(nodes[(((self.turn >> 32) * nodes.len() as u64) >> 32) as usize]);
            }
        };
        for &node in guide {
            let beside = topology.out(node).map(|(_, to)| to);
            pick(&beside.filter(|&to| holds_rank(self.network, to)).collect::<Vec<_>>(), 2);
        }
        pick(&self.relays, SAMPLE);
        tried.retain(|&node| {
            holds_rank(self.network, node) && node != pair.source && node != pair.destination
        });
        tried.sort_unstable();
        tried.dedup();
        tried
    }
}
