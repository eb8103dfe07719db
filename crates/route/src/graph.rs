//! A topology laid out for many shortest-path searches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{Demand, Topology};

/// No link.
const NONE: u32 = u32::MAX;

/// The links of a topology by node, followed forwards or backwards.
pub(crate) struct Graph {
    backwards: bool,
    first: Vec<u32>,
    /// A link and the node that it leads to.
    steps: Vec<(u32, u32)>,
    /// For each link, the node that it is followed from.
    tail: Vec<u32>,
}

/// The pairs that one tree serves.
pub(crate) struct Group {
    pub(crate) root: u32,
    pub(crate) pairs: Vec<usize>,
    /// The other end of each pair.
    pub(crate) leaves: Vec<u32>,
}

impl Graph {
    pub(crate) fn new(topology: &Topology, backwards: bool) -> Self {
        let ends = |link| {
            let (from, to) = topology.ends(link);
            if backwards { (to, from) } else { (from, to) }
        };
        let links = 0..topology.links() as u32;
        let tail: Vec<u32> = links.clone().map(|link| ends(link).0).collect();
        let mut steps: Vec<_> = links.map(|link| (link, ends(link).1)).collect();
        steps.sort_by_key(|&(link, _)| tail[link as usize]);
        let start = |node| steps.partition_point(|&(link, _)| tail[link as usize] < node) as u32;
        Self { backwards, first: (0..=topology.nodes()).map(start).collect(), steps, tail }
    }

    /// Groups `pairs` by the end that a search of this graph starts from.
    pub(crate) fn groups(&self, pairs: &[Demand]) -> Vec<Group> {
        let ends = |&i: &usize| {
            let Demand { source, destination, .. } = pairs[i];
            if self.backwards { (destination, source) } else { (source, destination) }
        };
        let mut order: Vec<usize> = (0..pairs.len()).collect();
        order.sort_by_key(ends);
        let group = |same: &[usize]| Group {
            root: ends(&same[0]).0,
            pairs: same.to_vec(),
            leaves: same.iter().map(|i| ends(i).1).collect(),
        };
        order.chunk_by(|a, b| ends(a).0 == ends(b).0).map(group).collect()
    }

    pub(crate) fn steps(&self, node: u32) -> &[(u32, u32)] {
        &self.steps[self.first[node as usize] as usize..self.first[node as usize + 1] as usize]
    }

    /// The links of every path with the fewest hops between `group`'s root and its leaves. Each is
    /// given with the node that it leads to, and after all links that can come before it.
    pub(crate) fn corridors(&self, group: &Group) -> Vec<(u32, u32)> {
        let mut hops = vec![NONE; self.first.len() - 1];
        let mut needed = vec![false; hops.len()];
        group.leaves.iter().for_each(|&leaf| needed[leaf as usize] = true);
        hops[group.root as usize] = 0;
        let (mut queue, mut outward) = (vec![group.root], Vec::new());
        let (mut next, mut left) = (0, group.leaves.len());
        while left > 0 && next < queue.len() {
            let node = queue[next];
            next += 1;
            left -= usize::from(needed[node as usize]);
            let further = hops[node as usize] + 1;
            for &(link, to) in self.steps(node) {
                if hops[to as usize] >= further {
                    if hops[to as usize] == NONE {
                        hops[to as usize] = further;
                        queue.push(to);
                    }
                    outward.push((link, to));
                }
            }
        }
        let mut corridors = Vec::new();
        for &(link, to) in outward.iter().rev() {
            if needed[to as usize] {
                needed[self.tail[link as usize] as usize] = true;
                corridors.push((link, to));
            }
        }
        corridors.iter().rev().copied().collect()
    }

    /// The work of a search that reaches every node.
    pub(crate) fn work(&self) -> u64 {
        self.steps.len() as u64 + self.first.len() as u64 * Tree::WORK_OF_NODE
    }
}

/// Dijkstra's search, with its memory kept from one to the next.
#[derive(Default)]
pub(crate) struct Tree {
    distance: Vec<f64>,
    via: Vec<u32>,
    wanted: Vec<bool>,
    /// The bits of floats that are not negative have the floats' order.
    heap: BinaryHeap<Reverse<(u64, u32)>>,
    /// The nodes that were settled, nearest first.
    pub(crate) order: Vec<u32>,
    /// Links looked at and their like, in all searches. It stands in for a clock.
    pub(crate) work: u64,
}

impl Tree {
    /// What a node's trip through the heap costs, in links.
    const WORK_OF_NODE: u64 = 24;

    /// Searches from `roots` until it has all of `leaves`, or everywhere if there are none.
    pub(crate) fn grow(
        &mut self,
        graph: &Graph,
        roots: &[u32],
        leaves: &[u32],
        length: impl Fn(u32) -> f64,
    ) {
        let nodes = graph.first.len() - 1;
        self.distance.clear();
        self.distance.resize(nodes, f64::INFINITY);
        self.via.resize(nodes, NONE);
        self.wanted.clear();
        self.wanted.resize(nodes, false);
        self.heap.clear();
        self.order.clear();
        self.work += nodes as u64 / 4;
        for &root in roots {
            (self.distance[root as usize], self.via[root as usize]) = (0.0, NONE);
            self.heap.push(Reverse((0, root)));
        }
        for &leaf in leaves {
            self.wanted[leaf as usize] = true;
        }
        let mut left = leaves.len();
        while let Some(Reverse((bits, node))) = self.heap.pop() {
            let here = f64::from_bits(bits);
            if here > self.distance[node as usize] {
                continue;
            }
            self.order.push(node);
            if self.wanted[node as usize] {
                left -= 1;
                if left == 0 {
                    return;
                }
            }
            let steps = graph.steps(node);
            self.work += steps.len() as u64 + Self::WORK_OF_NODE;
            for &(link, to) in steps {
                let there = here + length(link);
                if there < self.distance[to as usize] {
                    (self.distance[to as usize], self.via[to as usize]) = (there, link);
                    self.heap.push(Reverse((there.to_bits(), to)));
                }
            }
        }
    }

    /// Searches only a group's `corridors`, which takes one pass and no heap.
    pub(crate) fn grow_within(
        &mut self,
        graph: &Graph,
        root: u32,
        corridors: &[(u32, u32)],
        length: impl Fn(u32) -> f64,
    ) {
        self.distance.resize(graph.first.len() - 1, 0.0);
        self.via.resize(self.distance.len(), NONE);
        self.work += corridors.len() as u64;
        corridors.iter().for_each(|&(_, to)| self.distance[to as usize] = f64::INFINITY);
        (self.distance[root as usize], self.via[root as usize]) = (0.0, NONE);
        for &(link, to) in corridors {
            let there = self.distance(graph.tail[link as usize]) + length(link);
            if there < self.distance[to as usize] {
                (self.distance[to as usize], self.via[to as usize]) = (there, link);
            }
        }
    }

    pub(crate) fn distance(&self, leaf: u32) -> f64 {
        self.distance[leaf as usize]
    }

    /// The links between the root and `leaf`, in the order that data takes them.
    pub(crate) fn path(&self, graph: &Graph, leaf: u32) -> Option<Vec<u32>> {
        if self.distance(leaf).is_infinite() {
            return None;
        }
        let mut links = Vec::new();
        let mut link = self.via[leaf as usize];
        while link != NONE {
            links.push(link);
            link = self.via[graph.tail[link as usize] as usize];
        }
        if !graph.backwards {
            links.reverse();
        }
        Some(links)
    }
}
