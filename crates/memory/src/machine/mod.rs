//! A computer's memory tiers: discovered, measured, or described in a file.

mod file;
#[cfg(feature = "hwloc")]
mod hwloc;
mod nodes;
mod probe;
mod sysfs;

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::suggest;
use crate::{Error, Result, json};
use nodes::{Node, Survey};

/// The tier that is made of the other sockets' DRAM.
const REMOTE: &str = "remote";
/// The names that every machine has.
const ALIASES: [&str; 3] = ["fast", "ordinary", "slow"];
const MOST_TIERS: usize = 64;

/// One kind of memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tier {
    /// In lower case, such as `hbm`, `dram`, `cxl` or `nvm`.
    ///
    /// `remote` is the DRAM of the other sockets, standing in for a slow tier. It alone may share
    /// nodes with another tier, the ordinary one.
    pub name: String,
    /// Bytes, over all its nodes.
    pub capacity: u64,
    /// Bytes per second, over all its nodes, if known.
    pub bandwidth: Option<f64>,
    /// Seconds for a load that misses the CPU's caches, if known.
    pub latency: Option<f64>,
    /// Its NUMA nodes. With none, the tier is only described: arrays are counted against it, but
    /// lie in ordinary memory.
    pub nodes: Vec<u32>,
    /// The CPUs nearest to it.
    pub cores: Vec<usize>,
    /// Bytes of memory-side cache in front of it, or 0.
    pub cache: u64,
}

/// The memory of one computer, and the cores that use it.
///
/// ```
/// # mod imbrex { pub use imbrex_memory as memory; }
/// let machine = imbrex::memory::Machine::detect();
/// for tier in &machine.tiers {
///     println!("{}: {} GiB", tier.name, tier.capacity >> 30);
/// }
/// assert_eq!(machine.tier("fast")?, 0);
/// # Ok::<(), imbrex::memory::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// Fastest first. There is at least one, and there are at most 64.
    pub tiers: Vec<Tier>,
    /// Physical cores.
    pub cores: u32,
    /// Hardware threads on each core.
    pub threads_per_core: u32,
    /// Bytes of last-level cache, over all cores, or 0 if that is not known.
    pub last_cache: u64,
    /// Whether the fast tier can be set up as a cache of the ordinary one.
    pub cache_mode: bool,
    ordinary: usize,
    /// The nodes of the real computer.
    present: Vec<Node>,
}

impl Machine {
    /// Looks at this computer, through hwloc if that feature is on, or else through Linux.
    ///
    /// Bandwidth and latency are the firmware's figures, if it has any. Nodes that the process may
    /// not use, and the memory of GPUs, are left out. Where nothing can be learnt there is one
    /// tier, `dram`, with no nodes and a nominal capacity of 1 TiB.
    pub fn detect() -> Self {
        survey().machine()
    }

