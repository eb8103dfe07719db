use std::fs;

use crate::machine::Machine;
use crate::machine::nodes::outline;

/// A tree of the kernel's files. It has four cores of two threads, in sockets of two cores.
struct Tree(tempfile::TempDir);

impl Tree {
    /// Each node has CPUs, GiB and distances.
    fn new(nodes: &[(&str, u64, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.put("sys/devices/system/cpu/online", "0-7");
        for cpu in 0..8 {
            let put = |file: &str, text: &str| {
                tree.put(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"), text);
            };
            let (core, socket) = (format!("{}-{}", cpu & 6, cpu | 1), ["0-3", "4-7"][cpu / 4]);
            put("topology/thread_siblings_list", &core);
            put("topology/physical_package_id", &(cpu / 4).to_string());
            for (level, size, shared) in [("2", "1024K", &*core), ("3", "8192K", socket)] {
                for (file, text) in [("level", level), ("size", size), ("shared_cpu_list", shared)]
                {
                    put(&format!("cache/index{level}/{file}"), text);
                }
            }
        }
        tree.put("sys/devices/system/node/online", &format!("0-{}", nodes.len() - 1));
        for (id, (cpus, size, distances)) in nodes.iter().enumerate() {
            tree.node(id, "cpulist", cpus);
            tree.node(id, "meminfo", &format!("Node {id} MemTotal:   {} kB", size << 20));
            tree.node(id, "distance", distances);
        }
        tree
    }

    fn put(&self, file: &str, text: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    fn node(&self, id: usize, file: &str, text: &str) {
        self.put(&format!("sys/devices/system/node/node{id}/{file}"), text);
    }

    fn machine(&self) -> Machine {
        super::survey(self.0.path()).machine()
    }
}

#[test]
fn with_no_nodes_there_is_one_tier() {
    let tree = Tree(tempfile::tempdir().unwrap());
    assert_eq!(outline(&tree.machine()), "dram [] 1024");
    tree.put("proc/meminfo", "MemTotal:  4194304 kB");
    assert_eq!(outline(&tree.machine()), "dram [] 4");
}

#[test]
fn knights_landing_is_known_by_its_name_and_its_distances() {
    let tree = Tree::new(&[
        ("0-1", 48, "10 21 31 41"),
        ("2-3", 48, "21 10 41 31"),
        ("", 8, "31 41 10 41"),
        ("", 8, "41 31 41 10"),
    ]);
    assert_eq!(outline(&tree.machine()), "dram [0, 1] 96; extra [2, 3] 16");
    tree.put("proc/cpuinfo", "model name\t: Intel(R) Xeon Phi(TM) CPU 7210");
    let machine = tree.machine();
    assert_eq!(outline(&machine), "hbm [2, 3] 16; dram [0, 1] 96");
    assert_eq!((machine.ordinary(), machine.cache_mode), (1, true));
    assert_eq!((machine.cores, machine.threads_per_core, machine.last_cache), (4, 2, 16 << 20));
    let nearest = [Some(0), Some(3), None].map(|cpu| machine.nearest_nodes(0, cpu));
    assert_eq!(nearest, [vec![2], vec![3], vec![2, 3]]);
}

#[test]
fn the_other_socket_is_remote_unless_it_is_forbidden() {
    let tree =
        Tree::new(&[("0-1", 8, "10 12 21"), ("2-3", 8, "12 10 21"), ("4-7", 16, "21 23 10")]);
    let machine = tree.machine();
    assert_eq!(outline(&machine), "dram [0, 1, 2] 32; remote [0, 1, 2] 16");
    assert_eq!([0, 2, 7].map(|cpu| machine.nearest_nodes(0, Some(cpu))), [[0], [1], [2]]);
    assert_eq!([0, 2, 7].map(|cpu| machine.nearest_nodes(1, Some(cpu))), [[2], [2], [0]]);
    tree.put("proc/self/status", "Mems_allowed:\t3\nMems_allowed_list:\t0-1");
    let machine = tree.machine();
    assert_eq!(outline(&machine), "dram [0, 1] 16");
    assert_eq!(machine.nearest_nodes(0, Some(7)), [0]);
}

#[test]
fn the_firmwares_figures_tell_fast_from_slow() {
    let tree = Tree::new(&[("0-1", 64, ""), ("2-3", 64, ""), ("", 16, ""), ("", 256, "")]);
    let figures =
        [(1, "100000", "80"), (1, "100000", "100"), (1, "800000", "120"), (0, "30000", "250")];
    for (id, (class, bandwidth, latency)) in figures.into_iter().enumerate() {
        tree.node(id, &format!("access{class}/initiators/read_bandwidth"), bandwidth);
        tree.node(id, &format!("access{class}/initiators/read_latency"), latency);
    }
    tree.node(3, "access0/initiators/node1", "");
    tree.node(3, "memory_side_cache/index1/size", "4096");
    let machine = tree.machine();
    assert_eq!(outline(&machine), "hbm [2] 16; dram [0, 1] 128; cxl [3] 256");
    let [_, dram, cxl] = &machine.tiers[..] else { unreachable!() };
    assert_eq!(dram.bandwidth, Some(200e9));
    assert!((dram.latency.unwrap() - 90e-9).abs() < 1e-15);
    assert_eq!((cxl.latency, cxl.cache, &cxl.cores[..]), (Some(250e-9), 4096, &[2, 3][..]));
}

#[test]
fn buses_and_the_kernels_tiers_name_nodes_and_gpus_are_left_out() {
    let tree = Tree::new(&[("0-7", 64, ""), ("", 1, ""), ("", 2, ""), ("", 3, ""), ("", 4, "")]);
    tree.put("sys/devices/virtual/memory_tiering/memory_tier4/nodelist", "0,3-4");
    tree.put("sys/devices/virtual/memory_tiering/memory_tier22/nodelist", "1-2");
    tree.put("sys/devices/ndbus0/dax0.0/target_node", "1");
    let dax = tree.0.path().join("sys/bus/dax/devices");
    fs::create_dir_all(&dax).unwrap();
    std::os::unix::fs::symlink("../../../devices/ndbus0/dax0.0", dax.join("dax0.0")).unwrap();
    tree.put("proc/driver/nvidia/gpus/0009:01:00.0/numa_status", "Node: 3\nStatus: online");
    tree.put("sys/devices/system/node/has_generic_initiator", "0,4");
    assert_eq!(outline(&tree.machine()), "dram [0] 64; cxl [2] 2; nvm [1] 1");
}
