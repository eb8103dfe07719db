//! Discovery through Linux's files. Anywhere else they are missing, and nothing is found.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::nodes::{Kind, Node, Survey};

pub(super) fn survey(root: &Path) -> Survey {
    let cpu = |id: usize| root.join(format!("sys/devices/system/cpu/cpu{id}"));
    let online = list(&text(root.join("sys/devices/system/cpu/online")));
    let core = |&id: &usize| {
        list(&text(cpu(id).join("topology/thread_siblings_list"))).first().copied().unwrap_or(id)
    };
    let cores: BTreeSet<_> = online.iter().map(core).collect();
    let mut nodes = nodes(root);
    for node in &mut nodes {
        let socket = |&id: &usize| number(cpu(id).join("topology/physical_package_id"));
        node.socket = node.cpus.first().and_then(socket).unwrap_or(0) as usize;
    }
    Survey {
        nodes,
        memory: total(&text(root.join("proc/meminfo"))),
        cores: cores.len(),
        threads: online.len(),
        last_cache: last_cache(cores.into_iter().map(cpu)),
    }
}

fn nodes(root: &Path) -> Vec<Node> {
    let all = root.join("sys/devices/system/node");
    let folder = |id: usize| all.join(format!("node{id}"));
    let ids = list(&text(all.join("online")));
    let own: BTreeMap<_, _> =
        ids.iter().map(|&id| (id, list(&text(folder(id).join("cpulist"))))).collect();
    let has_cpus = |id: &usize| own.get(id).is_some_and(|cpus| !cpus.is_empty());
    let allowed = field(&text(root.join("proc/self/status")), "Mems_allowed_list:").map(list);
    let mut devices = list(&text(all.join("has_generic_initiator")));
    for (_, gpu) in entries(root.join("proc/driver/nvidia/gpus")) {
        devices.extend(field(&text(gpu.join("numa_status")), "Node:").map_or(Vec::new(), list));
    }
    let kinds = kinds(root, ids.iter().copied().find(has_cpus));

    let describe = |&id: &usize| {
        let folder = folder(id);
        let row = text(folder.join("distance"));
        let row = row.split_whitespace().map_while(|distance| distance.parse::<u32>().ok());
        let row: BTreeMap<_, _> = ids.iter().copied().zip(row).collect();
        // Class 1 counts only CPUs as initiators. Older kernels have only class 0.
        let classes = ["access1", "access0"].map(|class| folder.join(class).join("initiators"));
        let access = &classes[usize::from(!classes[0].exists())];
        let figure = |name| number(access.join(name)).filter(|&it| it > 0).map(|it| it as f64);

        let mut near = if has_cpus(&id) { vec![id] } else { numbered(access, "node") };
        near.retain(has_cpus);
        if near.is_empty() {
            near.extend(ids.iter().copied().filter(has_cpus));
            let least = near.iter().map(|other| row.get(other)).min();
            near.retain(|other| Some(row.get(other)) == least);
        }
        let cpus: BTreeSet<_> = near.iter().flat_map(|other| &own[other]).copied().collect();
        let usable = allowed.as_ref().is_none_or(|allowed| allowed.contains(&id))
            && (has_cpus(&id) || !devices.contains(&id));
        let caches = entries(folder.join("memory_side_cache"));
        Node {
            id: id as u32,
            kind: if has_cpus(&id) { Kind::Dram } else { kinds(id) },
            capacity: if usable { total(&text(folder.join("meminfo"))) } else { 0 },
            cpus: cpus.into_iter().collect(),
            socket: 0,
            bandwidth: figure("read_bandwidth").map(|megabytes| megabytes * 1e6),
            latency: figure("read_latency").map(|nanoseconds| nanoseconds / 1e9),
            cache: caches.filter_map(|(_, cache)| number(cache.join("size"))).max().unwrap_or(0),
            distances: row.into_iter().map(|(id, distance)| (id as u32, distance)).collect(),
        }
    };
    ids.iter().map(describe).collect()
}

/// What a node without CPUs is made of. `dram` is a node that has some.
fn kinds(root: &Path, dram: Option<usize>) -> impl Fn(usize) -> Kind {
    // A DAX device's place in the tree of devices tells which bus it is on.
    let mut buses = BTreeMap::new();
    for (_, device) in entries(root.join("sys/bus/dax/devices")) {
        let place = fs::read_link(&device).unwrap_or_default();
        let on = |bus| place.to_string_lossy().contains(bus);
        let kind =
            [("/ndbus", Kind::Nvm), ("/ACPI0017", Kind::Cxl)].into_iter().find(|it| on(it.0));
        buses.extend(number(device.join("target_node")).zip(kind.map(|it| it.1)));
    }
    // The kernel's own tiers, of which the lower are the faster.
    let (tiering, mut ranks) = (root.join("sys/devices/virtual/memory_tiering"), BTreeMap::new());
    for rank in numbered(&tiering, "memory_tier") {
        let nodes = list(&text(tiering.join(format!("memory_tier{rank}/nodelist"))));
        ranks.extend(nodes.into_iter().map(|node| (node, rank)));
    }
    let dram = dram.and_then(|node| ranks.get(&node).copied());
    let cpus = root.join("proc/cpuinfo");
    move |node| match (buses.get(&(node as u64)), ranks.get(&node).copied().zip(dram)) {
        (Some(&kind), _) => kind,
        (_, Some((own, dram))) if own < dram => Kind::Hbm,
        (_, Some((own, dram))) if own > dram => Kind::Cxl,
        // The firmware of Knights Landing gives no figures for its MCDRAM.
        _ if text(&cpus).contains("Xeon Phi") => Kind::Hbm,
        _ => Kind::Extra,
    }
}

/// The bytes in all the caches of the highest level.
fn last_cache(cores: impl Iterator<Item = PathBuf>) -> u64 {
    let mut levels = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for (_, cache) in cores.flat_map(|core| entries(core.join("cache"))) {
        let size = text(cache.join("size")).trim().strip_suffix('K').map(str::parse::<u64>);
        if let Some(Ok(size)) = size
            && text(cache.join("type")).trim() != "Instruction"
        {
            let level = levels.entry(number(cache.join("level"))).or_default();
            level.insert(text(cache.join("shared_cpu_list")), size << 10);
        }
    }
    levels.values().next_back().map_or(0, |caches| caches.values().sum())
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn number(path: PathBuf) -> Option<u64> {
    text(path).trim().parse().ok()
}

/// The rest of the line after `label`.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.split_once(label)?.1.trim()))
}

fn total(meminfo: &str) -> u64 {
    let size = field(meminfo, "MemTotal:").and_then(|size| size.strip_suffix(" kB"));
    size.and_then(|size| size.parse::<u64>().ok()).map_or(0, |size| size << 10)
}

/// The numbers in a list such as `0-3,8`. There are none if it is malformed.
fn list(text: &str) -> Vec<usize> {
    imbrex_team::parse_cpu_list(text).unwrap_or_default()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// The `N` of each entry that is named `{prefix}N`.
fn numbered(folder: &Path, prefix: &str) -> Vec<usize> {
    entries(folder.into()).filter_map(|(name, _)| name.strip_prefix(prefix)?.parse().ok()).collect()
}

#[cfg(all(test, unix, not(miri)))]
mod tests;
