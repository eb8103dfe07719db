//! Floors under the busiest link of any routing.
//!
//! Give each link a length. Every byte travels at least its pair's distance, and a link whose load
//! is at most `U` carries at most `U × capacity`. So `U ≥ Σ bytes × distance / Σ capacity × length`.
//! A cut is the case where the links that leave a set of nodes have length 1 and the others 0.

use crate::graph::{Graph, Group, Tree};
use crate::{Demand, Topology};

/// More than the relative error of any sum here.
const MARGIN: f64 = 1e-8;

/// The best bound so far for one set of pairs.
pub(crate) struct Bound<'a> {
    topology: &'a Topology,
    pairs: &'a [Demand],
    best: f64,
}

impl<'a> Bound<'a> {
    /// Starts from the cuts around single nodes, and around the sources and the destinations.
    pub(crate) fn new(topology: &'a Topology, pairs: &'a [Demand], graph: &Graph) -> Self {
        let mut bound = Self { topology, pairs, best: 0.0 };
        bound.single_nodes();
        bound.prefixes(&(0..topology.nodes()).collect::<Vec<_>>());
        let mut tree = Tree::default();
        for end in [|pair: &Demand| pair.source, |pair: &Demand| pair.destination] {
            let mut roots: Vec<u32> = pairs.iter().map(end).collect();
            roots.sort_unstable();
            roots.dedup();
            tree.grow(graph, &roots, &[], |_| 1.0);
            bound.prefixes(&tree.order);
        }
        bound
    }

    /// The bound, rounded down to a number that is short and exact in a file.
    pub(crate) fn value(&self) -> f64 {
        let thousandths = (self.best * (1.0 - MARGIN) * 1e3).floor() / 1e3;
        if self.best < 1e4 { thousandths.max(self.best.floor()) } else { self.best.floor() }
    }

    /// Takes the bound that `lengths` give, and the cuts at each distance from a few roots.
    pub(crate) fn lengths(
        &mut self,
        graph: &Graph,
        groups: &[Group],
        tree: &mut Tree,
        lengths: &[f64],
    ) {
        let mut travelled = 0.0;
        for group in groups {
            tree.grow(graph, &[group.root], &group.leaves, |link| lengths[link as usize]);
            let each =
                |(&i, &leaf): (&usize, &u32)| self.pairs[i].bytes as f64 * tree.distance(leaf);
            travelled += group.pairs.iter().zip(&group.leaves).map(each).sum::<f64>();
        }
        let volume: f64 =
            (0..).zip(lengths).map(|(link, length)| self.topology.capacity(link) * length).sum();
        let bound = travelled / volume * (1.0 - MARGIN);
        if bound.is_finite() {
            self.best = self.best.max(bound);
        }
        self.level_sets(graph, groups, tree, lengths);
    }

    /// Takes the cuts at each distance from a few roots.
    pub(crate) fn level_sets(
        &mut self,
        graph: &Graph,
        groups: &[Group],
        tree: &mut Tree,
        lengths: &[f64],
    ) {
        for group in groups.iter().step_by(groups.len().div_ceil(4).max(1)) {
            tree.grow(graph, &[group.root], &[], |link| lengths[link as usize]);
            self.prefixes(&tree.order);
        }
    }

    fn single_nodes(&mut self) {
        for leaving in [true, false] {
            let mut cuts = vec![Cut::default(); self.topology.nodes() as usize];
            let end = |(from, to): (u32, u32)| if leaving { from } else { to } as usize;
            for link in 0..self.topology.links() as u32 {
                cuts[end(self.topology.ends(link))].widen(self.topology.capacity(link));
            }
            for pair in self.pairs {
                cuts[end((pair.source, pair.destination))].bytes += pair.bytes;
            }
            self.best = cuts.iter().map(Cut::bound).fold(self.best, f64::max);
        }
    }

    /// Takes the best cut, in each direction, between a start of `order` and all other nodes.
    fn prefixes(&mut self, order: &[u32]) {
        let mut place = vec![order.len(); self.topology.nodes() as usize];
        for (i, &node) in order.iter().enumerate() {
            place[node as usize] = i;
        }
        for leaving in [true, false] {
            // The cuts that something crosses; cut `i` comes just after `order[i]`.
            let span = |(from, to): (u32, u32)| {
                let (from, to) = (place[from as usize], place[to as usize]);
                if leaving { from..to } else { to..from }
            };
            let links = (0..self.topology.links() as u32)
                .map(|link| (span(self.topology.ends(link)), self.topology.capacity(link)))
                .filter(|(span, _)| !span.is_empty());
            let pairs = self
                .pairs
                .iter()
                .map(|pair| (span((pair.source, pair.destination)), pair.bytes))
                .filter(|(span, _)| !span.is_empty());
            let mut changes = vec![(0_i128, 0.0); order.len() + 1];
            for (span, capacity) in links.clone() {
                changes[span.start].1 += capacity;
                changes[span.end].1 -= capacity;
            }
            for (span, bytes) in pairs.clone() {
                changes[span.start].0 += i128::from(bytes);
                changes[span.end].0 -= i128::from(bytes);
            }
            let (mut bytes, mut capacity, mut best) = (0, 0.0, (0.0, 0));
            for (i, change) in changes.iter().enumerate() {
                (bytes, capacity) = (bytes + change.0, capacity + change.1);
                if bytes as f64 / capacity > best.0 {
                    best = (bytes as f64 / capacity, i);
                }
            }
            // Running sums lose digits, so the cut that they choose is added up afresh.
            let mut cut = Cut::default();
            links
                .filter(|(span, _)| span.contains(&best.1))
                .for_each(|(_, capacity)| cut.widen(capacity));
            cut.bytes =
                pairs.filter(|(span, _)| span.contains(&best.1)).map(|(_, bytes)| bytes).sum();
            self.best = self.best.max(cut.bound());
        }
    }
}

/// The bytes that must cross some links, and those links' capacity.
#[derive(Clone, Default)]
struct Cut {
    bytes: u64,
    capacity: f64,
    fractional: bool,
}

impl Cut {
    fn widen(&mut self, capacity: f64) {
        self.capacity += capacity;
        self.fractional |= capacity.fract() != 0.0;
    }

    fn bound(&self) -> f64 {
        if self.bytes == 0 {
            return 0.0;
        }
        // A quotient of whole numbers this small is never rounded up past a whole number.
        let exact = !self.fractional && self.bytes < 1 << 52 && self.capacity < 2_f64.powi(52);
        self.bytes as f64 / self.capacity * if exact { 1.0 } else { 1.0 - MARGIN }
    }
}
