//! Plans, checked against the topology alone.

mod files;

use std::collections::{BTreeMap, BTreeSet};

use crate::{Demand, Network, Options, Path, Plan, Planner, Topology, plan};

fn topology(spec: &str) -> Topology {
    spec.parse().unwrap()
}

fn demand(source: u32, destination: u32, bytes: u64) -> Demand {
    Demand { source, destination, bytes }
}

fn auto(topology: &Topology, demands: &[Demand]) -> Plan {
    checked(topology, demands, Planner::Auto, &Options::default())
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % limit
    }

    fn demands(&mut self, hosts: u32, count: usize, most: u64) -> Vec<Demand> {
        let one = |_| {
            let [source, destination] = [(); 2].map(|()| self.below(hosts.into()) as u32);
            demand(source, destination, 1 + self.below(most))
        };
        (0..count).map(one).collect()
    }

    /// One of each kind. The last is a ring with chords, and capacities far apart.
    fn topologies(&mut self) -> Vec<Topology> {
        let mut edges = Vec::new();
        for from in 0..24 {
            for step in [1, 2 + self.below(4) as u32, 6 + self.below(5) as u32] {
                edges.push((
                    from,
                    (from + step) % 24,
                    [0.1, 1.0, 2.5, 40.0][self.below(4) as usize],
                ));
            }
        }
        let specs = ["torus:4x3x2", "mesh:5x5", "dragonfly:5x2x3", "fattree:4", "fattree:4x6x2"];
        specs.map(topology).into_iter().chain([Topology::from_edges(edges).unwrap()]).collect()
    }
}

fn paths(plan: &Plan) -> impl Iterator<Item = &Path> {
    plan.flows().iter().flat_map(|flow| &flow.paths)
}

/// Plans, and checks all that holds for every plan.
fn checked(topology: &Topology, demands: &[Demand], planner: Planner, options: &Options) -> Plan {
    let plan = plan(topology, demands, planner, options).unwrap();
    let mut wanted = BTreeMap::new();
    for demand in demands {
        *wanted.entry((demand.source, demand.destination)).or_insert(0) += demand.bytes;
    }
    let mut loads = vec![0; topology.links()];
    for flow in plan.flows() {
        let sum: u64 = flow.paths.iter().map(|path| path.bytes).sum();
        assert_eq!(wanted.remove(&(flow.source, flow.destination)), Some(sum));
        for Path { nodes, bytes } in &flow.paths {
            assert!(*bytes > 0);
            assert_eq!((nodes[0], nodes[nodes.len() - 1]), (flow.source, flow.destination));
            let mut seen = BTreeSet::new();
            let may_recur = |node| options.through.is_some() && node >= topology.hosts();
            assert!(nodes.iter().all(|&node| seen.insert(node) || may_recur(node)), "{nodes:?}");
            for hop in nodes.windows(2) {
                loads[topology.link(hop[0], hop[1]).unwrap() as usize] += bytes;
            }
        }
    }
    assert!(wanted.is_empty());
    assert_eq!(plan.link_loads(topology), loads);
    let relative = (0..).zip(loads).map(|(link, bytes)| bytes as f64 / topology.capacity(link));
    assert_eq!(plan.max_link_bytes(), relative.fold(0.0, f64::max));
    assert!(plan.lower_bound_bytes() <= plan.max_link_bytes(), "{planner} on {topology}");
    plan
}

#[test]
fn auto_nears_the_cut_of_the_thesis_table_vii() {
    let torus = topology("torus:4x4x4x8x2");
    let demands: Vec<_> = (0..512).map(|i| demand(i / 8, 512 + i, 8 << 20)).collect();
    let direct = checked(&torus, &demands, Planner::Direct, &Options::default());
    assert_eq!(direct.max_link_bytes(), 134_217_728.0);
    let plan = auto(&torus, &demands);
    assert!(plan.max_link_bytes() <= 17.2e6, "{}", plan.max_link_bytes());
    assert!(plan.lower_bound_bytes() >= 16_777_216.0);
    assert!(paths(&plan).count() <= 5 * demands.len());
}

