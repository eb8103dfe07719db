//! `imbrex route`.

mod plot;

use std::fmt::{Display, Write};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use imbrex_route::{Demand, Options, Plan, Planner, Topology, plan, read_demands};
use serde_json::json;

use crate::console::{self, Failure};
use crate::units::{bytes, count, time};

const DEFAULT_TOPOLOGY: &str = "torus:4x4x4x8x2";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// torus:AxB…, mesh:AxB…, dragonfly:GROUPSxROUTERSxHOSTS, fattree:PORTS,
    /// fattree:LEAVESxHOSTSxSPINES or graph:F.csv
    ///
    /// Up to 1,048,576 nodes, or 8,192 in a graph. A graph's lines are from,to[,capacity[,ways]].
    /// Each is a link both ways, or one way if `ways` is 1.
    #[arg(long, value_name = "SPEC", default_value = DEFAULT_TOPOLOGY)]
    topology: String,
    /// A table of source,destination,bytes, of up to 128 MiB [default: each of the first sixteenth
    /// of the hosts sends 8 MiB to each of 8 in the second half]
    #[arg(long, value_name = "F.csv")]
    demands: Option<PathBuf>,
    /// direct, h1, h2, lp or auto
    #[arg(long, value_name = "P", default_value_t = Planner::Auto)]
    planner: Planner,
    /// The most paths for one pair [default: 50]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    paths: Option<u32>,
    /// The most links in a path [default: the diameter, or none for auto]
    #[arg(long, value_name = "H", value_parser = clap::value_parser!(u32).range(1..))]
    hop_limit: Option<u32>,
    /// Where to save the plan
    #[arg(long, value_name = "OUT.json")]
    plan: Option<PathBuf>,
    /// Plan nothing: check a saved plan against the topology, and against --demands if given
    #[arg(long, value_name = "PLAN.json", conflicts_with_all = ["planner", "paths", "hop_limit", "plan"])]
    check: Option<PathBuf>,
    /// Where to draw the links' loads, beside those of the default routes
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
}

struct Findings {
    topology: Topology,
    /// The planner's name, or `saved`.
    label: String,
    plan: Plan,
    /// Each link's bytes over its capacity, the busiest first.
    loads: Vec<f64>,
    /// The same, on the default routes.
    direct: Vec<f64>,
    seconds: f64,
}

fn input(error: impl Display) -> Failure {
    Failure::Input(error.to_string())
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    check_outputs(flags)?;
    let topology: Topology = flags.topology.parse().map_err(input)?;
    let demands = flags.demands.as_ref().map(|path| read_demands(path, &topology));
    let demands = demands.transpose().map_err(input)?;
    let (label, plan, seconds) = if let Some(path) = &flags.check {
        let start = Instant::now();
        let saved = Plan::load(path, &topology).map_err(input)?;
        if let Some(demands) = &demands {
            meets(&saved, demands).map_err(|why| input(format!("{}: {why}", path.display())))?;
        }
        ("saved".into(), saved, start.elapsed().as_secs_f64())
    } else {
        let demands = demands.unwrap_or_else(|| built_in(topology.hosts()));
        let mut options = Options::default();
        if let Some(paths) = flags.paths {
            options = options.paths(paths as usize);
        }
        if let Some(hops) = flags.hop_limit {
            options = options.hop_limit(hops);
        }
        let start = Instant::now();
        let made = plan(&topology, &demands, flags.planner, &options).map_err(input)?;
        (flags.planner.to_string(), made, start.elapsed().as_secs_f64())
    };
    let loads = sorted(&topology, plan.link_loads(&topology));
    let direct = sorted(&topology, direct_loads(&topology, &plan));
    let findings = Findings { topology, label, plan, loads, direct, seconds };
    if let Some(path) = &flags.plan {
        findings.plan.save(path).map_err(|error| Failure::Running(error.to_string()))?;
    }
    if let Some(path) = &flags.plot {
        fs::write(path, plot::render(&findings)).map_err(|error| {
            Failure::Running(format!("--plot {} cannot be written: {error}", path.display()))
        })?;
    }
    console::print(&if flags.json { findings.figures() } else { findings.summary(flags) })
}

/// On the default topology, this is the case of Table VII in Huy Bui's thesis.
fn built_in(hosts: u32) -> Vec<Demand> {
    let half = hosts / 2;
    let demand = |i| Demand { source: i / 8, destination: half + i, bytes: 8 << 20 };
    (0..hosts - half).map(demand).collect()
}

/// Refuses, before any planning, an output that cannot be written or would replace another file
/// of this run.
fn check_outputs(flags: &Flags) -> Result<(), Failure> {
    let graph = flags.topology.split_once(':').map(|(_, path)| Path::new(path.trim()));
    let inputs = [flags.demands.as_deref(), flags.check.as_deref(), graph];
    let folder = |path: &Path| path.with_file_name(".").canonicalize().ok();
    for (flag, out, other) in [("plan", &flags.plan, &flags.plot), ("plot", &flags.plot, &None)] {
        let Some(out) = out else { continue };
        let is_out = |path: &Path| {
            out.is_file() && path.is_file() && same_file::is_same_file(path, out).unwrap_or(false)
        };
        let will_be_out =
            |path: &Path| path.file_name() == out.file_name() && folder(path) == folder(out);
        let fault = if out.is_dir() {
            "is a folder. Name a file"
        } else if folder(out).is_none() {
            "is in a folder that does not exist. Make the folder, or name another"
        } else if inputs.into_iter().flatten().any(is_out) {
            "is an input, which would be lost. Name another file"
        } else if other.as_deref().is_some_and(|other| is_out(other) || will_be_out(other)) {
            "is where the plot goes too. Name another file"
        } else {
            continue;
        };
        return Err(input(format!("--{flag} {} {fault}", out.display())));
    }
    Ok(())
}

