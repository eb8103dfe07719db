//! Topology from sysfs, and pinning through `sched_setaffinity`.

use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{Cpu, cpu_list};

pub(super) const SOURCE: &str = "sysfs";

pub(super) fn cpus() -> Vec<Cpu> {
    cpus_in(Path::new("/sys/devices/system"))
}

fn cpus_in(system: &Path) -> Vec<Cpu> {
    let list = |file: &str| cpu_list::read(&system.join(file)).unwrap_or_default();
    let nodes: Vec<_> = list("node/online")
        .into_iter()
        .map(|node| (node, list(&format!("node/node{node}/cpulist"))))
        .collect();
    let describe = |id| {
        let node = nodes.iter().find(|(_, cpus)| cpus.contains(&id)).map_or(0, |(node, _)| *node);
        let siblings = list(&format!("cpu/cpu{id}/topology/thread_siblings_list"));
        Cpu { node, core: siblings.first().copied().unwrap_or(id), id }
    };
    list("cpu/online").into_iter().map(describe).collect()
}

/// The calling thread's affinity.
pub(crate) fn current() -> Option<Vec<usize>> {
    let set = sched_getaffinity(None).ok()?;
    Some((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
}

/// Sets the calling thread's affinity, and returns whether the system agreed.
pub(crate) fn bind(cpus: &[usize]) -> bool {
    let mut set = CpuSet::new();
    cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
    sched_setaffinity(None, &set).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::cgroup::tests::folder;

    #[test]
    fn nodes_and_siblings_come_from_sysfs() {
        let system = folder(&[
            ("cpu/online", "0-2,5\n"),
            ("node/online", "0,2-3\n"),
            ("node/node0/cpulist", "0,2\n"),
            ("node/node2/cpulist", "1,5\n"),
            ("node/node3/cpulist", "\n"),
            ("cpu/cpu0/topology/thread_siblings_list", "0,2\n"),
            ("cpu/cpu2/topology/thread_siblings_list", "0,2\n"),
        ]);
        let found: Vec<_> = cpus_in(system.path()).iter().map(|c| (c.id, c.node, c.core)).collect();
        assert_eq!(found, [(0, 0, 0), (1, 2, 1), (2, 0, 0), (5, 2, 5)]);
    }
}
