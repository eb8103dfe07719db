//! A graph of nodes and links, with a default route for each pair.

use std::fmt;
use std::sync::Arc;

use crate::dragonfly::Dragonfly;
use crate::graph::{self, Graph};
use crate::grid::Grid;
use crate::tree::Tree;
use crate::{Error, Result};

/// Nodes, one-way links between them, and the route that the network takes by itself.
///
/// Nodes count from 0: first the [hosts](Self::hosts), which can hold ranks, then any switches.
/// Links count from 0 in the order of their ends. Clones are cheap.
///
/// | Spec | Network | Default route |
/// |---|---|---|
/// | `torus:4x4x8` | The last dimension runs fastest in node numbers. A dimension of size 2 has one link each way. | Longest dimension first, then from the left. Half-way ties go up from an even coordinate and down from an odd one. |
/// | `mesh:8x8` | A torus without the links that wrap round. | Longest dimension first. |
/// | `dragonfly:GROUPSxROUTERSxHOSTS` | Routers in each group, and hosts on each router. Every two routers of a group have a link, and so do every two groups. | Minimal: at most one link between groups. |
/// | `fattree:K` | Three levels of switches with K ports, and K³/4 hosts. | Destination mod k. |
/// | `fattree:LEAVESxHOSTSxSPINES` | Two levels, with that many hosts on each leaf. | The spine is the destination mod SPINES. |
/// | `graph:PATH` | A table of `from,to[,capacity[,ways]]`, with or without that header. A line is a link each way, or only from `from` to `to` if `ways` is 1. Every node is a host. | Fewest hops, then the lowest next node. |
///
/// A topology has at most 1,048,576 nodes and 16,777,216 links. A graph has at most 8,192 nodes
/// and 262,144 links, with capacities from 1e-9 to 1e15.
///
/// ```
/// # mod imbrex { pub use imbrex_topology as route; }
/// let torus: imbrex::route::Topology = "torus:4x8".parse()?;
/// assert_eq!((torus.nodes(), torus.links(), torus.hops(0, 31)), (32, 128, Some(2)));
/// # Ok::<(), imbrex_topology::Error>(())
/// ```
#[derive(Clone)]
pub struct Topology(Arc<Inner>);

struct Inner {
    spec: String,
    hosts: u32,
    /// Each node's first link, and then the number of links.
    first: Vec<u32>,
    ends: Vec<(u32, u32)>,
    /// Empty if all are 1.
    capacities: Vec<f64>,
    shape: Shape,
}

pub(crate) enum Shape {
    Grid(Grid),
    Dragonfly(Dragonfly),
    Tree(Tree),
    Graph(Graph),
}

impl Topology {
    /// `ends` is sorted, and has no pair twice.
    pub(crate) fn assemble(
        spec: String,
        shape: Shape,
        (hosts, nodes): (u32, u32),
        ends: Vec<(u32, u32)>,
        capacities: Vec<f64>,
    ) -> Self {
        let mut first = vec![0; nodes as usize + 1];
        for &(from, _) in &ends {
            first[from as usize + 1] += 1;
        }
        for node in 0..nodes as usize {
            first[node + 1] += first[node];
        }
        Self(Arc::new(Inner { spec, hosts, first, ends, capacities, shape }))
    }

    /// A graph from `(from, to, capacity)`. Each edge is a link each way, like a line of a file.
    ///
    /// # Errors
    /// If there is no edge, or one is a loop, is given twice or is beyond the limits.
    pub fn from_edges(edges: impl IntoIterator<Item = (u32, u32, f64)>) -> Result<Self> {
        let mut links = graph::Links::default();
        for (from, to, capacity) in edges {
            links
                .add(from.into(), to.into(), capacity, true)
                .map_err(|why| Error(format!("edge ({from}, {to}): {why}")))?;
        }
        links.finish("graph".into())
    }

    /// The number of hosts and switches.
    pub fn nodes(&self) -> u32 {
        self.0.first.len() as u32 - 1
    }

    /// The number of nodes that can hold ranks. They come first.
    pub fn hosts(&self) -> u32 {
        self.0.hosts
    }

