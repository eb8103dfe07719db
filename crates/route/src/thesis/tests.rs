use super::paths::mix;
use super::*;

const MIB: u64 = 1 << 20;

fn demand(source: u32, destination: u32, bytes: u64) -> Demand {
    Demand { source, destination, bytes }
}

fn graph(edges: &[(u32, u32, f64)]) -> Topology {
    Topology::from_edges(edges.iter().copied()).unwrap()
}

/// Checks that every pair's paths are whole and add up, and gives the busiest link's load.
fn busiest(planner: Planner, topology: &Topology, pairs: &[Demand], options: &Options) -> f64 {
    let splits = solve(planner, topology, pairs, options).unwrap();
    assert_eq!(splits.len(), pairs.len());
    let mut loads = vec![0.0; topology.links()];
    for (pair, split) in pairs.iter().zip(splits) {
        assert!((split.iter().map(|path| path.1).sum::<f64>() - 1.0).abs() < 1e-9);
        for (nodes, share) in split {
            assert_eq!((nodes[0], nodes[nodes.len() - 1]), (pair.source, pair.destination));
            for hop in nodes.windows(2) {
                let link = topology.link(hop[0], hop[1]).unwrap();
                loads[link as usize] += share * pair.bytes as f64 / topology.capacity(link);
            }
        }
    }
    highest(&loads)
}

fn table_vii(planner: Planner) -> f64 {
    let pairs: Vec<_> = (0..512).map(|i| demand(i / 8, 512 + i, 8 * MIB)).collect();
    let topology = "torus:4x4x4x8x2".parse().unwrap();
    let began = std::time::Instant::now();
    let megabytes = busiest(planner, &topology, &pairs, &Options::default()) / 1e6;
    println!("{planner:?}: {megabytes:.3} MB in {:.2?}", began.elapsed());
    megabytes
}

#[test]
fn h1_is_no_worse_than_table_vii() {
    assert!(table_vii(Planner::H1) <= 63.04);
}

#[test]
fn h2_is_no_worse_than_table_vii() {
    assert!(table_vii(Planner::H2) <= 24.31);
}

#[test]
fn lp_is_no_worse_than_table_vii() {
    assert!(table_vii(Planner::Lp) <= 18.28);
}

fn every_path(topology: &Topology, prefix: Vec<u32>, to: u32, hops: u32) -> Vec<Vec<u32>> {
    let last = prefix[prefix.len() - 1];
    if last == to {
        return vec![prefix];
    }
    let onward = topology.out(last).filter(|(_, next)| hops > 0 && !prefix.contains(next));
    onward
        .flat_map(|(_, next)| every_path(topology, [&prefix[..], &[next]].concat(), to, hops - 1))
        .collect()
}

#[test]
fn paths_match_brute_force() {
    let mut topologies: Vec<Topology> =
        ["torus:3x3", "mesh:3x4", "torus:2x2x2"].map(|spec| spec.parse().unwrap()).into();
    for seed in 0..20 {
        let all = (0..8).flat_map(|a| (0..a).map(move |b| (a, b, 1.0)));
        let kept = |&(a, b, _): &(u32, u32, f64)| {
            a == b + 1 || mix(u64::from(seed * 64 + a * 8 + b)).is_multiple_of(4)
        };
        topologies.push(Topology::from_edges(all.filter(kept)).unwrap());
    }
    for topology in &topologies {
        for to in 0..topology.nodes() {
            for (k, limit) in [(0, 3), (1, 9), (5, 3), (12, u32::MAX), (usize::MAX, u32::MAX)] {
                let mut all = every_path(topology, vec![2], to, limit);
                all.sort_by_key(Vec::len);
                let found = shortest_paths(topology, 2, to, k, limit);
                assert!(found.iter().map(Vec::len).eq(all.iter().take(k).map(Vec::len)));
                for (index, path) in found.iter().enumerate() {
                    assert!(all.contains(path) && !found[..index].contains(path));
                }
            }
        }
        assert!(shortest_paths(topology, 0, topology.nodes(), 5, 5).is_empty());
    }
}

#[test]
fn equally_short_paths_leave_by_different_links() {
    let paths = shortest_paths(&"torus:4x4x4".parse().unwrap(), 0, 42, 6, 6);
    let first: std::collections::HashSet<_> = paths.iter().map(|path| path[1]).collect();
    assert_eq!(first.len(), 6);
}

