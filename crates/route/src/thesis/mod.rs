//! The planners of Bui's thesis on multipath data movement: two heuristics and a linear
//! program, each of which splits every pair's data over its k shortest paths.

mod heuristics;
mod lp;
mod paths;
mod start;
#[cfg(test)]
mod tests;

use imbrex_topology::Topology;

pub use self::paths::shortest_paths;
use crate::{Demand, Options, Planner, Result};

/// The thesis's limit on the paths through one link, for `h1`.
const MAX_LOAD: u32 = 16;

/// For each pair, the fraction of its data on each of its paths.
type Shares = Vec<Vec<f64>>;

/// Paths as lists of nodes, each with its fraction of a pair's data.
type Split = Vec<(Vec<u32>, f64)>;

/// A pair's data, and the links of each path that it may take. There is at least one path.
struct Pair {
    bytes: u64,
    paths: Vec<Vec<u32>>,
}

/// What the planners choose from.
struct Choices {
    pairs: Vec<Pair>,
    /// One over each link's capacity.
    slowness: Vec<f64>,
}

impl Choices {
    /// A pair that is further apart than the hop limit gets its shortest paths.
    fn new(topology: &Topology, demands: &[Demand], k: usize, hop_limit: u32) -> Self {
        let mut pairs: Vec<_> =
            demands.iter().map(|demand| Pair { bytes: demand.bytes, paths: Vec::new() }).collect();
        let mut order: Vec<_> = (0..demands.len()).collect();
        order.sort_by_key(|&index| demands[index].destination);
        let mut finder = paths::Finder::new(topology);
        for index in order {
            let Demand { source, destination, .. } = demands[index];
            finder.aim_at(destination);
            let hop_limit = hop_limit.max(finder.distance(source));
            pairs[index].paths = finder.paths(source, k.max(1), hop_limit);
        }
        let slowness = (0..topology.links() as u32).map(|link| 1.0 / topology.capacity(link));
        Self { pairs, slowness: slowness.collect() }
    }

    fn no_shares(&self) -> Shares {
        self.pairs.iter().map(|pair| vec![0.0; pair.paths.len()]).collect()
    }

    /// Each link's bytes over its capacity.
    fn loads(&self, shares: &Shares) -> Vec<f64> {
        let mut loads = vec![0.0; self.slowness.len()];
        for (pair, shares) in self.pairs.iter().zip(shares) {
            for (path, share) in pair.paths.iter().zip(shares).filter(|(_, share)| **share > 0.0) {
                for &link in path {
                    loads[link as usize] +=
                        share * pair.bytes as f64 * self.slowness[link as usize];
                }
            }
        }
        loads
    }

    /// A load that no split over these paths can get below, from any prices per byte that are
    /// not negative: every byte pays for its cheapest path at least, and a link at load t
    /// collects t times its capacity times its price.
    fn bound(&self, prices: &[f64]) -> f64 {
        let paid = self.pairs.iter().map(|pair| pair.bytes as f64 * pair.cheapest(prices).1);
        let collected: f64 = prices.iter().zip(&self.slowness).map(|(p, slow)| p / slow).sum();
        if collected > 0.0 { paid.sum::<f64>() / collected } else { 0.0 }
    }
}

impl Pair {
    /// The first of the cheapest paths, and its price.
    fn cheapest(&self, prices: &[f64]) -> (usize, f64) {
        let priced = self.paths.iter().map(|path| price(path, prices)).enumerate();
        priced.fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
    }
}

fn price(path: &[u32], prices: &[f64]) -> f64 {
    path.iter().map(|&link| prices[link as usize]).sum()
}

fn highest(loads: &[f64]) -> f64 {
    loads.iter().copied().fold(0.0, f64::max)
}

fn normalise(shares: &mut [f64]) {
    let sum: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= sum);
}

/// Splits each pair's data by `h1`, by `h2`, or else by the linear program. The pairs are
/// distinct and connected, with different ends and some bytes.
pub(crate) fn solve(
    planner: Planner,
    topology: &Topology,
    pairs: &[Demand],
    options: &Options,
) -> Result<Vec<Split>> {
    let hop_limit = options.hop_limit.unwrap_or_else(|| topology.diameter());
    let choices = Choices::new(topology, pairs, options.paths, hop_limit);
    let shares = match planner {
        Planner::H1 => heuristics::h1(&choices, options.max_load.unwrap_or(MAX_LOAD)),
        Planner::H2 => heuristics::h2(&choices, options.chunk),
        _ => lp::optimise(&choices).shares,
    };
    let split = |((demand, pair), shares): ((&Demand, &Pair), Vec<f64>)| {
        let used = pair.paths.iter().zip(shares).filter(|(_, share)| *share > 0.0);
        used.map(|(links, share)| (paths::nodes_along(topology, demand.source, links), share))
            .collect()
    };
    Ok(pairs.iter().zip(&choices.pairs).zip(shares).map(split).collect())
}
