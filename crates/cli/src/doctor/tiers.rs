//! The memory tiers that a run would see.

use crate::console::{self, Failure};
use crate::memory;
use crate::units::{self, bytes, time};
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// Measure each memory tier's bandwidth and latency, in about a second each
    #[arg(long)]
    probe: bool,
    /// Save the memory tiers as a machine file, for `imbrex place` and IMBREX_MEMORY_MACHINE
    #[arg(long, value_name = "OUT.json")]
    save_machine: Option<PathBuf>,
}

#[derive(Serialize)]
pub(super) struct Tiers {
    /// Fastest first.
    tiers: Vec<Tier>,
    /// The value of `IMBREX_MEMORY_MACHINE`.
    machine_file: Option<String>,
}

#[derive(Serialize)]
struct Tier {
    name: String,
    /// Whether memory goes here by default.
    ordinary: bool,
    /// In bytes.
    capacity: u64,
    /// In bytes per second.
    bandwidth: Option<f64>,
    /// In nanoseconds, as in a machine file.
    latency_ns: Option<f64>,
    /// Whether the probe gave those two, rather than the firmware or a machine file.
    measured: bool,
    nodes: Vec<u32>,
    /// The nearest CPUs.
    cores: String,
    /// The bytes of memory-side cache in front of it.
    cache: u64,
}

impl Tiers {
    /// Finds the tiers, and then measures and saves them if `flags` say so.
    pub(super) fn find(flags: &Flags) -> Result<Self, Failure> {
        let file = memory::described();
        if let Some(out) = &flags.save_machine {
            memory::check_output("save-machine", out, &[file.as_deref()])?;
        }
        let mut machine = memory::machine(file.as_deref())?;
        let stated = machine.tiers.clone();
        let failed = |error: imbrex_memory::Error| Failure::Running(error.to_string());
        if flags.probe {
            if cfg!(debug_assertions) {
                console::warn("this build is not optimised, so the probe will find too little");
            }
            machine.probe().map_err(failed)?;
        }
        if let Some(out) = &flags.save_machine {
            machine.save(out).map_err(failed)?;
        }
        let tier = |(index, tier): (usize, &imbrex_memory::Tier)| Tier {
            name: tier.name.clone(),
            ordinary: index == machine.ordinary(),
            capacity: tier.capacity,
            bandwidth: tier.bandwidth,
            latency_ns: tier.latency.map(|seconds| (seconds * 1e12).round() / 1e3),
            measured: !stated.contains(tier),
            nodes: tier.nodes.clone(),
            cores: super::list(&tier.cores),
            cache: tier.cache,
        };
        let tiers = Vec::from_iter(machine.tiers.iter().enumerate().map(tier));
        for Tier { name, nodes, .. } in tiers.iter().filter(|tier| flags.probe && !tier.measured) {
            let why = if nodes.is_empty() { "it has no NUMA node" } else { "binding is forbidden" };
            console::warn(&format!("the tier `{}` was not measured: {why}", units::name(name)));
        }
        Ok(Self { tiers, machine_file: file.map(|file| file.display().to_string()) })
    }
}

/// Whole lines.
impl fmt::Display for Tiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut label = "memory";
        if let Some(file) = &self.machine_file {
            writeln!(f, "{:<9} as described in {}", std::mem::take(&mut label), units::name(file))?;
        }
        let source = if self.machine_file.is_some() { "described" } else { "by the firmware" };
        for tier in &self.tiers {
            let role = if tier.ordinary && self.tiers.len() > 1 { " (ordinary)" } else { "" };
            let (name, capacity) = (units::name(&tier.name), memory::size(tier.capacity));
            write!(f, "{:<9} {name}{role}: {capacity}", std::mem::take(&mut label))?;
            if tier.cache > 0 {
                write!(f, " behind a cache of {}", memory::size(tier.cache))?;
            }
            let speeds = [tier.bandwidth.map(|rate| bytes(rate) + "/s"), tier.latency_ns.map(time)];
            match Vec::from_iter(speeds.into_iter().flatten()).join(" and ").as_str() {
                "" if tier.nodes.is_empty() => write!(f, ", speed not known")?,
                "" => write!(f, ", speed not known (--probe measures it)")?,
                speeds => {
                    write!(f, ", {speeds} ({})", if tier.measured { "measured" } else { source })?
                }
            }
            match &Vec::from_iter(tier.nodes.iter().map(|&node| node as usize))[..] {
                [] => write!(f, "; on no NUMA node, so its arrays lie in ordinary memory")?,
                [node] => write!(f, "; node {node}")?,
                nodes => write!(f, "; nodes {}", super::list(nodes))?,
            }
            if !tier.cores.is_empty() {
                write!(f, ", nearest to CPUs {}", tier.cores)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