#[test]
fn auto_is_within_five_percent_of_its_bound_and_no_bound_exceeds_any_plan() {
    let mut random = Random(1);
    for topology in random.topologies() {
        for count in [1, 4, 15, 40, 150] {
            let demands = random.demands(topology.hosts(), count, 8 << 20);
            let direct = checked(&topology, &demands, Planner::Direct, &Options::default());
            let plan = auto(&topology, &demands);
            let (most, least) = (plan.max_link_bytes(), plan.lower_bound_bytes());
            assert!(most <= 1.05 * least, "{count} on {topology}: {most} against {least}");
            assert!(direct.lower_bound_bytes() <= most && most <= direct.max_link_bytes());
            if count == 15 {
                let lp = checked(&topology, &demands, Planner::Lp, &Options::default().paths(8));
                assert!(least <= lp.max_link_bytes() && most <= 1.01 * lp.max_link_bytes());
                assert_eq!(plan, auto(&topology, &demands));
            }
        }
    }
}

#[test]
fn auto_nears_its_bound_with_too_many_sources_to_search_in_full() {
    let torus = topology("torus:32x32");
    let mut random = Random(5);
    let each = |source| demand(source, (source + 1 + 32 * random.below(3) as u32) % 1024, 1 << 20);
    let mut demands: Vec<_> = (0..1024).map(each).collect();
    demands.extend((1..9).map(|step| demand(0, 33 * step, 4 << 20)));
    let plan = auto(&torus, &demands);
    assert!(plan.max_link_bytes() <= 1.05 * plan.lower_bound_bytes());
}

#[test]
fn single_bytes_are_spread_whole() {
    let mut random = Random(2);
    for topology in random.topologies() {
        let demands = random.demands(topology.hosts(), 30, 3);
        let direct = checked(&topology, &demands, Planner::Direct, &Options::default());
        assert!(auto(&topology, &demands).max_link_bytes() <= direct.max_link_bytes());
    }
    let torus = topology("torus:5x5");
    assert_eq!(auto(&torus, &[demand(0, 12, 4)]).max_link_bytes(), 1.0);
    let four = [1, 2, 7, 12].map(|destination| demand(0, destination, 1));
    assert_eq!(auto(&torus, &four).max_link_bytes(), 1.0);
}

#[test]
fn sums_are_exact_for_nothing_for_repeats_and_for_the_largest_sizes() {
    let torus = topology("torus:3x3");
    for planner in [Planner::Direct, Planner::H1, Planner::H2, Planner::Lp, Planner::Auto] {
        let plan = |demands: &[Demand]| checked(&torus, demands, planner, &Options::default());
        assert_eq!(plan(&[]).max_link_bytes(), 0.0);
        assert_eq!(plan(&[demand(1, 1, 5), demand(2, 3, 0)]).max_link_bytes(), 0.0);
        assert_eq!(plan(&[demand(0, 4, 7), demand(0, 4, 1_000_003)]).flows().len(), 1);
    }
    auto(&torus, &[demand(0, 4, i64::MAX as u64 - 1), demand(0, 5, 1)]);
}

#[test]
fn auto_keeps_to_the_limits_on_paths_and_hops() {
    let torus = topology("torus:5x5");
    let limited = |options| checked(&torus, &[demand(0, 6, 1200)], Planner::Auto, &options);
    assert_eq!(limited(Options::default()).max_link_bytes(), 300.0);
    assert_eq!(limited(Options::default().paths(3)).max_link_bytes(), 400.0);
    assert_eq!(limited(Options::default().hop_limit(2)).max_link_bytes(), 600.0);
}