#[test]
fn a_dead_end_with_countless_paths_is_not_explored() {
    let clique = (1..40).flat_map(|a| (1..a).map(move |b| (a, b, 1.0)));
    let topology = Topology::from_edges(clique.chain([(0, 1, 1.0)])).unwrap();
    assert_eq!(shortest_paths(&topology, 1, 0, 50, u32::MAX), [[1, 0]]);
}

#[test]
fn h1_keeps_to_its_limit_and_raises_it_only_for_pairs_without_a_path() {
    let pair =
        |paths: &[&[u32]]| Pair { bytes: 1, paths: paths.iter().map(|p| p.to_vec()).collect() };
    let pairs = vec![pair(&[&[0], &[1], &[2], &[3]]), pair(&[&[1]]), pair(&[&[0]])];
    let shares = heuristics::h1(&Choices { pairs, slowness: vec![1.0; 4] }, 1);
    let third = 1.0 / 3.0;
    assert_eq!(shares, [vec![third, 0.0, third, third], vec![1.0], vec![1.0]]);
}

#[test]
fn h2_serves_the_largest_remainder_first() {
    let pairs = [1, 3].map(|bytes| Pair { bytes, paths: vec![vec![0], vec![1]] }).into();
    let shares = heuristics::h2(&Choices { pairs, slowness: vec![1.0; 2] }, 2);
    assert_eq!(shares, [[0.0, 1.0], [2.0 / 3.0, 1.0 / 3.0]]);
}

#[test]
fn lp_finds_known_optima_with_unequal_capacities() {
    let options = Options { hop_limit: Some(3), ..Options::default() };
    // The paths from 0 to 3 carry 1, 2 and 4, and no cut is smaller than their sum.
    let three = graph(&[(0, 3, 1.0), (0, 1, 2.0), (1, 3, 5.0), (0, 2, 9.0), (2, 3, 4.0)]);
    let load = busiest(Planner::Lp, &three, &[demand(0, 3, 7000)], &options);
    assert!((load - 1000.0).abs() < 1e-3, "{load}");
    // Both pairs end at 2, whose links carry 1 and 3.
    let triangle = graph(&[(0, 2, 1.0), (1, 2, 3.0), (0, 1, 10.0)]);
    let load = busiest(Planner::Lp, &triangle, &[demand(0, 2, 900), demand(1, 2, 300)], &options);
    assert!((load - 300.0).abs() < 1e-3, "{load}");
}

fn random_pairs(topology: &Topology, count: u64) -> Vec<Demand> {
    let hosts = u64::from(topology.hosts());
    let pair = |i: u64| {
        let source = mix(3 * i + 1) % hosts;
        let destination = (source + 1 + mix(3 * i + 2) % (hosts - 1)) % hosts;
        demand(source as u32, destination as u32, 1 + mix(3 * i + 3) % (8 * MIB))
    };
    (0..count).map(pair).collect()
}

#[test]
fn the_solver_closes_the_gap_from_a_poor_start() {
    for spec in ["torus:4x4x2", "mesh:5x5", "dragonfly:4x3x2", "fattree:4"] {
        let topology: Topology = spec.parse().unwrap();
        let choices = Choices::new(&topology, &random_pairs(&topology, 40), 20, 8);
        let shares = heuristics::h2(&choices, u64::MAX);
        let prices = choices.loads(&shares);
        let poor = start::Best { shares, load: highest(&prices), bound: 0.0, prices };
        let best = lp::refine(&choices, poor);
        let load = highest(&choices.loads(&best.shares));
        assert!(best.bound <= load * (1.0 + 1e-9), "{spec}");
        assert!(load <= best.bound * (1.0 + lp::GAP), "{spec}: {load} over {}", best.bound);
    }
}

#[test]
fn extreme_sizes_and_options_still_give_whole_plans() {
    let topology = "torus:4x4".parse().unwrap();
    let pairs = [demand(0, 10, u64::MAX), demand(1, 10, 1), demand(3, 4, 1 << 40)];
    let least =
        Options { paths: 0, hop_limit: Some(0), chunk: 0, max_load: Some(0), ..Options::default() };
    for planner in [Planner::H1, Planner::H2, Planner::Lp] {
        assert!(busiest(planner, &topology, &pairs, &Options::default()) < 0.5 * u64::MAX as f64);
        assert!(busiest(planner, &topology, &pairs, &least) >= u64::MAX as f64);
        assert_eq!(busiest(planner, &topology, &[], &least), 0.0);
    }
}
