//! Affinity and sleep, as the kernel reports them.
#![cfg(target_os = "linux")]

use std::panic::catch_unwind;
use std::thread;
use std::time::Duration;

use imbrex_team::{Layout, Machine, Wish, lead};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

mod common;
use common::{fixed, guild};

fn affinity() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

fn members(layout: &Layout, worker: usize) -> Vec<Vec<usize>> {
    lead(&guild(layout), worker, || (), |team| team.run(|| rayon::broadcast(|_| affinity())))
        .unwrap()
}

fn two_cpus() -> Option<(Machine, Vec<usize>)> {
    let machine = Machine::detect();
    let pair = machine.allowed().get(..2).map(<[usize]>::to_vec);
    let pair = pair.filter(|_| machine.quota().is_none_or(|quota| quota >= 2.0));
    if pair.is_none() {
        println!("skipped: this test needs two CPUs");
    }
    Some((machine, pair?))
}

#[test]
fn members_are_pinned_apart_and_the_leader_is_restored() {
    let Some((machine, pair)) = two_cpus() else { return };
    let before = affinity();
    assert_eq!(machine.allowed(), before);
    let layout = Layout::plan(&machine, std::slice::from_ref(&pair), 0, fixed(None, 2)).unwrap();
    let mut seen = members(&layout, 0);
    seen.sort();
    assert_eq!(seen, [[pair[0]], [pair[1]]]);
    assert_eq!(affinity(), before);

    let freed = || {
        layout.unpin();
        affinity()
    };
    let child =
        lead(&guild(&layout), 0, || (), |_| thread::scope(|s| s.spawn(freed).join().unwrap()));
    assert_eq!(child, Ok(pair));

    assert!(catch_unwind(|| lead(&guild(&layout), 0, || (), |_| panic!("body"))).is_err());
    assert_eq!(affinity(), before);
}

#[test]
fn two_ranks_get_different_cpus_and_three_are_not_pinned() {
    let Some((machine, pair)) = two_cpus() else { return };
    let seen = |ranks, me| {
        let layout =
            Layout::plan(&machine, &vec![pair.clone(); ranks], me, fixed(None, 1)).unwrap();
        members(&layout, 0).concat()
    };
    let mut both = [seen(2, 0), seen(2, 1)].concat();
    both.sort();
    assert_eq!(both, pair);
    assert!((0..3).all(|me| seen(3, me) == pair));
}

#[test]
fn a_reserved_thread_is_pinned_away_from_the_workers() {
    let Some((machine, pair)) = two_cpus() else { return };
    let wish = Wish { reserved: 1, ..fixed(None, 1) };
    let layout = Layout::plan(&machine, std::slice::from_ref(&pair), 0, wish).unwrap();
    let pinned = || {
        layout.pin_reserved(0);
        affinity()
    };
    let reserved = thread::scope(|scope| scope.spawn(pinned).join().unwrap());
    let mut both = [reserved, members(&layout, 0).concat()].concat();
    both.sort();
    assert_eq!(both, pair);
}

#[test]
fn a_launchers_binding_is_kept() {
    let Some((_, pair)) = two_cpus() else { return };
    let bound = thread::spawn(move || {
        let mut set = CpuSet::new();
        set.set(pair[1]);
        sched_setaffinity(None, &set).unwrap();
        let machine = Machine::detect();
        let layout = Layout::plan(&machine, &[machine.allowed()], 0, fixed(None, 3)).unwrap();
        assert!(layout.is_crowded() && machine.online().len() >= 2);
        assert_eq!(members(&layout, 0), [[pair[1]]; 3]);
    });
    bound.join().unwrap();
}

#[test]
fn idle_helpers_stop_running_altogether() {
    let machine = Machine::detect();
    for spread in [2, machine.allowed().len() + 1] {
        let layout =
            Layout::plan(&machine, &[machine.allowed()], 0, fixed(Some(1), spread)).unwrap();
        let settles = lead(
            &guild(&layout),
            0,
            || (),
            |team| {
                let ids = team.run(|| rayon::broadcast(|_| gettid().as_raw_nonzero()));
                team.for_each(0..spread, |_| ());
                let status = |id| std::fs::read_to_string(format!("/proc/self/task/{id}/status"));
                let activity = || {
                    let all: String = ids[1..].iter().map(|id| status(id).unwrap()).collect();
                    let wanted =
                        |line: &&str| line.starts_with("State:") || line.contains("ctxt_sw");
                    all.lines().filter(wanted).collect::<String>()
                };
                (0..200).any(|_| {
                    let before = activity();
                    thread::sleep(Duration::from_millis(50));
                    before.matches("(sleeping)").count() == spread - 1 && activity() == before
                })
            },
        );
        assert_eq!(settles, Ok(true));
    }
}
