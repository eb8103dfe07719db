//! Dividing a machine's CPUs and quota among its ranks.
//!
//! Every rank works this out alone, from the same masks and topology, and they all agree. The
//! result does not depend on any rank's settings.

use std::collections::{BTreeMap, VecDeque};

use crate::machine::{Cpu, Machine};

/// CPUs that exactly the same ranks may use.
struct Region {
    cpus: Vec<Cpu>,
    free: usize,
    /// How many of them each rank gets.
    held: BTreeMap<usize, usize>,
}

/// Gives each CPU in any mask to exactly one rank that may use it, as evenly as the masks permit.
/// A rank is left with none only if no division gives every rank one. Each share is sorted.
pub(super) fn divide_cpus(machine: &Machine, masks: &[Vec<usize>]) -> Vec<Vec<Cpu>> {
    let mut users: BTreeMap<Cpu, Vec<usize>> = BTreeMap::new();
    for (rank, mask) in masks.iter().enumerate() {
        for &id in mask {
            let ranks = users.entry(machine.cpu(id)).or_default();
            if ranks.last() != Some(&rank) {
                ranks.push(rank);
            }
        }
    }
    let mut by_users: BTreeMap<Vec<usize>, Vec<Cpu>> = BTreeMap::new();
    for (cpu, ranks) in users {
        by_users.entry(ranks).or_default().push(cpu);
    }
    let mut reach = vec![Vec::new(); masks.len()];
    let mut regions = Vec::new();
    for (ranks, cpus) in by_users {
        ranks.into_iter().for_each(|rank| reach[rank].push(regions.len()));
        regions.push(Region { free: cpus.len(), cpus, held: BTreeMap::new() });
    }

    let mut growing: Vec<usize> = (0..masks.len()).collect();
    while !growing.is_empty() {
        growing.retain(|&rank| grow(rank, &reach, &mut regions));
    }

    // Consecutive runs keep a rank on neighbouring cores.
    let mut shares = vec![Vec::new(); masks.len()];
    for region in regions {
        let mut cpus = region.cpus.into_iter();
        for (rank, count) in region.held {
            shares[rank].extend(cpus.by_ref().take(count));
        }
    }
    shares.iter_mut().for_each(|share| share.sort_unstable());
    shares
}

/// Finds `rank` one more CPU, moving other ranks over to free ones if need be: an augmenting path.
fn grow(rank: usize, reach: &[Vec<usize>], regions: &mut [Region]) -> bool {
    // For each region reached: who would take a CPU there, and where it would give one up.
    let mut moves: Vec<Option<(usize, Option<usize>)>> = vec![None; regions.len()];
    let mut queue = VecDeque::from([(rank, None)]);
    while let Some((taker, leaving)) = queue.pop_front() {
        for &at in &reach[taker] {
            if moves[at].is_some() {
                continue;
            }
            moves[at] = Some((taker, leaving));
            if regions[at].free > 0 {
                regions[at].free -= 1;
                let mut at = at;
                while let Some((taker, leaving)) = moves[at] {
                    *regions[at].held.entry(taker).or_default() += 1;
                    let Some(left) = leaving else { break };
                    regions[left].held.entry(taker).and_modify(|count| *count -= 1);
                    at = left;
                }
                return true;
            }
            let holders = regions[at].held.iter().filter(|(_, count)| **count > 0);
            queue.extend(holders.map(|(&holder, _)| (holder, Some(at))));
        }
    }
    false
}

/// How many threads each rank can keep running, given its share and a quota common to all.
///
/// Ranks on one machine are taken to be in one cgroup even if their masks are apart, as they are
/// when a launcher binds them inside a container.
pub(super) fn divide_quota(quota: Option<usize>, shares: &[Vec<Cpu>]) -> Vec<usize> {
    let longest = shares.iter().map(Vec::len).max().unwrap_or(0);
    let turns = (0..longest).flat_map(|n| (0..shares.len()).filter(move |&r| shares[r].len() > n));
    let mut budgets = vec![0; shares.len()];
    turns.take(quota.unwrap_or(usize::MAX)).for_each(|rank| budgets[rank] += 1);
    budgets
}
