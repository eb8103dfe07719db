//! The k shortest loopless paths between two nodes (the thesis's Algorithm 1).
//!
//! Like Yen's algorithm, the search keeps the paths found as a tree of prefixes, and finds the
//! next one by leaving that tree. It evaluates a branch only on taking it, and at every node
//! it is free to choose among the branches that are equally short.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use imbrex_topology::Topology;

/// The length of a path that does not exist.
const NONE: u32 = u32::MAX;

/// Finds the `k` shortest loopless paths of at most `hop_limit` hops, shortest first.
///
/// Each path lists its nodes, both ends included. There are fewer than `k` if no more exist,
/// and none if a node is out of range.
///
/// A torus has far more than `k` equally short paths between most nodes, so the choice among
/// them decides how well a load can be spread. At each node, a path takes the link that the
/// paths before it used least. The same arguments always give the same paths.
pub fn shortest_paths(
    topology: &Topology,
    from: u32,
    to: u32,
    k: usize,
    hop_limit: u32,
) -> Vec<Vec<u32>> {
    if from >= topology.nodes() || to >= topology.nodes() {
        return Vec::new();
    }
    let mut finder = Finder::new(topology);
    finder.aim_at(to);
    let paths = finder.paths(from, k, hop_limit);
    paths.iter().map(|links| nodes_along(topology, from, links)).collect()
}

/// The nodes of the path that leaves `from` by `links`.
pub(super) fn nodes_along(topology: &Topology, from: u32, links: &[u32]) -> Vec<u32> {
    std::iter::once(from).chain(links.iter().map(|&link| topology.ends(link).1)).collect()
}

/// One way to extend a prefix.
struct Branch {
    link: u32,
    to: u32,
    /// No path through here that is still to be found has fewer hops.
    hops: u32,
    /// Where the longer prefix is in the tree, once the branch has been taken.
    next: Option<usize>,
}