#[test]
fn paths_through_ranks_are_default_routes_between_relays() {
    let mut random = Random(3);
    for topology in random.topologies() {
        for ranks in [topology.hosts() / 2, topology.hosts()] {
            let network = Network::new(topology.clone(), (0..ranks).collect()).unwrap();
            let options = Options::default().paths(6).through(&network);
            let demands = random.demands(ranks, 12, 1 << 20);
            for planner in [Planner::H2, Planner::Auto] {
                for path in paths(&checked(&topology, &demands, planner, &options)) {
                    let mut stops = path.relays(&network).unwrap();
                    assert!(stops.iter().all(|&relay| relay < ranks));
                    stops.extend(path.nodes.last());
                    let (mut nodes, mut links) = (vec![path.nodes[0]], Vec::new());
                    for stop in stops {
                        assert!(topology.route(nodes[nodes.len() - 1], stop, &mut links));
                        nodes.extend(links.iter().map(|&link| topology.ends(link).1));
                    }
                    assert_eq!(nodes, path.nodes);
                }
            }
        }
    }
}

#[test]
fn relays_below_switches_take_load_off_a_link_between_groups() {
    let dragonfly = topology("dragonfly:5x2x3");
    let network = Network::new(dragonfly.clone(), (0..30).collect()).unwrap();
    let demands: Vec<_> = (0..6).map(|host| demand(host, host + 6, 1 << 20)).collect();
    let options = Options::default().through(&network);
    let most = |planner| checked(&dragonfly, &demands, planner, &options).max_link_bytes();
    assert!(most(Planner::Auto) <= most(Planner::Direct) / 2.0);
}

#[test]
fn relays_are_the_fewest_and_hold_ranks() {
    let ring = topology("torus:7");
    let relays = |nodes: &[u32], ranks: &[u32]| {
        let network = Network::new(ring.clone(), ranks.to_vec()).unwrap();
        Path { nodes: nodes.to_vec(), bytes: 1 }.relays(&network)
    };
    assert_eq!(relays(&[0, 1, 2, 3], &[0, 1, 2, 3]), Some(vec![]));
    assert_eq!(relays(&[0, 1, 2, 3, 4, 5, 6], &[0, 1, 2, 3, 4, 5, 6]), Some(vec![3]));
    assert_eq!(relays(&[0, 1, 2, 3, 4, 5, 6], &[0, 2, 4, 6]), Some(vec![2, 4]));
    assert_eq!(relays(&[0, 1, 2, 3, 4, 5, 6], &[0, 1, 6]), None);
    assert_eq!(relays(&[0, 2], &[0, 2]), None);
}

#[test]
fn bad_demands_and_options_are_refused_by_name() {
    let refusal = |topology: &Topology, demands: &[Demand], options| {
        plan(topology, demands, Planner::Auto, &options).unwrap_err().to_string()
    };
    let tree = topology("fattree:4");
    let islands = Topology::from_edges([(0, 1, 1.0), (2, 3, 1.0)]).unwrap();
    for (topology, bad, words) in [
        (&tree, demand(0, 99, 1), "pair 0 -> 99: node 99 is out of range"),
        (&tree, demand(16, 0, 1), "pair 16 -> 0: node 16 is a switch"),
        (&tree, demand(2, 3, u64::MAX), "pair 2 -> 3: the sizes add up"),
        (&islands, demand(0, 3, 1), "pair 0 -> 3: the nodes are disconnected"),
    ] {
        let text = refusal(topology, &[demand(0, 1, 1), bad], Options::default());
        assert!(text.contains(words), "{text}");
    }
    assert!(refusal(&tree, &[], Options::default().chunk(0)).contains("chunk size is 0"));
    let elsewhere = Network::new(islands, vec![0]).unwrap();
    assert!(refusal(&tree, &[], Options::default().through(&elsewhere)).contains("one topology"));
    assert_eq!(" LP".parse(), Ok(Planner::Lp));
    assert!("h3".parse::<Planner>().unwrap_err().to_string().contains("h1, h2"));
}