/// What the plan carries for each pair.
fn carried(plan: &Plan) -> impl Iterator<Item = Demand> {
    plan.flows().iter().map(|flow| Demand {
        source: flow.source,
        destination: flow.destination,
        bytes: flow.paths.iter().map(|path| path.bytes).sum(),
    })
}

/// Checks that the plan carries the demands, and nothing else.
fn meets(plan: &Plan, demands: &[Demand]) -> Result<(), String> {
    let mut pairs = std::collections::BTreeMap::<_, [u64; 2]>::new();
    let sides = carried(plan).map(|has| (0, has)).chain(demands.iter().map(|&wants| (1, wants)));
    for (side, demand) in sides.filter(|(_, demand)| demand.source != demand.destination) {
        pairs.entry((demand.source, demand.destination)).or_default()[side] += demand.bytes;
    }
    match pairs.into_iter().find(|(_, [has, wants])| has != wants) {
        None => Ok(()),
        Some(((from, to), [has, wants])) => Err(format!(
            "pair {from} -> {to}: the plan carries {has} bytes and the demands have {wants}; plan again"
        )),
    }
}

fn direct_loads(topology: &Topology, plan: &Plan) -> Vec<u64> {
    let (mut loads, mut links) = (vec![0; topology.links()], Vec::new());
    for demand in carried(plan) {
        topology.route(demand.source, demand.destination, &mut links);
        links.iter().for_each(|&link| loads[link as usize] += demand.bytes);
    }
    loads
}

/// The loads of the links that have any, over their capacities, the busiest first.
fn sorted(topology: &Topology, loads: Vec<u64>) -> Vec<f64> {
    let used = (0..).zip(loads).filter(|&(_, load)| load > 0);
    let mut loads = Vec::from_iter(used.map(|(link, load)| load as f64 / topology.capacity(link)));
    loads.sort_by(|a, b| b.total_cmp(a));
    loads
}

fn busiest(loads: &[f64]) -> f64 {
    loads.first().copied().unwrap_or(0.0)
}

impl Findings {
    fn bytes(&self) -> u64 {
        carried(&self.plan).map(|demand| demand.bytes).sum()
    }

    fn paths(&self) -> usize {
        self.plan.flows().iter().map(|flow| flow.paths.len()).sum()
    }

    fn setting(&self) -> String {
        format!(
            "{} and {}; {} for {}, on {}",
            count(self.topology.nodes().into(), "node"),
            count(self.topology.links() as u64, "link"),
            bytes(self.bytes() as f64),
            count(self.plan.flows().len() as u64, "pair"),
            count(self.paths() as u64, "path"),
        )
    }

    fn figures(&self) -> String {
        let figures = json!({
            "max_link_bytes": self.plan.max_link_bytes(),
            "lower_bound_bytes": self.plan.lower_bound_bytes(),
            "direct_max_link_bytes": busiest(&self.direct),
            "seconds": self.seconds,
            "planner": self.label,
            "topology": self.topology.to_string(),
            "nodes": self.topology.nodes(),
            "links": self.topology.links(),
            "links_used": self.loads.len(),
            "pairs": self.plan.flows().len(),
            "paths": self.paths(),
            "bytes": self.bytes(),
        });
        format!("{figures}\n")
    }

    fn summary(&self, flags: &Flags) -> String {
        let mut text = format!("{}: {}\n", self.topology, self.setting());
        if flags.demands.is_none() && flags.check.is_none() {
            text += "The demands are built in. Give your own with --demands F.csv.\n";
        }
        let (load, bound) = (self.plan.max_link_bytes(), self.plan.lower_bound_bytes());
        let direct = ("direct", busiest(&self.direct), self.direct.len());
        let rows = [direct, (&self.label, load, self.loads.len())];
        let _ = writeln!(text, "\n  {:<12} {:>13} {:>11}", "", "busiest link", "links used");
        for (name, load, used) in rows.into_iter().skip(usize::from(self.label == "direct")) {
            let _ = writeln!(text, "  {name:<12} {:>13} {used:>11}", exact(load));
        }
        let _ = writeln!(text, "  {:<12} {:>13}\n", "lower bound", exact(bound));
        if load <= bound {
            text += "No routing can do better.\n";
        } else {
            let gain = (1000.0 * (1.0 - bound / load)).ceil() / 10.0;
            let _ =
                writeln!(text, "No routing can take more than {gain:.1}% off the busiest link.");
        }
        let _ = match &flags.check {
            Some(path) => writeln!(text, "{} is a valid plan for this topology.", path.display()),
            None => writeln!(text, "Planned in {}.", time(self.seconds * 1e9)),
        };
        for path in [&flags.plan, &flags.plot].into_iter().flatten() {
            let _ = writeln!(text, "Wrote {}.", path.display());
        }
        text
    }
}

/// A load, with enough digits to tell a good plan from the bound.
fn exact(load: f64) -> String {
    if (1e6..1e10).contains(&load) { format!("{:.2} MB", load / 1e6) } else { bytes(load) }
}
