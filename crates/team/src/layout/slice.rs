//! Dividing a rank's share among its teams, and a team's slice among its members.
//!
//! Every list of CPUs here is sorted, so that a node's CPUs are adjacent, and so are a core's.

use crate::cut::Cut;
use crate::machine::Cpu;

fn cores(cpus: &[Cpu]) -> Vec<&[Cpu]> {
    cpus.chunk_by(|a, b| a.core == b.core).collect()
}

/// Takes CPUs for `threads` out of a share that has enough for them and for the teams: a whole core
/// each if every thread can have one. They come from the node with the most that no team can use.
pub(super) fn set_aside(
    share: &mut Vec<Cpu>,
    threads: usize,
    workers: usize,
    spread: usize,
) -> Vec<Vec<usize>> {
    let whole = cores(share).len() >= workers * spread + threads;
    let take = |_| {
        let nodes = share.chunk_by(|a, b| a.node == b.node);
        let last = *nodes.max_by_key(|node| node.len() % spread)?.last()?;
        let taken =
            share.extract_if(.., |cpu| if whole { cpu.core == last.core } else { *cpu == last });
        Some(ids(&taken.collect::<Vec<_>>()))
    };
    (0..threads).filter_map(take).collect()
}

/// Disjoint slices of at least `spread` CPUs, one per team, from a share that has enough.
pub(super) fn slices(share: &[Cpu], workers: usize, spread: usize) -> Vec<Vec<Cpu>> {
    let nodes: Vec<&[Cpu]> = share.chunk_by(|a, b| a.node == b.node).collect();
    let core_counts: Vec<usize> = nodes.iter().map(|node| cores(node).len()).collect();

    // Each team goes to the node with room where it gets the most physical cores.
    let mut teams = vec![0; nodes.len()];
    for _ in 0..workers {
        let with_room = (0..nodes.len()).filter(|&n| (teams[n] + 1) * spread <= nodes[n].len());
        let best = with_room.min_by(|&a, &b| {
            ((teams[a] + 1) * core_counts[b]).cmp(&((teams[b] + 1) * core_counts[a]))
        });
        let Some(node) = best else { break };
        teams[node] += 1;
    }

    // Teams that fit in no node are made from what the others can spare.
    let spanning = workers - teams.iter().sum::<usize>();
    let (mut slices, mut spare) = (Vec::with_capacity(workers), Vec::new());
    for (node, teams) in nodes.into_iter().zip(teams) {
        let (used, rest) = node.split_at(if spanning > 0 { teams * spread } else { node.len() });
        slices.extend(deal(used, teams, spread));
        spare.extend_from_slice(rest);
    }
    slices.extend(deal(&spare, spanning, spread));
    slices
}

/// Deals out all of `cpus`, in whole cores if every thread can have one.
fn deal(cpus: &[Cpu], teams: usize, spread: usize) -> Vec<Vec<Cpu>> {
    let mut units = cores(cpus);
    if units.len() < teams * spread {
        units = cpus.chunks(1).collect();
    }
    (0..teams).map(|team| units[Cut::new(units.len(), teams).part(team)].concat()).collect()
}

/// Where each member may run: on a core or CPU of its own if the slice has just enough, and
/// otherwise anywhere in the slice, so that the kernel can steer it round other jobs.
pub(super) fn seats(slice: &[Cpu], spread: usize) -> Vec<Vec<usize>> {
    let mut seats = cores(slice);
    if seats.len() != spread {
        seats = if slice.len() == spread { slice.chunks(1).collect() } else { vec![slice; spread] };
    }
    seats.into_iter().map(ids).collect()
}

pub(super) fn ids(cpus: &[Cpu]) -> Vec<usize> {
    let mut ids: Vec<usize> = cpus.iter().map(|cpu| cpu.id).collect();
    ids.sort_unstable();
    ids
}
