//! Where ranks are on a topology.

use std::ops::Range;
use std::sync::Arc;

use crate::error::suggest;
use crate::{Error, Result, Topology, table};

const MAX_RANKS: usize = 1 << 24;
/// How many ranks `spread` weighs for one part, and against how many of its members.
const SAMPLE: usize = 64;

/// A topology, and the host that each of up to 16,777,216 ranks is on. Clones are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    topology: Topology,
    nodes: Arc<[u32]>,
    /// The ranks, in the order of their nodes.
    ranks: Arc<[u32]>,
}

impl Network {
    /// Puts rank `r` on node `nodes_of_ranks[r]`.
    ///
    /// # Errors
    /// If there are no ranks or too many, or a node is not a host.
    pub fn new(topology: Topology, nodes_of_ranks: Vec<u32>) -> Result<Self> {
        check_count(nodes_of_ranks.len())?;
        for (rank, &node) in nodes_of_ranks.iter().enumerate() {
            host(&topology, rank as u64, node.into()).map_err(Error)?;
        }
        let mut ranks: Vec<u32> = (0..nodes_of_ranks.len() as u32).collect();
        ranks.sort_by_key(|&rank| nodes_of_ranks[rank as usize]);
        Ok(Self { topology, nodes: nodes_of_ranks.into(), ranks: ranks.into() })
    }

    /// Places `ranks` ranks as `map` says.
    ///
    /// - `block` fills the hosts in order, with as few on each as will fit all.
    /// - `block:N` does so with N on each.
    /// - `cyclic` deals ranks out to the hosts in turn.
    /// - `file:PATH` reads a table of `rank,node`, which may list more ranks than there are.
    ///
    /// # Errors
    /// If the map is none of these, or does not give each rank one host.
    pub fn with_map(topology: Topology, map: &str, ranks: usize) -> Result<Self> {
        check_count(ranks)?;
        let hosts = topology.hosts() as usize;
        let (kind, rest) = map.split_once(':').unwrap_or((map, ""));
        let (kind, rest) = (kind.trim().to_lowercase(), rest.trim());
        let bad = |why: String| Error(format!("node map `{map}`: {why}"));
        let least = ranks.div_ceil(hosts);
        let each = match (&*kind, rest) {
            ("file", path) if !path.is_empty() => {
                let nodes = read(&topology, path, ranks)?;
                return Self::new(topology, nodes);
            }
            ("block" | "", "") => least,
            ("block", each) => {
                each.parse().ok().filter(|&each| each >= least).ok_or_else(|| {
                    bad(format!("{ranks} ranks on {hosts} hosts need block:{least} or more"))
                })?
            }
            ("cyclic", "") => 1,
            _ => {
                let hint = suggest(&kind, &["block", "cyclic", "file"]);
                return Err(bad(format!(
                    "not a map{hint}; write block, block:N, cyclic or file:PATH"
                )));
            }
        };
        Self::new(topology, (0..ranks).map(|rank| (rank / each % hosts) as u32).collect())
    }

    /// The graph that the ranks are on.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.nodes.len()
    }

    /// The host of `rank`. Panics if there is no such rank.
    pub fn node_of(&self, rank: usize) -> u32 {
        self.nodes[rank]
    }

    /// The ranks on `node`, lowest first.
    pub fn ranks_on(&self, node: u32) -> &[u32] {
        let rest = &self.ranks[self.ranks.partition_point(|&r| self.nodes[r as usize] < node)..];
        &rest[..rest.partition_point(|&r| self.nodes[r as usize] == node)]
    }

    /// Cuts all the ranks into `count` contiguous parts, and chooses a rank of `among` to serve
    /// each: one that is few hops from the part's ranks, on a node of its own where possible.
    ///
    /// A rank is chosen again only once all have been. If `among` has no ranks, nor has the result.
    #[doc(hidden)]
    pub fn spread(&self, among: Range<usize>, count: usize) -> Vec<usize> {
        let among = among.start..among.end.min(self.ranks());
        let mut of_rank = vec![0_u32; self.ranks()];
        let mut of_node = vec![0_u32; self.topology.hosts() as usize];
        let mut chosen = Vec::new();
        for part in 0..count {
            let start = part * self.ranks() / count;
            let part = start..((part + 1) * self.ranks() / count).max(start + 1);
            let uses = |rank: usize| (of_rank[rank], of_node[self.nodes[rank] as usize]);
            let free = |ranks: Range<usize>, least| -> Vec<usize> {
                ranks.filter(|&rank| uses(rank) == least).collect()
            };
            let mut candidates = free(part.start.max(among.start)..part.end.min(among.end), (0, 0));
            if candidates.is_empty() {
                let Some(least) = among.clone().map(uses).min() else { break };
                candidates = free(among.clone(), least);
            }
            let members: Vec<_> = sample(part.len()).map(|i| self.nodes[part.start + i]).collect();
            let cost = |&rank: &usize| {
                let hops = members.iter().map(|&from| self.topology.hops(from, self.nodes[rank]));
                let hops: u64 = hops.map(|hops| u64::from(hops.unwrap_or(u32::MAX))).sum();
                (hops, (2 * rank + 1).abs_diff(part.start + part.end))
            };
            if let Some(rank) = sample(candidates.len()).map(|i| candidates[i]).min_by_key(cost) {
                of_rank[rank] += 1;
                of_node[self.nodes[rank] as usize] += 1;
                chosen.push(rank);
            }
        }
        chosen
    }
}

/// Places below `len`: all, or one from each of `SAMPLE` equal stretches. The place within the
/// stretch varies, or a sample of a grid would fall in one plane.
fn sample(len: usize) -> impl Iterator<Item = usize> {
    let count = len.min(SAMPLE);
    (0..count).map(move |i| i * len / count + i * 37 % count * (len / count) / count)
}

fn check_count(ranks: usize) -> Result<()> {
    if (1..=MAX_RANKS).contains(&ranks) {
        return Ok(());
    }
    Err(Error(format!("a network holds from 1 to {MAX_RANKS} ranks, not {ranks}")))
}

fn host(topology: &Topology, rank: u64, node: u64) -> Result<u32, String> {
    let last = topology.hosts() - 1;
    u32::try_from(node).ok().filter(|&node| node <= last).ok_or_else(|| {
        format!("rank {rank} is on node {node}, but the hosts of {topology} are 0 to {last}")
    })
}

fn read(topology: &Topology, path: &str, ranks: usize) -> Result<Vec<u32>> {
    let mut nodes = vec![None; ranks];
    table::read(path.as_ref(), &["rank", "node"], 2, |row| {
        let rank = row.whole(0)?;
        let node = host(topology, rank, row.whole(1)?).map_err(|why| row.error(why))?;
        let slot = usize::try_from(rank).ok().and_then(|rank| nodes.get_mut(rank));
        match slot.and_then(|slot| slot.replace((node, row.line()))) {
            Some((_, line)) => {
                Err(row.error(format!("rank {rank} is on line {line} too; keep one")))
            }
            None => Ok(()),
        }
    })?;
    let missing =
        |rank| Error(format!("{path}: rank {rank} has no node; list ranks 0 to {}", ranks - 1));
    (0..ranks).map(|rank| nodes[rank].map(|(node, _)| node).ok_or_else(|| missing(rank))).collect()
}
