//! From demands to a plan, whichever planner chooses the paths.

use crate::auto::{self, lower_bound};
use crate::demand::merge;
use crate::{Demand, Flow, Options, Path, Plan, Planner, Result, Topology, thesis};

/// Chooses paths for `demands`. The same input always gives the same plan.
///
/// Repeated pairs are summed, and the whole bytes on a pair's paths add up exactly to its demand.
///
/// # Errors
/// Names the pair if a node is out of range or a switch, if there is no path, or if the sizes add
/// up to more than 2⁶³ − 1 bytes. Refuses an option that is 0, and demands whose default routes
/// cross more than 2²⁷ links in all.
pub fn plan(
    topology: &Topology,
    demands: &[Demand],
    planner: Planner,
    options: &Options,
) -> Result<Plan> {
    options.check(topology)?;
    let merged = merge(topology, demands)?;
    let pairs: Vec<_> = merged.iter().copied().filter(Demand::travels).collect();
    let (paths, bound) = match planner {
        Planner::Direct => (direct(topology, &pairs), lower_bound(topology, &pairs)),
        Planner::Auto => {
            let (spread, bound) = auto::solve(topology, &pairs, options);
            let direct = direct(topology, &pairs);
            let gains = busiest(topology, &spread) < busiest(topology, &direct);
            (if gains { spread } else { direct }, bound)
        }
        Planner::H1 | Planner::H2 | Planner::Lp => {
            let weighted = thesis::solve(planner, topology, &pairs, options)?;
            let rounded = |(pair, paths)| in_bytes(topology, pair, paths, options);
            (pairs.iter().zip(weighted).map(rounded).collect(), lower_bound(topology, &pairs))
        }
    };
    let mut paths = paths.into_iter();
    let flow = |demand: &Demand| Flow {
        source: demand.source,
        destination: demand.destination,
        paths: match demand.bytes {
            0 => Vec::new(),
            _ if demand.travels() => paths.next().expect("a planner answers for every pair"),
            bytes => vec![Path { nodes: vec![demand.source], bytes }],
        },
    };
    Ok(Plan::new(topology, Some(planner), merged.iter().map(flow).collect(), bound))
}

fn busiest(topology: &Topology, paths: &[Vec<Path>]) -> f64 {
    crate::plan::busiest(topology, &crate::plan::loads(topology, paths.iter().flatten()))
}

fn direct(topology: &Topology, pairs: &[Demand]) -> Vec<Vec<Path>> {
    pairs.iter().map(|pair| vec![default_path(topology, pair)]).collect()
}

fn default_path(topology: &Topology, pair: &Demand) -> Path {
    let mut links = Vec::new();
    topology.route(pair.source, pair.destination, &mut links);
    Path::along(topology, pair.source, &links, pair.bytes)
}

/// Splits a pair's bytes by weight over those of its paths that can be taken. With none, they go
/// by the default route.
fn in_bytes(
    topology: &Topology,
    pair: &Demand,
    weighted: Vec<(Vec<u32>, f64)>,
    options: &Options,
) -> Vec<Path> {
    let open =
        |path: &Path| options.through.as_ref().is_none_or(|ranks| path.relays(ranks).is_some());
    let (mut paths, weights): (Vec<_>, Vec<_>) = weighted
        .into_iter()
        .map(|(nodes, weight)| (Path { nodes, bytes: 0 }, weight))
        .filter(|(path, weight)| *weight > 0.0 && open(path))
        .unzip();
    if paths.is_empty() {
        return vec![default_path(topology, pair)];
    }
    for (path, bytes) in paths.iter_mut().zip(apportion(pair.bytes, &weights)) {
        path.bytes = bytes;
    }
    paths.retain(|path| path.bytes > 0);
    paths
}

/// Whole shares of `bytes` in proportion to `weights`. Those that rounding down costs most get
/// what is left over.
pub(crate) fn apportion(bytes: u64, weights: &[f64]) -> Vec<u64> {
    let total: f64 = weights.iter().sum();
    // Integer weights make the sum exact at any size.
    let parts: Vec<u128> =
        weights.iter().map(|weight| (weight / total * 2_f64.powi(62)) as u128).collect();
    let whole: u128 = parts.iter().sum();
    let scaled = |i: usize| parts[i] * u128::from(bytes);
    let mut shares: Vec<u64> = (0..parts.len()).map(|i| (scaled(i) / whole) as u64).collect();
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by_key(|&i| std::cmp::Reverse(scaled(i) % whole));
    let left = bytes - shares.iter().sum::<u64>();
    for &i in &order[..left as usize] {
        shares[i] += 1;
    }
    shares
}
