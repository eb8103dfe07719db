//! The planner, on made-up machines.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Layout, Spread, Wish, share};
use crate::Mode;
use crate::machine::{Cpu, Machine};

/// Numbered as Linux does: one CPU of every core, and then their siblings.
fn machine(nodes: usize, cores_per_node: usize, smt: usize) -> Machine {
    let cores = nodes * cores_per_node;
    let cpu = |id| Cpu { node: id % cores / cores_per_node, core: id % cores, id };
    Machine {
        online: (0..cores * smt).map(cpu).collect(),
        allowed: (0..cores * smt).collect(),
        cpuset: None,
        quota: None,
        can_pin: false,
    }
}

fn masks(ranges: &[Range<usize>]) -> Vec<Vec<usize>> {
    ranges.iter().map(|range| range.clone().collect()).collect()
}

fn fixed(workers: Option<usize>, spread: usize) -> Wish {
    Wish { workers, spread: Spread::Fixed(spread), reserved: 0 }
}

fn wishing(machine: &Machine, spread: Spread, workers: Option<usize>, reserved: usize) -> Layout {
    Layout::plan(machine, &[machine.allowed()], 0, Wish { workers, spread, reserved }).unwrap()
}

fn alone(machine: &Machine, workers: Option<usize>, spread: usize) -> Layout {
    Layout::plan(machine, &[machine.allowed()], 0, fixed(workers, spread)).unwrap()
}

fn all(m: &Machine, masks: &[Vec<usize>], workers: Option<usize>, spread: usize) -> Vec<Layout> {
    (0..masks.len()).map(|me| Layout::plan(m, masks, me, fixed(workers, spread)).unwrap()).collect()
}

fn seats(layout: &Layout) -> Vec<&[usize]> {
    let team = |worker| (0..layout.spread()).map(move |m| layout.cpus(worker, m).unwrap());
    (0..layout.workers()).flat_map(team).collect()
}

fn shares(layouts: &[Layout]) -> Vec<&[usize]> {
    layouts.iter().map(Layout::share).collect()
}

#[test]
fn a_full_machine_has_one_thread_per_cpu_and_teams_own_whole_cores() {
    let layout = alone(&machine(2, 2, 2), None, 4);
    assert_eq!(seats(&layout), [[0], [4], [1], [5], [2], [6], [3], [7]]);
    assert!(!layout.is_crowded() && layout.warnings().is_empty());
    assert_eq!((layout.cpus(2, 0), layout.cpus(0, 4)), (None, None));
}

#[test]
fn physical_cores_come_before_siblings() {
    assert_eq!(seats(&alone(&machine(2, 2, 2), Some(2), 2)), [[0, 4], [1, 5], [2, 6], [3, 7]]);
    let seats_of_three: [&[usize]; 3] = [&[0, 2], &[1], &[3]];
    assert_eq!(seats(&alone(&machine(1, 2, 2), Some(3), 1)), seats_of_three);
}

#[test]
fn a_small_job_floats_in_its_slices() {
    let (low, high) = ([0, 1, 2, 3], [4, 5, 6, 7]);
    assert_eq!(seats(&alone(&machine(1, 8, 1), Some(2), 2)), [low, low, high, high]);
    assert_eq!(seats(&alone(&machine(2, 4, 1), Some(2), 1)), [low, high]);
}

#[test]
fn only_teams_that_fit_no_node_span_and_are_reported() {
    let layout = alone(&machine(2, 3, 1), None, 2);
    assert_eq!(seats(&layout), [[0], [1], [3], [4], [2], [5]]);
    assert!(layout.warnings()[0].starts_with("1 of 3 teams of 2 span NUMA"));
    assert!(alone(&machine(2, 3, 1), Some(2), 2).warnings().is_empty());
    assert!(alone(&machine(1, 8, 1), None, 3).warnings()[0].contains("2 of this rank's 8"));
}

#[test]
fn ranks_with_one_mask_get_a_node_each() {
    let layouts = all(&machine(4, 1, 2), &masks(&[0..8, 0..8, 0..8, 0..8]), None, 1);
    assert_eq!(shares(&layouts), [[0, 4], [1, 5], [2, 6], [3, 7]]);
}