    /// The number of one-way links.
    pub fn links(&self) -> usize {
        self.0.ends.len()
    }

    /// The nodes that `link` leaves and reaches. Panics if there is no such link.
    #[inline]
    pub fn ends(&self, link: u32) -> (u32, u32) {
        self.0.ends[link as usize]
    }

    /// The relative speed of `link`: 1 unless the graph says otherwise.
    #[inline]
    pub fn capacity(&self, link: u32) -> f64 {
        if self.0.capacities.is_empty() { 1.0 } else { self.0.capacities[link as usize] }
    }

    /// The links that leave `node`, each with the node that it reaches, lowest first.
    #[doc(hidden)]
    pub fn out(&self, node: u32) -> impl Iterator<Item = (u32, u32)> + '_ {
        self.leaving(node).map(|link| (link, self.ends(link).1))
    }

    fn leaving(&self, node: u32) -> std::ops::Range<u32> {
        let first = &self.0.first;
        if node < self.nodes() { first[node as usize]..first[node as usize + 1] } else { 0..0 }
    }

    /// The link from one node to the other, if they are neighbours.
    pub fn link(&self, from: u32, to: u32) -> Option<u32> {
        let links = self.leaving(from);
        let ends = &self.0.ends[links.start as usize..links.end as usize];
        Some(links.start + ends.binary_search_by_key(&to, |ends| ends.1).ok()? as u32)
    }

    /// Replaces `links` with those of the default route. Returns false if there is none: the
    /// nodes are not connected, or one does not exist.
    #[doc(hidden)]
    pub fn route(&self, from: u32, to: u32, links: &mut Vec<u32>) -> bool {
        links.clear();
        let mut at = from;
        self.walk(from, to, &mut |next| {
            links.push(self.link(at, next).expect("default routes follow links"));
            at = next;
        })
    }

    /// The number of links on the default route, if there is one.
    pub fn hops(&self, from: u32, to: u32) -> Option<u32> {
        let mut hops = 0;
        self.walk(from, to, &mut |_| hops += 1).then_some(hops)
    }

    /// Visits each node of the default route after the first.
    fn walk(&self, from: u32, to: u32, visit: &mut dyn FnMut(u32)) -> bool {
        if from.max(to) >= self.nodes() {
            return false;
        }
        let mut at = from;
        while at != to {
            at = match &self.0.shape {
                Shape::Grid(grid) => {
                    grid.walk(from, to, visit);
                    return true;
                }
                Shape::Dragonfly(dragonfly) => dragonfly.next(at, to),
                Shape::Tree(tree) => tree.next(at, to),
                Shape::Graph(graph) => match graph.next(at, to) {
                    Some(next) => next,
                    None => return false,
                },
            };
            visit(at);
        }
        true
    }

    /// The most hops that a default route between two hosts takes.
    pub fn diameter(&self) -> u32 {
        match &self.0.shape {
            Shape::Grid(grid) => grid.diameter(),
            Shape::Dragonfly(dragonfly) => dragonfly.diameter(),
            Shape::Tree(tree) => tree.diameter(),
            Shape::Graph(graph) => graph.diameter(),
        }
    }

    /// Sixteen hex digits that depend on the nodes, links and capacities, and not on a file's
    /// name or the order of its lines. They stay the same from release to release.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let pair = |(a, b): (u32, u32)| u64::from(a) << 32 | u64::from(b);
        let links = (0..self.links() as u32)
            .flat_map(|link| [pair(self.ends(link)), self.capacity(link).to_bits()]);
        let words = [pair((self.nodes(), self.hosts()))].into_iter().chain(links);
        // FNV-1a, since the standard library's hash may change.
        let hash =
            words.flat_map(u64::to_le_bytes).fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
                (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
            });
        format!("{hash:016x}")
    }
}

/// Topologies are equal if they have the same links and the same default routes.
impl PartialEq for Topology {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&*self.0, &*other.0);
        match (&a.shape, &b.shape) {
            (Shape::Graph(_), Shape::Graph(_)) => a.ends == b.ends && a.capacities == b.capacities,
            _ => a.spec == b.spec,
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.spec)
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topology").field(&self.0.spec).finish()
    }
}
