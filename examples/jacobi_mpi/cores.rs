//! How many threads a rank may run without taking cores from the others on its node.

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// This rank's share of the cores that it may use, and at least 1. Every rank must call it.
pub(crate) fn own(world: &SimpleCommunicator) -> usize {
    let node = world.split_shared(0);
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    let allowed = affinity().unwrap_or_else(|| (0..available).collect());

    let mut highest = 0;
    let mine = allowed.iter().max().map_or(0, |&core| core as u64);
    node.all_reduce_into(&mine, &mut highest, SystemOperation::max());
    let mut mask = vec![0_u32; highest as usize + 1];
    allowed.iter().for_each(|&core| mask[core] = 1);
    let mut users = vec![0_u32; mask.len()];
    node.all_reduce_into(&mask[..], &mut users[..], SystemOperation::sum());

    let share: f64 = allowed.iter().map(|&core| 1.0 / f64::from(users[core])).sum();
    let mut cores = (share + 1e-6) as usize;
    if available < allowed.len() {
        // A CPU quota is in force, and the node's ranks draw on it together.
        cores = cores.min(available / node.size() as usize);
    }
    cores.max(1)
}

/// The cores in this process's affinity mask, where the system lists them (as `0-3,8`).
fn affinity() -> Option<Vec<usize>> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let mut cores = Vec::new();
    for run in list.trim().split(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        cores.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cores)
}
