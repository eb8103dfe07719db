//! Topology and pinning through hwloc.

use std::sync::OnceLock;

use hwlocality::Topology;
use hwlocality::bitmap::BitmapIndex;
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::cpu::cpuset::CpuSet;
use hwlocality::object::TopologyObject;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::BuildFlags;

use super::Cpu;

pub(super) const SOURCE: &str = "hwloc";

/// Loaded once, since that takes milliseconds. It includes the CPUs of other ranks' cgroups.
fn topology() -> Option<&'static Topology> {
    static TOPOLOGY: OnceLock<Option<Topology>> = OnceLock::new();
    let load = || {
        // The x86 component, where there is one, runs on every CPU in turn, allowed or not.
        let builder = Topology::builder().without_component("x86");
        let builder = builder.unwrap_or_else(|_| Topology::builder());
        builder.with_flags(BuildFlags::INCLUDE_DISALLOWED).ok()?.build().ok()
    };
    TOPOLOGY.get_or_init(load).as_ref()
}

pub(super) fn cpus() -> Vec<Cpu> {
    topology().map(cpus_in).unwrap_or_default()
}

fn cpus_in(topology: &Topology) -> Vec<Cpu> {
    let describe = |unit: &TopologyObject| {
        let id = unit.os_index()?;
        let node = unit.nodeset().and_then(|nodes| nodes.first_set());
        let core = unit.ancestors().find(|above| above.object_type() == ObjectType::Core);
        let core = core.and_then(|core| core.cpuset()?.first_set());
        Some(Cpu { node: node.map_or(0, usize::from), core: core.map_or(id, usize::from), id })
    };
    topology.objects_with_type(ObjectType::PU).filter_map(describe).collect()
}

/// The calling thread's affinity.
pub(crate) fn current() -> Option<Vec<usize>> {
    let topology = topology()?;
    let mut set = topology.cpu_binding(CpuBindingFlags::THREAD).ok()?;
    set &= topology.cpuset();
    Some(set.iter_set().map(usize::from).collect())
}

/// Sets the calling thread's affinity, and returns whether the system agreed.
pub(crate) fn bind(cpus: &[usize]) -> bool {
    topology().is_some_and(|topology| {
        let known = cpus.iter().filter_map(|&cpu| BitmapIndex::try_from(cpu).ok());
        let set: CpuSet = known.filter(|&cpu| topology.cpuset().is_set(cpu)).collect();
        topology.bind_cpu(&set, CpuBindingFlags::THREAD).is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_synthetic_topology_gives_nodes_and_cores_by_the_systems_numbers() {
        let description = "pack:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)";
        let topology = Topology::builder().from_synthetic(description).unwrap().build().unwrap();
        let mut found = cpus_in(&topology);
        found.sort_by_key(|cpu| cpu.id);
        let expected: Vec<_> =
            (0..8).map(|id| Cpu { node: id % 4 / 2, core: id % 4, id }).collect();
        assert_eq!(found, expected);
    }
}
