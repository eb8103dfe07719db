//! Discovery through hwloc.

use hwlocality::Topology;
use hwlocality::memory::attribute::MemoryAttribute;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};
use hwlocality::topology::export::xml::XMLExportFlags;

use super::nodes::{Kind, Node, Survey};

/// What hwloc finds, with its gaps filled from what the kernel has said.
pub(super) fn refine(kernel: Survey) -> Survey {
    // The x86 component, where there is one, runs on every CPU in turn, allowed or not.
    let builder = Topology::builder().without_component("x86");
    match build(builder.unwrap_or_else(|_| Topology::builder())) {
        Some(topology) if topology.is_this_system() => merge(survey(&topology), kernel),
        // HWLOC_XMLFILE or HWLOC_SYNTHETIC describes another computer.
        Some(topology) => survey(&topology),
        None => kernel,
    }
}

fn build(builder: TopologyBuilder) -> Option<Topology> {
    let builder = builder.with_type_filter(ObjectType::MemCache, TypeFilter::KeepAll).ok()?;
    builder.with_flags(BuildFlags::INCLUDE_DISALLOWED).ok()?.build().ok()
}

fn merge(mut found: Survey, kernel: Survey) -> Survey {
    for known in kernel.nodes {
        let Some(node) = found.nodes.iter_mut().find(|node| node.id == known.id) else { continue };
        // Only the kernel says which nodes have CPUs of their own.
        if known.kind == Kind::Dram || matches!(node.kind, Kind::Dram | Kind::Extra) {
            node.kind = known.kind;
        }
        if known.capacity == 0 {
            node.capacity = 0;
        }
        node.bandwidth = node.bandwidth.or(known.bandwidth);
        node.latency = node.latency.or(known.latency);
        node.cache = node.cache.max(known.cache);
        node.distances = known.distances;
    }
    Survey { memory: kernel.memory, ..found }
}

fn survey(topology: &Topology) -> Survey {
    let all = |kind| topology.objects_with_type(kind);
    let mut nodes: Vec<_> =
        all(ObjectType::NUMANode).filter_map(|object| node(topology, object)).collect();
    nodes.sort_by_key(|node| node.id);
    // By default a CPU uses the nearest unlabelled node, and of several the lowest.
    for cpu in all(ObjectType::PU).filter_map(TopologyObject::os_index) {
        let plain = nodes.iter_mut().filter(|node| matches!(node.kind, Kind::Dram | Kind::Extra));
        let home = plain.filter(|node| node.is_near(cpu)).min_by_key(|node| node.cpus.len());
        home.into_iter().for_each(|node| node.kind = Kind::Dram);
    }
    let size = |cache: &TopologyObject| match cache.attributes() {
        Some(ObjectAttributes::Cache(cache)) => cache.size().map_or(0, u64::from),
        _ => 0,
    };
    let levels = [ObjectType::L3Cache, ObjectType::L2Cache, ObjectType::L1Cache];
    let mut levels = levels.into_iter().map(|level| all(level).map(size).sum());
    Survey {
        nodes,
        memory: 0,
        cores: all(ObjectType::Core).count(),
        threads: all(ObjectType::PU).count(),
        last_cache: levels.find(|&bytes| bytes > 0).unwrap_or(0),
    }
}

