//! The topology that a job runs on, and where its ranks are in it.

use crate::{Error, Result};
use imbrex_net::LinkSpec;
use imbrex_topology::{Network, Topology};
use std::fmt;

#[cfg(test)]
mod tests;

pub(crate) const TOPOLOGY: &str = "IMBREX_TOPOLOGY";
pub(crate) const NODE_MAP: &str = "IMBREX_NODE_MAP";

/// `IMBREX_TOPOLOGY` and `IMBREX_NODE_MAP`, and the network that they make.
#[derive(Clone, Default)]
pub(crate) struct Wiring {
    topology: Option<Topology>,
    map: Option<String>,
    /// Set by [`place`](Self::place), once the number of ranks is known.
    pub(crate) network: Option<Network>,
}

impl fmt::Debug for Wiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.topology.as_ref().map(ToString::to_string), self.map)
    }
}

fn unless_none(text: &str) -> Option<&str> {
    (!text.is_empty() && !text.eq_ignore_ascii_case("none")).then_some(text)
}

impl Wiring {
    pub(crate) fn set_topology(&mut self, text: &str) -> Result<(), String> {
        let topology = unless_none(text).map(str::parse::<Topology>).transpose();
        topology.map(|topology| self.topology = topology).map_err(|error| error.to_string())
    }

    pub(crate) fn set_map(&mut self, text: &str) -> Result<(), String> {
        self.map = unless_none(text).map(Into::into);
        Ok(())
    }

    /// Puts `ranks` ranks on the topology, if there is one, and checks that `link` can join them.
    pub(crate) fn place(&mut self, ranks: u32, link: Option<&LinkSpec>) -> Result<()> {
        let Some(topology) = &self.topology else {
            return self.map.as_ref().map_or(Ok(()), |map| {
                Err(Error::usage(format!(
                    "{NODE_MAP}={map} needs a topology; set {TOPOLOGY} too, or {NODE_MAP}=none"
                )))
            });
        };
        let per_node = link.map(|link| link.ranks_per_node).filter(|&count| count > 1);
        let (map, name) = match (&self.map, per_node) {
            (Some(map), _) => (map.clone(), format!("{NODE_MAP}={map}")),
            (None, Some(n)) => (format!("block:{n}"), format!("ranks-per-node={n} in IMBREX_LINK")),
            (None, None) => ("block".into(), format!("{TOPOLOGY}={topology}")),
        };
        let refuse = |why: String| Error::usage(format!("{name}: {why}"));
        let network = Network::with_map(topology.clone(), &map, ranks as usize)
            .map_err(|error| refuse(error.to_string()))?;
        let nodes: Vec<u32> = (0..ranks).map(|rank| network.node_of(rank as _)).collect();
        if let Some(count) = per_node {
            check_blocks(&network, &nodes, count).map_err(refuse)?;
        }
        if link.is_some() {
            check_routes(topology, &nodes)?;
        }
        self.network = Some(network);
        Ok(())
    }

    /// What the ranks of a job must agree on: the graph, and the node of each rank.
    #[cfg(feature = "mpi")]
    pub(crate) fn marks(&self) -> [Option<String>; 2] {
        let nodes = |network: &Network| {
            (0..network.ranks()).map(|rank| format!("{},", network.node_of(rank as _))).collect()
        };
        [self.topology.as_ref().map(Topology::fingerprint), self.network.as_ref().map(nodes)]
    }
}

/// Each `count` consecutive ranks must have a node to themselves.
fn check_blocks(network: &Network, nodes: &[u32], count: u32) -> Result<(), String> {
    let is_node = |block: &[u32]| {
        block.iter().all(|&node| node == block[0])
            && network.ranks_on(block[0]).len() == block.len()
    };
    match nodes.chunks(count as usize).position(|block| !is_node(block)) {
        None => Ok(()),
        Some(block) => Err(format!(
            "this disagrees with ranks-per-node={count} in IMBREX_LINK about the node of rank {}; \
             leave ranks-per-node out, since the map says which ranks share a node",
            block * count as usize
        )),
    }
}

/// Any rank may send to any other, and can if all have routes to and from the first.
fn check_routes(topology: &Topology, nodes: &[u32]) -> Result<()> {
    for (rank, &node) in nodes.iter().enumerate() {
        for (from, to) in [(nodes[0], node), (node, nodes[0])] {
            if from != to && topology.hops(from, to).is_none() {
                return Err(Error::usage(format!(
                    "{TOPOLOGY}={topology}: there is no route from node {from} to node {to}, so \
                     ranks 0 and {rank} cannot talk; join the nodes, or choose others with {NODE_MAP}"
                )));
            }
        }
    }
    Ok(())
}