    /// Reads a machine file of at most 16 MiB and 64 tiers.
    ///
    /// Tiers that state a bandwidth are sorted by it. Unless one is marked `ordinary`, that is the
    /// one named `dram`, or else the largest. `cores` and `threads_per_core` are 1 if left out.
    ///
    /// # Errors
    /// If the file cannot be read, or is malformed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let what = format!("{} {}", file::WHAT, path.as_ref().display());
        let machine = json::load::<file::File>(path, file::WHAT)?.machine(&what)?;
        // Only a file that lists nodes has anything to do with this computer.
        let real = machine.tiers.iter().any(|tier| !tier.nodes.is_empty());
        Ok(Self { present: if real { survey().nodes } else { Vec::new() }, ..machine })
    }

    #[cfg(test)]
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let machine = json::parse::<file::File>(text, file::WHAT)?.machine(file::WHAT)?;
        Ok(Self { present: survey().nodes, ..machine })
    }

    /// Writes a machine file.
    ///
    /// # Errors
    /// If the file cannot be written.
    #[doc(hidden)]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        json::save(path, file::WHAT, &file::File::of(self))
    }

    /// Measures the bandwidth and latency of each tier that has nodes, in about a second each.
    ///
    /// Bandwidth is that of a triad on all allowed cores, and latency that of a pointer chase. Call
    /// it from a thread that is not pinned, in an optimised build. It takes at most 1 GiB. Where
    /// binding is forbidden, only the ordinary tier is measured, and the others keep their figures.
    /// The tiers are then put in order again, so earlier indices into them no longer hold.
    ///
    /// # Errors
    /// If a tier lists a node that this computer lacks, or memory or threads cannot be had.
    #[doc(hidden)]
    pub fn probe(&mut self) -> Result<()> {
        probe::measure(self, probe::Effort::for_cache(self.last_cache))
    }

    /// The index of the tier with this name, in any letter case. `fast` is the first, `slow` the
    /// last, and `ordinary` is [`Machine::ordinary`].
    ///
    /// # Errors
    /// If there is no such tier.
    pub fn tier(&self, name: &str) -> Result<usize> {
        let names = || self.tiers.iter().map(|tier| tier.name.as_str());
        match name.trim().to_lowercase().as_str() {
            "fast" => Ok(0),
            "ordinary" => Ok(self.ordinary),
            "slow" => Ok(self.tiers.len().saturating_sub(1)),
            wanted => names().position(|name| name == wanted).ok_or_else(|| {
                let name = json::brief(name);
                let choices = suggest(&name, names().chain(ALIASES));
                Error::new(format!("the machine has no memory tier `{name}`{choices}"))
            }),
        }
    }

    /// The index of the tier where memory goes by default: the DRAM next to the cores.
    pub fn ordinary(&self) -> usize {
        self.ordinary
    }

    /// The tier's nodes that are nearest to a CPU, or all of them if the CPU is not known. For
    /// `remote`, they are the nearest that are not on the CPU's own socket.
    pub(crate) fn nearest_nodes(&self, tier: usize, cpu: Option<usize>) -> Vec<u32> {
        let tier = &self.tiers[tier];
        let homes = self.present.iter().filter(|node| cpu.is_some_and(|cpu| node.is_near(cpu)));
        let Some(home) = homes.min_by_key(|node| (node.kind != nodes::Kind::Dram, node.cpus.len()))
        else {
            return tier.nodes.clone();
        };
        let rank = |id: &u32| {
            let node = self.present.iter().find(|node| node.id == *id);
            let own = node.is_some_and(|node| node.socket == home.socket);
            let near = node.zip(cpu).is_some_and(|(node, cpu)| node.is_near(cpu));
            let distance = home.distances.get(id).copied().unwrap_or(u32::MAX);
            (own == (tier.name == REMOTE), !near, distance)
        };
        let best = tier.nodes.iter().map(rank).min();
        tier.nodes.iter().copied().filter(|id| Some(rank(id)) == best).collect()
    }

    /// The nodes that count as this tier for a CPU, with the nearest first.
    pub(crate) fn usable_nodes(&self, tier: usize, cpu: Option<usize>) -> Vec<u32> {
        let mut nodes = self.nearest_nodes(tier, cpu);
        if !self.is_remote(tier) {
            let further = self.tiers[tier].nodes.iter().filter(|node| !nodes.contains(node));
            nodes.extend(&Vec::from_iter(further.copied()));
        }
        nodes
    }

    /// Whether the tier is only another name for a part of the ordinary one.
    pub(crate) fn is_remote(&self, tier: usize) -> bool {
        let ordinary = &self.tiers[self.ordinary].nodes;
        tier != self.ordinary && self.tiers[tier].nodes.iter().any(|node| ordinary.contains(node))
    }

    /// Fails if a machine file lists a node that this computer lacks.
    pub(crate) fn is_reachable(&self) -> Result<()> {
        let mut here: BTreeSet<_> =
            self.present.iter().filter(|node| node.capacity > 0).map(|node| node.id).collect();
        // A system that knows nothing of NUMA is one node.
        if here.is_empty() {
            here.insert(0);
        }
        for Tier { name, nodes, .. } in &self.tiers {
            if let Some(node) = nodes.iter().find(|node| !here.contains(node)) {
                return Err(Error::new(format!(
                    "the machine file puts the tier `{name}` on NUMA node {node}, but this process \
                     may use only the nodes {:?}; list those, or leave `nodes` out to only \
                     describe the tier",
                    Vec::from_iter(here)
                )));
            }
        }
        Ok(())
    }

    /// Sorts the tiers that have a bandwidth by it. The others keep their places.
    fn sort(&mut self) {
        let ordinary = self.tiers[self.ordinary].name.clone();
        let mut known = self.tiers.clone();
        known.retain(|tier| tier.bandwidth.is_some());
        known.sort_by(|a, b| b.bandwidth.unwrap_or(0.0).total_cmp(&a.bandwidth.unwrap_or(0.0)));
        let places = self.tiers.iter_mut().filter(|tier| tier.bandwidth.is_some());
        places.zip(known).for_each(|(place, tier)| *place = tier);
        let find = |tiers: &[Tier], name: &str| tiers.iter().position(|tier| tier.name == name);
        self.ordinary = find(&self.tiers, &ordinary).unwrap_or(0);
        // It is the same memory from further away, whatever a noisy probe has found.
        if let Some(remote) = find(&self.tiers, REMOTE).filter(|&remote| remote < self.ordinary) {
            self.tiers[remote..=self.ordinary].rotate_left(1);
            self.ordinary -= 1;
        }
    }
}

fn survey() -> Survey {
    if cfg!(miri) {
        return Survey::default();
    }
    let kernel = sysfs::survey(Path::new("/"));
    #[cfg(feature = "hwloc")]
    let kernel = hwloc::refine(kernel);
    kernel
}