fn node(topology: &Topology, object: &TopologyObject) -> Option<Node> {
    let (id, cpus) = (object.os_index()?, object.cpuset()?);
    let kind = match object.subtype().and_then(|name| name.to_str().ok()).unwrap_or_default() {
        "GPUMemory" => return None,
        "MCDRAM" | "HBM" => Kind::Hbm,
        "NVM" | "CXL-NVM" => Kind::Nvm,
        name if name.starts_with("CXL") => Kind::Cxl,
        _ => Kind::Extra,
    };
    let best = |figure: MemoryAttribute| {
        let (_, value) = figure.best_initiator(object).ok()??;
        (value > 0).then_some(value as f64)
    };
    let holds_first = |socket: &TopologyObject| {
        socket.cpuset().zip(cpus.first_set()).is_some_and(|(all, first)| all.is_set(first))
    };
    let cache = object.ancestors().filter(|above| above.object_type() == ObjectType::MemCache);
    Some(Node {
        id: u32::try_from(id).ok()?,
        kind,
        capacity: if topology.allowed_nodeset().is_set(id) { object.total_memory() } else { 0 },
        cpus: cpus.iter_set().map(usize::from).collect(),
        socket: topology.objects_with_type(ObjectType::Package).position(holds_first).unwrap_or(0),
        bandwidth: best(MemoryAttribute::bandwidth(topology)).map(|mib| mib * f64::from(1 << 20)),
        latency: best(MemoryAttribute::latency(topology)).map(|nanoseconds| nanoseconds / 1e9),
        cache: cache.filter_map(|cache| cache_size(topology, cache)).max().unwrap_or(0),
        distances: Default::default(),
    })
}