/// Finds paths to one destination at a time.
pub(super) struct Finder<'a> {
    topology: &'a Topology,
    /// For each node, the nodes with a link to it.
    before: Vec<Vec<u32>>,
    destination: Option<u32>,
    /// Hops from each node to the destination.
    distance: Vec<u32>,
    /// How many of the current pair's paths use each link.
    uses: Vec<u32>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        let mut before = vec![Vec::new(); topology.nodes() as usize];
        for from in 0..topology.nodes() {
            topology.out(from).for_each(|(_, to)| before[to as usize].push(from));
        }
        let distance = vec![NONE; before.len()];
        Self { topology, before, destination: None, distance, uses: vec![0; topology.links()] }
    }

    /// Sets the destination. A change costs a pass over the whole graph.
    pub(super) fn aim_at(&mut self, destination: u32) {
        if self.destination.replace(destination) == Some(destination) {
            return;
        }
        self.distance.fill(NONE);
        self.distance[destination as usize] = 0;
        let mut queue = std::collections::VecDeque::from([destination]);
        while let Some(node) = queue.pop_front() {
            for &from in &self.before[node as usize] {
                if self.distance[from as usize] == NONE {
                    self.distance[from as usize] = self.distance[node as usize] + 1;
                    queue.push_back(from);
                }
            }
        }
    }

    /// The fewest hops from `node` to the destination.
    pub(super) fn distance(&self, node: u32) -> u32 {
        self.distance[node as usize]
    }

    /// The links of the `k` shortest paths from `from` to the destination.
    pub(super) fn paths(&mut self, from: u32, k: usize, hop_limit: u32) -> Vec<Vec<u32>> {
        if self.distance(from) == 0 {
            return vec![Vec::new(); k.min(1)];
        }
        let hop_limit = hop_limit.min(self.topology.nodes() - 1);
        let pair = mix(u64::from(from) << 32 | u64::from(self.destination.unwrap_or(0)));
        let mut tree = vec![self.branches(&[from], hop_limit)];
        let mut found = Vec::new();
        while found.len() < k && fewest_hops(&tree[0]) <= hop_limit {
            if let Some(links) = self.descend(&mut tree, from, hop_limit, pair + found.len() as u64)
            {
                links.iter().for_each(|&link| self.uses[link as usize] += 1);
                found.push(links);
            }
        }
        found.iter().flatten().for_each(|&link| self.uses[link as usize] = 0);
        found
    }

    /// Follows the most promising branches. Gives the next path, or else corrects a branch
    /// that proves longer than it promised.
    fn descend(
        &self,
        tree: &mut Vec<Vec<Branch>>,
        from: u32,
        hop_limit: u32,
        seed: u64,
    ) -> Option<Vec<u32>> {
        let promised = fewest_hops(&tree[0]);
        let (mut nodes, mut taken, mut at) = (vec![from], Vec::new(), 0);
        let arrived = loop {
            let rank = |b: &Branch| (self.uses[b.link as usize], mix(mix(seed) + b.link as u64));
            let open = tree[at].iter().enumerate().filter(|(_, b)| b.hops == promised);
            let Some((index, branch)) = open.min_by_key(|(_, b)| rank(b)) else { break false };
            let (to, next) = (branch.to, branch.next);
            if self.distance(to) == 0 {
                tree[at][index].hops = NONE;
                taken.push((at, index));
                break true;
            }
            if next.is_none() {
                let hops = self.completion(&nodes, to, hop_limit);
                if hops > promised {
                    tree[at][index].hops = hops;
                    continue;
                }
            }
            nodes.push(to);
            taken.push((at, index));
            let next = next.unwrap_or_else(|| {
                tree.push(self.branches(&nodes, hop_limit));
                tree.len() - 1
            });
            tree[at][index].next = Some(next);
            at = next;
        };
        for &(at, index) in taken.iter().rev() {
            if let Some(next) = tree[at][index].next {
                tree[at][index].hops = fewest_hops(&tree[next]);
            }
        }
        arrived.then(|| taken.iter().map(|&(at, index)| tree[at][index].link).collect())
    }

    /// The ways to extend `prefix` without a loop that may arrive within the limit.
    fn branches(&self, prefix: &[u32], hop_limit: u32) -> Vec<Branch> {
        let branch = |(link, to)| {
            let hops = self.distance(to).saturating_add(prefix.len() as u32);
            (hops <= hop_limit && !prefix.contains(&to)).then_some(Branch {
                link,
                to,
                hops,
                next: None,
            })
        };
        self.topology.out(prefix[prefix.len() - 1]).filter_map(branch).collect()
    }

    /// The hops of the shortest loopless path that starts with `prefix` and then `next`, by A*.
    fn completion(&self, prefix: &[u32], next: u32, hop_limit: u32) -> u32 {
        // From a node this close, a shortest path cannot meet the prefix.
        let clear = prefix.iter().map(|&node| self.distance(node)).min().unwrap_or(NONE);
        let least = prefix.len() as u32 + self.distance(next);
        if self.distance(next) <= clear {
            return least;
        }
        let mut seen: HashSet<u32> = prefix.iter().copied().collect();
        let mut heap = BinaryHeap::from([Reverse((least, self.distance(next), next))]);
        while let Some(Reverse((hops, left, node))) = heap.pop() {
            if left <= clear {
                return hops;
            }
            if seen.insert(node) {
                for (_, to) in self.topology.out(node) {
                    let hops = (hops - left + 1).saturating_add(self.distance(to));
                    if hops <= hop_limit && !seen.contains(&to) {
                        heap.push(Reverse((hops, self.distance(to), to)));
                    }
                }
            }
        }
        NONE
    }
}

fn fewest_hops(branches: &[Branch]) -> u32 {
    branches.iter().map(|branch| branch.hops).min().unwrap_or(NONE)
}

/// Scatters `x` over 62 bits, so that ties favour no direction. Small sums cannot overflow.
pub(super) fn mix(x: u64) -> u64 {
    imbrex_core::random::scatter(x) >> 2
}
