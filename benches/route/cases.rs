//! The thesis's three patterns of sources and destinations.

use imbrex::route::Demand;

/// Where a sixteenth of the nodes, the sources, lie beside the last half, the destinations.
///
/// The thesis gives the place of only the disjoint sources. The others follow its definitions.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    /// The first nodes.
    Disjoint,
    /// Half of them are the first destinations.
    Overlapping,
    /// All of them are the first destinations.
    Subset,
}

impl Pattern {
    pub(crate) const ALL: [Self; 3] = [Self::Disjoint, Self::Overlapping, Self::Subset];

    /// Each source sends `bytes` to each of eight destinations in a row, but not to itself.
    pub(crate) fn demands(self, nodes: u32, bytes: usize) -> Vec<Demand> {
        let (half, bytes) = (nodes / 2, bytes as u64);
        let first = match self {
            Self::Disjoint => 0,
            Self::Overlapping => half - nodes / 32,
            Self::Subset => half,
        };
        let demand = |pair| Demand { source: first + pair / 8, destination: half + pair, bytes };
        (0..half).map(demand).filter(|demand| demand.source != demand.destination).collect()
    }
}
