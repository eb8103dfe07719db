//! What each node sends, and the files that say so.

use std::collections::BTreeMap;

use imbrex_topology::table;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Topology};

/// Bytes to move from one node to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Demand {
    /// The node that sends.
    pub source: u32,
    /// The node that receives.
    pub destination: u32,
    /// How much it sends.
    pub bytes: u64,
}

/// The most bytes in one plan, so that no link's load can overflow.
pub(crate) const MAX_BYTES: u64 = i64::MAX as u64;

/// The most links on the default routes of one plan's demands. A plan lists every one.
const MAX_HOPS: u64 = 1 << 27;

/// What the demands so far come to.
#[derive(Default)]
struct Total {
    bytes: u64,
    hops: u64,
}

/// Reads a table with the columns `source`, `destination` and `bytes`, as a spreadsheet saves it.
///
/// # Errors
/// Names the line of a node that is not a host of `topology`, a pair with no route, a size that
/// is negative or not whole, or the size that takes the total past 2⁶³ − 1 bytes. The default
/// routes of all rows may cross 2²⁷ links.
pub fn read_demands(path: impl AsRef<std::path::Path>, topology: &Topology) -> Result<Vec<Demand>> {
    let mut demands = Vec::new();
    let mut total = Total::default();
    table::read(path.as_ref(), &["source", "destination", "bytes"], 3, |row| {
        let node = |column| host(topology, row.whole(column)?.into()).map_err(|why| row.error(why));
        let demand = Demand { source: node(0)?, destination: node(1)?, bytes: row.whole(2)? };
        check(topology, &demand, &mut total)
            .map_err(|why| row.error(of_pair(demand.source, demand.destination, &why)))?;
        demands.push(demand);
        Ok(())
    })?;
    Ok(demands)
}

/// An error about one pair.
pub(crate) fn of_pair(
    source: impl std::fmt::Display,
    destination: impl std::fmt::Display,
    why: &str,
) -> Error {
    Error::new(format!("pair {source} -> {destination}: {why}"))
}

/// `node`, if it can send and receive.
pub(crate) fn host(topology: &Topology, node: i128) -> Result<u32, String> {
    let last = topology.hosts().saturating_sub(1);
    match u32::try_from(node) {
        Ok(node) if node < topology.hosts() => Ok(node),
        Ok(node) if node < topology.nodes() => Err(format!(
            "node {node} is a switch; only the hosts of {topology}, 0 to {last}, send and receive"
        )),
        _ => Err(format!("node {node} is out of range; the hosts of {topology} are 0 to {last}")),
    }
}

/// Adds `bytes` to a plan's `total`.
pub(crate) fn count(total: &mut u64, bytes: u64) -> Result<(), String> {
    *total = total.checked_add(bytes).filter(|&sum| sum <= MAX_BYTES).ok_or_else(|| {
        format!("the sizes add up to more than {MAX_BYTES} bytes, the most that one plan holds")
    })?;
    Ok(())
}

/// Checks that `demand` can be met, and adds it to `total`.
fn check(topology: &Topology, demand: &Demand, total: &mut Total) -> Result<(), String> {
    let &Demand { source, destination, bytes } = demand;
    host(topology, source.into())?;
    host(topology, destination.into())?;
    if demand.travels() {
        total.hops += u64::from(topology.hops(source, destination).ok_or_else(|| {
            format!(
                "the nodes are disconnected: {topology} has no path from {source} to {destination}"
            )
        })?);
    }
    if total.hops > MAX_HOPS {
        return Err(format!(
            "the routes so far cross more than {MAX_HOPS} links, the most that one plan holds; \
             plan fewer pairs, or use a smaller topology"
        ));
    }
    count(&mut total.bytes, bytes)
}

/// The checked demands, one for each pair, in order of source and destination.
pub(crate) fn merge(topology: &Topology, demands: &[Demand]) -> Result<Vec<Demand>> {
    let mut sums = BTreeMap::new();
    let mut total = Total::default();
    for demand in demands {
        check(topology, demand, &mut total)
            .map_err(|why| of_pair(demand.source, demand.destination, &why))?;
        *sums.entry((demand.source, demand.destination)).or_insert(0) += demand.bytes;
    }
    let demand = |((source, destination), bytes)| Demand { source, destination, bytes };
    Ok(sums.into_iter().map(demand).collect())
}

impl Demand {
    /// Whether it puts anything on a link.
    pub(crate) fn travels(&self) -> bool {
        self.bytes > 0 && self.source != self.destination
    }
}
