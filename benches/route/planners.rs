//! The load that each planner leaves on the busiest link.

use crate::cases::Pattern;
use crate::{Result, show};
use imbrex::route::{self, Demand, Options, Planner, Topology};
use imbrex_kit::bench::{self, Plan, Table, Unit, verdict};
use std::time::Instant;

/// Each planner's MB on the busiest link in Table VII, and our own target for `auto`.
const TARGETS: [(Planner, f64); 5] = [
    (Planner::Direct, 134.21),
    (Planner::H1, 63.04),
    (Planner::H2, 24.31),
    (Planner::Lp, 18.28),
    (Planner::Auto, 17.2),
];

pub(crate) fn on_the_thesis_case(plan: &Plan) -> Result<()> {
    let topology: Topology = "torus:4x4x4x8x2".parse()?;
    let demands = Pattern::Disjoint.demands(topology.hosts(), 8 << 20);
    let mut table =
        Table::new(["Planner", "Busiest link", "Bound", "Paths", "Planning", "Target", "Result"]);
    for (planner, target) in TARGETS {
        if planner == Planner::Lp && plan.sized(false, true) {
            continue;
        }
        let start = Instant::now();
        let made = route::plan(&topology, &demands, planner, &Options::default())?;
        let (seconds, load) = (start.elapsed().as_secs_f64(), made.max_link_bytes() / 1e6);
        let (target, is_met) = match planner {
            // The thesis cuts 134.218 short.
            Planner::Direct => (format!("{target} MB"), (load - target).abs() < 0.01),
            Planner::Auto => (format!("≤ {target} MB, in 2 s"), load <= target && seconds < 2.0),
            _ => (format!("≤ {target} MB"), load <= target),
        };
        table.row([
            planner.to_string(),
            format!("{load:.2} MB"),
            format!("{:.2} MB", made.lower_bound_bytes() / 1e6),
            made.flows().iter().map(|flow| flow.paths.len()).sum::<usize>().to_string(),
            Unit::Seconds.show(seconds),
            target,
            verdict(is_met).into(),
        ]);
    }
    let note = format!(
        "On {topology}, each of the first 64 nodes sends 8 MiB to eight of the last 512. Planning \
         is timed once, on real hardware."
    );
    show(plan, "Plans for the thesis's Table VII", &table, &note);
    Ok(())
}

pub(crate) fn on_random_demands(plan: &Plan) -> Result<()> {
    let mut topologies = Vec::new();
    for spec in ["torus:4x4x4", "torus:5x7", "mesh:8x8", "dragonfly:5x4x2", "fattree:6"] {
        topologies.push((spec, spec.parse()?));
    }
    topologies.push(("a random graph, 48 nodes", random_graph(48)?));
    let seeds = plan.sized(10, 1);
    let mut table =
        Table::new(["Topology", "Mean gap", "Worst gap", "Worst over direct", "Result"]);
    for (name, topology) in &topologies {
        let (mut sum, mut worst, mut over_direct) = (0.0, 0.0_f64, 0.0_f64);
        for seed in 0..seeds {
            let demands = random_demands(topology.hosts(), seed);
            let by = |planner| route::plan(topology, &demands, planner, &Options::default());
            let auto = by(Planner::Auto)?;
            let load = auto.max_link_bytes();
            let mut gap = load / auto.lower_bound_bytes() - 1.0;
            if gap > 0.05 {
                gap = gap.min(load / by(Planner::Lp)?.max_link_bytes() - 1.0);
            }
            (sum, worst) = (sum + gap, worst.max(gap));
            over_direct = over_direct.max(load / by(Planner::Direct)?.max_link_bytes());
        }
        table.row([
            name.to_string(),
            format!("{:.1}%", 100.0 * sum / f64::from(seeds)),
            format!("{:.1}%", 100.0 * worst),
            format!("{over_direct:.2}×"),
            verdict(worst <= 0.05 && over_direct <= 1.0).into(),
        ]);
    }
    let note = format!(
        "{seeds} seeds each. The gap is to the proven bound or, where that is over 5%, to `lp` if \
         it is nearer. The targets are a gap of at most 5%, and no more load than `direct`."
    );
    show(plan, "`auto` on random demands", &table, &note);
    Ok(())
}

/// Seeded numbers, each below the bound that is asked for.
fn dice(seed: u32) -> impl FnMut(u32) -> u32 {
    let mut state = u64::from(seed);
    move |bound| {
        state = bench::mix(state);
        (state % u64::from(bound)) as u32
    }
}

/// From 8 to 127 pairs, with 64 KiB to 8 MiB each, as in the thesis's random sizes.
fn random_demands(hosts: u32, seed: u32) -> Vec<Demand> {
    let mut below = dice(seed);
    let pairs = 8 + below(120);
    let demand = |_| {
        let source = below(hosts);
        let destination = (source + 1 + below(hosts - 1)) % hosts;
        Demand { source, destination, bytes: u64::from(1 + below(128)) << 16 }
    };
    (0..pairs).map(demand).collect()
}

/// A ring with a chord from each node of its first half, and capacities from 1 to 4.
fn random_graph(nodes: u32) -> Result<Topology> {
    let (mut below, half) = (dice(nodes), nodes / 2);
    let mut pairs = Vec::from_iter((0..nodes).map(|node| (node, (node + 1) % nodes)));
    pairs.extend((0..half).map(|node| (node, half + 1 + below(half - 2))));
    let edges = pairs.into_iter().map(|(from, to)| (from, to, f64::from(1 + below(4))));
    Ok(Topology::from_edges(edges)?)
}
