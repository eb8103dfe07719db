//! What the machine has, and how much of it this process may use.

mod cgroup;
mod cpu_list;

// Each back end says what the CPUs are (`cpus`), and reads and sets a thread's affinity (`current`
// and `bind`).
#[cfg_attr(feature = "hwloc", path = "hwloc.rs")]
#[cfg_attr(all(not(feature = "hwloc"), target_os = "linux"), path = "linux.rs")]
#[cfg_attr(all(not(feature = "hwloc"), not(target_os = "linux")), path = "portable.rs")]
pub(crate) mod binding;

use std::path::Path;

pub use cpu_list::parse_cpu_list;

/// One hardware thread. CPUs are ordered by node and then by core, so neighbours are adjacent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Cpu {
    /// Its NUMA node.
    pub node: usize,
    /// Its physical core, named by the lowest `id` among its SMT siblings.
    pub core: usize,
    /// The system's number for it, as in `taskset`.
    pub id: usize,
}

impl Cpu {
    /// A CPU of which nothing else is known.
    pub(crate) fn plain(id: usize) -> Cpu {
        Cpu { node: 0, core: id, id }
    }
}

/// The CPUs of this machine, and the limits on this process's use of them.
///
/// With the `hwloc` feature, hwloc finds the CPUs and pins threads. Without it, Linux's own
/// interfaces do, on machines of up to 1024 CPUs. Anywhere else, CPUs are counted and not pinned.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Sorted by `id`. It includes other ranks' CPUs, so that all ranks plan alike.
    pub(crate) online: Vec<Cpu>,
    pub(crate) allowed: Vec<usize>,
    pub(crate) cpuset: Option<Vec<usize>>,
    pub(crate) quota: Option<f64>,
    pub(crate) can_pin: bool,
}

impl Machine {
    /// Looks at the machine, from a thread that has not been pinned by [`lead`](crate::lead).
    ///
    /// What cannot be read is taken to be plain: one NUMA node, no SMT and no quota.
    pub fn detect() -> Machine {
        let mask = binding::current().filter(|mask| !mask.is_empty());
        let can_pin = mask.as_deref().is_some_and(binding::bind);
        let allowed = mask.unwrap_or_else(|| {
            (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
        });
        let mut online = binding::cpus();
        // The sort is stable, so a stand-in survives only where the real entry is missing.
        online.extend(allowed.iter().copied().map(Cpu::plain));
        online.sort_by_key(|cpu| cpu.id);
        online.dedup_by_key(|cpu| cpu.id);
        // Miri cannot read `/proc`.
        let root = Path::new(if cfg!(miri) { "/nowhere" } else { "/" });
        let (cpuset, quota) = (cgroup::cpuset(root), cgroup::quota(root));
        Machine { online, allowed, cpuset, quota, can_pin }
    }

    /// The CPUs in the affinity mask, in rising order. There is at least one.
    pub fn allowed(&self) -> Vec<usize> {
        self.allowed.clone()
    }

    /// Every CPU that is online, allowed or not, by rising `id`.
    pub fn online(&self) -> &[Cpu] {
        &self.online
    }

    /// The CPUs of the process's cgroup, if known: the most that a launcher could allow.
    pub fn cpuset(&self) -> Option<&[usize]> {
        self.cpuset.as_deref()
    }

    /// The tightest CPU quota of the process's cgroup and those above it, in CPUs.
    pub fn quota(&self) -> Option<f64> {
        self.quota
    }

    /// Whether the system lets threads be pinned.
    pub fn can_pin(&self) -> bool {
        self.can_pin
    }

    /// What described the CPUs: `hwloc`, `sysfs` or `std`.
    pub fn source(&self) -> &'static str {
        binding::SOURCE
    }

    pub(crate) fn cpu(&self, id: usize) -> Cpu {
        let found = self.online.binary_search_by_key(&id, |cpu| cpu.id);
        found.map_or(Cpu::plain(id), |at| self.online[at])
    }
}
