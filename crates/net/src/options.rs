//! How the endpoints of a job are set up.

use crate::LinkSpec;
use imbrex_core::Time;
use imbrex_topology::Network;
use std::sync::Arc;

/// The only way that endpoints read the time. The times given to them must come from it too.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

/// How the endpoints of a job are set up. Every rank must give the same link, `stagger` and planes.
#[derive(Clone)]
pub struct Options {
    /// A real clock or a virtual one.
    pub clock: Clock,
    /// Slows what travels between nodes to this link's speed.
    pub link: Option<LinkSpec>,
    /// For ranks in one process with a `link`: the nodes that they are on, and the links between
    /// those. Each link has the latency of `link`, and its bandwidth times the link's capacity.
    /// Frames then take no turns, since a node has several links.
    pub network: Option<Network>,
    /// Whether data frames of 64 KiB or more that are not urgent take turns on their node's link.
    pub stagger: bool,
    /// Whether data frames of at most 1 KiB that are not urgent travel together in a burst.
    pub aggregate: bool,
    /// How many independent endpoints each rank has: at least 1. A frame arrives on the plane that
    /// it was sent on.
    pub planes: usize,
    /// Whether the MPI ranks of one machine may share memory, for packets and for taking turns.
    pub shared_memory: bool,
}

impl Options {
    /// Panics on options that no job can run with.
    pub(crate) fn assert_valid(&self) {
        assert!(self.planes > 0, "a rank needs at least 1 plane");
        if let Some(Err(error)) = self.link.as_ref().map(LinkSpec::check) {
            panic!("{error}");
        }
    }
}