/// hwlocality has no accessor for the size of a memory-side cache, so it is read from the XML.
fn cache_size(topology: &Topology, cache: &TopologyObject) -> Option<u64> {
    let xml = topology.export_xml(XMLExportFlags::empty()).ok()?;
    let index = format!(" gp_index=\"{}\"", cache.global_persistent_index());
    let tag = xml.as_str().split('<').find(|tag| tag.contains(&index))?;
    tag.split_once(" cache_size=\"")?.1.split_once('"')?.0.parse().ok()
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;
    use crate::machine::nodes::outline;
    use crate::machine::{Machine, sysfs};

    /// A synthetic topology, whose XML is edited to add what a description cannot say.
    fn topology(description: &str, edit: impl Fn(String) -> String) -> Topology {
        let plain = build(Topology::builder().from_synthetic(description).unwrap()).unwrap();
        let xml = edit(plain.export_xml(XMLExportFlags::empty()).unwrap().as_str().into());
        build(Topology::builder().from_xml(&xml).unwrap()).unwrap()
    }

    fn labelled(description: &str, labels: &[(u32, &str)]) -> Machine {
        let label = |xml: String, (node, subtype): &(u32, &str)| {
            let tag = format!(r#"type="NUMANode" os_index="{node}""#);
            xml.replace(&tag, &format!(r#"{tag} subtype="{subtype}""#))
        };
        survey(&topology(description, |xml| labels.iter().fold(xml, label))).machine()
    }

    #[test]
    fn knights_landing_in_flat_mode() {
        let knl = "pack:1 [numa(memory=96GiB)] [numa(memory=16GiB)] l2:32(size=1MiB) core:2 pu:4";
        let machine = labelled(knl, &[(1, "MCDRAM")]);
        assert_eq!(outline(&machine), "hbm [1] 16; dram [0] 96");
        assert_eq!(
            (machine.cores, machine.threads_per_core, machine.last_cache),
            (64, 4, 32 << 20)
        );
        assert_eq!((machine.ordinary(), machine.cache_mode), (1, true));
    }

    #[test]
    fn two_sockets_give_a_remote_tier() {
        let machine = labelled("pack:2 [numa(memory=64GiB)] l3:1(size=8MiB) core:2 pu:1", &[]);
        assert_eq!(outline(&machine), "dram [0, 1] 128; remote [0, 1] 64");
        assert_eq!([0, 1].map(|tier| machine.nearest_nodes(tier, Some(3))), [[1], [0]]);
        assert_eq!((machine.last_cache, machine.cache_mode), (16 << 20, false));
    }

    #[test]
    fn each_of_four_clusters_has_its_own_hbm() {
        let snc = "pack:1 group:4 [numa(memory=32GiB)] [numa(memory=16GiB)] core:2 pu:1";
        let machine = labelled(snc, &[1, 3, 5, 7].map(|node| (node, "HBM")));
        assert_eq!(outline(&machine), "hbm [1, 3, 5, 7] 64; dram [0, 2, 4, 6] 128");
        assert_eq!([0, 1].map(|tier| machine.nearest_nodes(tier, Some(5))), [[5], [4]]);
    }

    #[test]
    fn a_node_without_cpus_is_never_ordinary() {
        let shared = "[numa(memory=512GiB)] pack:2 [numa(memory=64GiB)] core:2 pu:1";
        for (subtype, last) in [
            ("CXL-DRAM", "; cxl [2] 512"),
            ("NVM", "; nvm [2] 512"),
            ("SPM", "; extra [2] 512"),
            ("GPUMemory", ""),
        ] {
            let machine = labelled(shared, &[(2, subtype)]);
            assert_eq!(outline(&machine), format!("dram [0, 1] 128; remote [0, 1] 64{last}"));
        }
    }

    #[test]
    fn attributes_give_figures_and_tell_an_unlabelled_node() {
        let description = "pack:1 [numa(memory=64GiB)] [numa(memory=8GiB)] core:2 pu:1";
        let plain = topology(description, |xml| xml);
        let attribute = |name: &str, flags: u32, values: [u64; 2]| {
            let value = |(node, value): (&TopologyObject, u64)| {
                format!(
                    r#"<memattr_value target_obj_type="NUMANode" target_obj_gp_index="{}" value="{value}" initiator_cpuset="0x00000003"/>"#,
                    node.global_persistent_index()
                )
            };
            let nodes = plain.objects_with_type(ObjectType::NUMANode);
            let values: String = nodes.zip(values).map(value).collect();
            format!(r#"<memattr name="{name}" flags="{flags}">{values}</memattr>"#)
        };
        let end = attribute("Bandwidth", 5, [1024, 4096]) + &attribute("Latency", 6, [90, 120]);
        let edit = |xml: String| xml.replace("</topology>", &format!("{end}</topology>"));
        let machine = survey(&topology(description, edit)).machine();
        assert_eq!(outline(&machine), "hbm [1] 8; dram [0] 64");
        let hbm = &machine.tiers[0];
        assert_eq!((hbm.bandwidth, hbm.latency), (Some((4u64 << 30) as f64), Some(120e-9)));
    }

    #[test]
    fn a_memory_side_cache_is_found() {
        let wrap = |xml: String| {
            let start = xml.find(r#"<object type="NUMANode""#).unwrap();
            let end = start + xml[start..].find("</object>").unwrap();
            let cache = r#"<object type="MemCache" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" gp_index="99" cache_size="17179869184" depth="1" cache_linesize="64" cache_associativity="1" cache_type="0">"#;
            format!("{}{cache}{}</object>{}", &xml[..start], &xml[start..end], &xml[end..])
        };
        let machine = survey(&topology("pack:1 [numa(memory=96GiB)] core:2 pu:1", wrap)).machine();
        assert_eq!((&*outline(&machine), machine.tiers[0].cache), ("dram [0] 96", 16 << 30));
    }

    #[test]
    fn the_kernel_fills_gaps_and_vetoes_nodes() {
        let three = "pack:1 [numa(memory=1GiB)] [numa(memory=2GiB)] [numa(memory=3GiB)] pu:1";
        let known = |id, kind, capacity| Node { id, kind, capacity, ..Node::default() };
        let nodes = vec![known(0, Kind::Cxl, 1), known(1, Kind::Dram, 1), known(2, Kind::Extra, 0)];
        let found = survey(&topology(three, |xml| xml));
        let machine = merge(found, Survey { nodes, ..Survey::default() }).machine();
        assert_eq!(outline(&machine), "dram [1] 2; cxl [0] 1");
    }

    #[test]
    fn hwloc_and_the_kernel_agree_on_this_computer() {
        let kernel = sysfs::survey("/".as_ref());
        if kernel.nodes.is_empty() {
            return eprintln!("skipped: the kernel lists no NUMA nodes");
        }
        let ordinary = |machine: Machine| machine.tiers[machine.ordinary()].nodes.clone();
        assert_eq!(ordinary(Machine::detect()), ordinary(kernel.machine()));
    }
}
