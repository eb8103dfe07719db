//! Plans, and what can be read off them.

use serde::{Deserialize, Serialize};

use crate::{Network, Planner, Topology};

/// The paths that each pair's bytes take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) version: u32,
    pub(crate) topology: String,
    pub(crate) fingerprint: String,
    pub(crate) planner: Option<Planner>,
    pub(crate) max_link_bytes: f64,
    pub(crate) lower_bound_bytes: f64,
    pub(crate) flows: Vec<Flow>,
}

/// The paths of one pair. A pair with no bytes has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flow {
    /// The node that sends.
    pub source: u32,
    /// The node that receives.
    pub destination: u32,
    /// The paths, whose bytes add up to the pair's demand.
    pub paths: Vec<Path>,
}

/// A way through the network, and the bytes that take it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Path {
    /// Every node from the source to the destination. Data that stays on a node has only that one.
    /// No node recurs, but for a switch on the way to a relay and back.
    pub nodes: Vec<u32>,
    /// How much goes this way.
    pub bytes: u64,
}

impl Plan {
    pub(crate) fn new(
        topology: &Topology,
        planner: Option<Planner>,
        flows: Vec<Flow>,
        bound: f64,
    ) -> Self {
        Self {
            version: crate::file::VERSION,
            topology: topology.to_string(),
            fingerprint: topology.fingerprint(),
            planner,
            max_link_bytes: busiest(
                topology,
                &loads(topology, flows.iter().flat_map(|flow| &flow.paths)),
            ),
            lower_bound_bytes: bound,
            flows,
        }
    }

    /// One flow for each pair, in order of source and then destination.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The load of the busiest link: its bytes over its relative capacity.
    pub fn max_link_bytes(&self) -> f64 {
        self.max_link_bytes
    }

    /// A proven floor under [`max_link_bytes`](Self::max_link_bytes) for any routing of the same
    /// demands, whatever its paths and however finely it splits them.
    pub fn lower_bound_bytes(&self) -> f64 {
        self.lower_bound_bytes
    }

    /// The bytes on each link of `topology`, which is the one that the plan was made for.
    pub fn link_loads(&self, topology: &Topology) -> Vec<u64> {
        loads(topology, self.flows.iter().flat_map(|flow| &flow.paths))
    }
}

/// The bytes that `paths` put on each link.
pub(crate) fn loads<'a>(
    topology: &Topology,
    paths: impl IntoIterator<Item = &'a Path>,
) -> Vec<u64> {
    let mut loads = vec![0_u64; topology.links()];
    for path in paths {
        for link in path.nodes.windows(2).filter_map(|hop| link(topology, hop)) {
            loads[link as usize] = loads[link as usize].saturating_add(path.bytes);
        }
    }
    loads
}

/// The highest of `loads` over its link's capacity.
pub(crate) fn busiest(topology: &Topology, loads: &[u64]) -> f64 {
    let relative = (0..).zip(loads).map(|(link, &bytes)| bytes as f64 / topology.capacity(link));
    relative.fold(0.0, f64::max)
}

/// The link between the two nodes of `hop`, which may be out of range.
pub(crate) fn link(topology: &Topology, hop: &[u32]) -> Option<u32> {
    let known = hop.iter().all(|&node| node < topology.nodes());
    known.then(|| topology.link(hop[0], hop[1])).flatten()
}

impl Path {
    /// The path that starts at `source` and follows `links`.
    pub(crate) fn along(topology: &Topology, source: u32, links: &[u32], bytes: u64) -> Self {
        let rest = links.iter().map(|&link| topology.ends(link).1);
        Self { nodes: std::iter::once(source).chain(rest).collect(), bytes }
    }

    /// The fewest inner nodes, each holding a rank, between which default routes make exactly this
    /// path. It is empty for a default route, and `None` if ranks cannot take the path.
    pub fn relays(&self, network: &Network) -> Option<Vec<u32>> {
        let topology = network.topology();
        let links: Vec<u32> =
            self.nodes.windows(2).map(|hop| link(topology, hop)).collect::<Option<_>>()?;
        let last = self.nodes.len().checked_sub(1)?;
        // A breadth-first search over the places in the path, where a default route is one step.
        let mut before = vec![None; last + 1];
        let mut queue = std::collections::VecDeque::from([0]);
        let mut route = Vec::new();
        while let Some(from) = queue.pop_front().filter(|_| before[last].is_none()) {
            for to in (from + 1..=last).rev() {
                let node = self.nodes[to];
                if before[to].is_none()
                    && (to == last || holds_rank(network, node))
                    && topology.route(self.nodes[from], node, &mut route)
                    && route == links[from..to]
                {
                    before[to] = Some(from);
                    queue.push_back(to);
                }
            }
        }
        let mut relays = Vec::new();
        let mut at = last;
        while at > 0 {
            at = before[at]?;
            relays.extend((at > 0).then_some(self.nodes[at]));
        }
        relays.reverse();
        Some(relays)
    }
}

pub(crate) fn holds_rank(network: &Network, node: u32) -> bool {
    node < network.topology().hosts() && !network.ranks_on(node).is_empty()
}
