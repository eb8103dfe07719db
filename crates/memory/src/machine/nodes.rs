//! NUMA nodes as discovery finds them, and their grouping into tiers.

use std::collections::{BTreeMap, BTreeSet};

use super::{Machine, REMOTE, Tier};

/// The capacity of a computer that does not say.
const NOMINAL: u64 = 1 << 40;

/// What a node is made of, from what is usually fastest to what is usually slowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Hbm,
    /// The memory that some CPUs use by default.
    Dram,
    /// It has no CPUs, and nothing says what it is.
    #[default]
    Extra,
    Cxl,
    Nvm,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Hbm => "hbm",
            Self::Dram => "dram",
            Self::Extra => "extra",
            Self::Cxl => "cxl",
            Self::Nvm => "nvm",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Node {
    pub(super) id: u32,
    pub(super) kind: Kind,
    /// 0 if it has no memory, belongs to a GPU, or is forbidden to this process.
    pub(super) capacity: u64,
    /// Its own CPUs or else the nearest, in rising order.
    pub(super) cpus: Vec<usize>,
    /// The socket of the first of those.
    pub(super) socket: usize,
    pub(super) bandwidth: Option<f64>,
    pub(super) latency: Option<f64>,
    pub(super) cache: u64,
    /// To each node, in the firmware's units.
    pub(super) distances: BTreeMap<u32, u32>,
}

impl Node {
    pub(super) fn is_near(&self, cpu: usize) -> bool {
        self.cpus.binary_search(&cpu).is_ok()
    }
}

/// What discovery has found. A count that is not known is 0.
#[derive(Debug, Default)]
pub(super) struct Survey {
    pub(super) nodes: Vec<Node>,
    /// All the memory, for a system that has no nodes.
    pub(super) memory: u64,
    pub(super) cores: usize,
    pub(super) threads: usize,
    pub(super) last_cache: u64,
}

impl Survey {
    pub(super) fn machine(self) -> Machine {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for node in self.nodes.iter().filter(|node| node.capacity > 0) {
            groups.entry(self.kind_of(node)).or_default().push(node);
        }
        let (mut tiers, mut ordinary) = (Vec::new(), 0);
        for (&kind, nodes) in &groups {
            tiers.push(tier(kind.name(), nodes));
            if kind == Kind::Dram {
                ordinary = tiers.len() - 1;
                tiers.extend(remote(nodes));
            }
        }
        if tiers.is_empty() {
            let capacity = if self.memory > 0 { self.memory } else { NOMINAL };
            tiers.push(Tier { capacity, ..tier(Kind::Dram.name(), &[]) });
        }
        let counted = || std::thread::available_parallelism().map_or(1, usize::from);
        let cores = if self.cores > 0 { self.cores } else { counted() };
        let mut machine = Machine {
            tiers,
            cores: cores as u32,
            threads_per_core: self.threads.div_ceil(cores).max(1) as u32,
            last_cache: self.last_cache,
            // The CPUs that have both, Knights Landing and Xeon Max, can be booted in either mode.
            cache_mode: groups.contains_key(&Kind::Hbm) && groups.contains_key(&Kind::Dram),
            ordinary,
            present: self.nodes,
        };
        machine.sort();
        machine
    }

    /// Judges a node of unknown kind by its bandwidth, against that of the DRAM beside it.
    fn kind_of(&self, node: &Node) -> Kind {
        let beside = |dram: &&Node| dram.kind == Kind::Dram && dram.socket == node.socket;
        let dram = self.nodes.iter().filter(beside).find_map(|dram| dram.bandwidth);
        match (node.kind, node.bandwidth.zip(dram)) {
            (Kind::Extra, Some((own, dram))) if own > dram => Kind::Hbm,
            (Kind::Extra, Some((own, dram))) if own < dram => Kind::Cxl,
            (kind, _) => kind,
        }
    }
}

fn tier(name: &str, nodes: &[&Node]) -> Tier {
    let sum = |figure: fn(&Node) -> Option<f64>| {
        nodes.iter().map(|node| figure(node)).sum::<Option<f64>>().filter(|&sum| sum > 0.0)
    };
    let cores: BTreeSet<_> = nodes.iter().flat_map(|node| &node.cpus).copied().collect();
    Tier {
        name: name.into(),
        capacity: nodes.iter().map(|node| node.capacity).sum(),
        bandwidth: sum(|node| node.bandwidth),
        latency: sum(|node| node.latency).map(|sum| sum / nodes.len() as f64),
        nodes: nodes.iter().map(|node| node.id).collect(),
        cores: cores.into_iter().collect(),
        cache: nodes.iter().map(|node| node.cache).sum(),
    }
}

/// DRAM as seen from another socket, if there is one. Only the probe can tell its speed.
fn remote(dram: &[&Node]) -> Option<Tier> {
    let mut sockets = BTreeMap::<_, u64>::new();
    dram.iter().for_each(|node| *sockets.entry(node.socket).or_default() += node.capacity);
    let all = tier(REMOTE, dram);
    let capacity = all.capacity - sockets.values().max()?;
    (capacity > 0).then_some(Tier { capacity, bandwidth: None, latency: None, ..all })
}

/// Each tier's name, nodes and GiB.
#[cfg(test)]
pub(super) fn outline(machine: &Machine) -> String {
    let line = |tier: &Tier| format!("{} {:?} {}", tier.name, tier.nodes, tier.capacity >> 30);
    Vec::from_iter(machine.tiers.iter().map(line)).join("; ")
}