#[test]
fn partly_overlapping_masks_are_divided_evenly() {
    let m = machine(1, 6, 1);
    assert_eq!(shares(&all(&m, &masks(&[0..4, 2..6]), None, 1)), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(shares(&all(&m, &masks(&[0..3, 0..2, 0..1]), None, 1)), [[2], [1], [0]]);
}

#[test]
fn crowding_unpins_the_ranks_that_it_touches() {
    let layouts = all(&machine(1, 4, 1), &masks(&[0..2, 0..2, 0..2, 2..4]), None, 1);
    for layout in &layouts[..3] {
        assert!(layout.is_crowded());
        assert_eq!(seats(layout), [[0, 1]]);
    }
    assert_eq!(seats(&layouts[3]), [[2], [3]]);
    assert!(alone(&machine(1, 2, 1), None, 3).is_crowded());
}

#[test]
fn the_quota_is_divided_and_rounded_down() {
    let mut m = machine(1, 16, 1);
    m.quota = Some(5.5);
    for masks in [masks(&[0..16, 0..16]), masks(&[0..8, 8..16])] {
        let layouts = all(&m, &masks, None, 1);
        assert_eq!(layouts.iter().map(Layout::workers).collect::<Vec<_>>(), [3, 2]);
        assert_eq!(seats(&layouts[1]), [[8, 9, 10, 11], [12, 13, 14, 15]]);
    }
    assert!(alone(&m, Some(6), 1).is_crowded());
    m.quota = Some(0.25);
    assert_eq!(alone(&m, None, 1).workers(), 1);
}

#[test]
fn a_binding_that_idles_cores_is_reported_only_if_it_can_be_mended() {
    let (free, bound) = (machine(1, 8, 2), [vec![0, 8], vec![1, 9]]);
    let warnings = |m: &Machine, workers| all(m, &bound, workers, 1)[0].warnings().join("\n");
    for part in ["6 of its 8 cores", "--bind-to none", "--map-by slot:PE=4"] {
        assert!(warnings(&free, None).contains(part) && warnings(&free, Some(4)).contains(part));
    }
    assert_eq!(warnings(&free, Some(2)), "");
    assert_eq!(warnings(&Machine { cpuset: Some(vec![0, 1, 8, 9]), ..free.clone() }, None), "");
    assert_eq!(warnings(&Machine { quota: Some(4.0), ..free }, None), "");
}

#[test]
fn absurd_requests_name_the_fix() {
    let m = machine(1, 2, 1);
    let error = |masks: &[Vec<usize>], me, workers, spread| {
        Layout::plan(&m, masks, me, fixed(workers, spread)).unwrap_err().to_string()
    };
    let one = [m.allowed()];
    assert!(error(&one, 0, Some(0), 1).contains("IMBREX_WORKERS"));
    assert!(error(&one, 0, None, 0).contains("IMBREX_SPREAD"));
    for (workers, spread) in [(None, 4097), (Some(65), 64), (Some(usize::MAX), 2)] {
        assert!(error(&one, 0, workers, spread).contains("at most 4096"));
    }
    assert!(error(&one, 1, None, 1).contains("no CPU mask"));
    assert!(error(&[vec![0], vec![]], 0, None, 1).contains("position 1 is empty"));
    assert_eq!(alone(&m, Some(64), 64).workers(), 64);
    let greedy = Wish { reserved: usize::MAX, ..fixed(None, 1) };
    let error = Layout::plan(&m, &one, 0, greedy).unwrap_err().to_string();
    assert!(error.contains("fewer communication threads"));
}

#[test]
fn reserved_threads_get_cores_of_their_own_or_crowd_the_rank() {
    let one = Spread::Fixed(1);
    let layout = wishing(&machine(1, 4, 1), one, None, 2);
    assert_eq!(seats(&layout), [[0], [1]]);
    let reserved = [0, 1, 2].map(|thread| layout.reserved_cpus(thread));
    assert_eq!(reserved, [Some(&[3][..]), Some(&[2]), None]);
    assert!(!layout.is_crowded() && layout.share().len() == 4);

    let smt = machine(1, 3, 2);
    assert_eq!(wishing(&smt, one, Some(2), 1).reserved_cpus(0), Some(&[2, 5][..]));
    let full = wishing(&smt, one, None, 1);
    assert_eq!((full.workers(), full.reserved_cpus(0)), (5, Some(&[5][..])));

    let pairs = wishing(&machine(2, 3, 1), Spread::Fixed(2), None, 2);
    assert_eq!(seats(&pairs), [[0], [1], [3], [4]]);

    for (workers, reserved, expected) in [(None, 2, 1), (None, 9, 1), (Some(2), 1, 2)] {
        let layout = wishing(&machine(1, 2, 1), one, workers, reserved);
        assert!(layout.is_crowded() && layout.workers() == expected);
        assert_eq!(layout.reserved_cpus(0), Some(&[0, 1][..]));
    }
}

#[test]
fn auto_makes_every_core_a_scheduler_and_keeps_groups_inside_nodes() {
    let codes = |nodes, cores, reserved| {
        let layout = wishing(&machine(nodes, cores, 1), Spread::Auto, None, reserved);
        assert!(layout.is_auto());
        assert_eq!((layout.workers(), layout.spread()), (nodes * cores - reserved, 1));
        Mode::choices(&layout).into_iter().map(Mode::code).collect::<Vec<_>>()
    };
    assert_eq!(codes(1, 1, 0), [0]);
    assert_eq!(codes(1, 2, 0), [0, 1, 2]);
    assert_eq!(codes(2, 6, 0), [0, 1, 2, 3, 6]);
    assert_eq!(codes(2, 8, 1), [0, 1, 3, 5, 15]);
    assert_eq!(codes(1, 64, 0), [0, 1, 2, 4, 8, 16, 32]);
    assert_eq!(codes(1, 37, 0), [0, 1]);
}

/// A machine, and masks on it that are whole or random, unsorted and with repeats.
fn jobs() -> impl Strategy<Value = (Machine, Vec<Vec<usize>>)> {
    (1..=4usize, 1..=6usize, 1..=2usize).prop_flat_map(|(nodes, cores, smt)| {
        let m = machine(nodes, cores, smt);
        let n = m.online.len();
        let mask = prop_oneof![Just(m.allowed()), prop::collection::vec(0..n, 1..=n)];
        (Just(m), prop::collection::vec(mask, 1..=5))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// By Hall's theorem, the smallest share can be no larger than this, and need be no smaller.
    #[test]
    fn the_smallest_share_is_as_large_as_the_masks_permit((m, masks) in jobs()) {
        let cpus_per_rank = |subset: u32| {
            let chosen = (0..masks.len()).filter(|rank| subset >> rank & 1 == 1);
            let union: BTreeSet<_> = chosen.flat_map(|rank| &masks[rank]).collect();
            union.len() / subset.count_ones() as usize
        };
        let shares = share::divide_cpus(&m, &masks);
        let bound = (1..1 << masks.len()).map(cpus_per_rank).min();
        prop_assert_eq!(shares.iter().map(Vec::len).min(), bound);
        let union: BTreeSet<_> = masks.iter().flatten().collect();
        prop_assert_eq!(shares.concat().len(), union.len());
    }

    #[test]
    fn teams_keep_to_their_masks_apart_and_inside_nodes(
        (m, masks) in jobs(),
        quota in prop::option::weighted(0.3, 1..24usize),
        workers in prop::option::of(1..4usize),
        spread in 1..5usize,
    ) {
        let m = Machine { quota: quota.map(|cpus| cpus as f64), ..m };
        let (mut taken, mut threads) = (BTreeSet::new(), 0);
        for (layout, mask) in all(&m, &masks, workers, spread).iter().zip(&masks) {
            prop_assert!(layout.share().iter().all(|cpu| mask.contains(cpu)));
            prop_assert!(seats(layout).concat().iter().all(|cpu| layout.share().contains(cpu)));
            prop_assert!(workers.is_none_or(|workers| workers == layout.workers()));
            if layout.is_crowded() {
                continue;
            }
            if workers.is_none() && quota.is_none() {
                prop_assert_eq!(layout.workers(), layout.share().len() / spread);
            }
            threads += layout.workers() * spread;
            let mut inside = 0;
            for team in seats(layout).chunks(spread) {
                let cpus: BTreeSet<usize> = team.concat().into_iter().collect();
                prop_assert!(cpus.len() >= spread);
                prop_assert!(cpus.iter().all(|&cpu| taken.insert(cpu)));
                let nodes: BTreeSet<_> = cpus.iter().map(|&cpu| m.cpu(cpu).node).collect();
                inside += usize::from(nodes.len() == 1);
            }
            let in_node = |node| layout.share().iter().filter(|&&c| m.cpu(c).node == node).count();
            let room: usize = (0..4).map(|node| in_node(node) / spread).sum();
            prop_assert_eq!(inside, room.min(layout.workers()));
        }
        prop_assert!(quota.is_none_or(|quota| threads <= quota));
    }
}
