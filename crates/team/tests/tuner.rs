//! The tuner, on modelled nodes with seeded noise and drift.

#[path = "../benches/tuner/model.rs"]
mod model;

use std::collections::HashSet;
use std::time::Duration;

use imbrex_team::{Mode, Tuner};
use model::{NODES, Node, Run, WORKLOADS, Workload};

const SEEDS: u64 = 40;
/// It has three modes.
const SMALL: Node = Node { cores: 2, numa: 1 };

/// Whether the run holds the best mode, or one that its noise cannot tell from it.
fn is_settled(run: &Run, node: Node, load: &Workload) -> bool {
    node.step(load, run.tuner.best()) < 1.03 * node.step(load, node.best(load))
}

#[test]
fn it_ends_on_the_best_mode_and_loses_little_on_the_way() {
    for node in NODES {
        let bests: HashSet<_> = WORKLOADS.iter().map(|load| node.best(load)).collect();
        assert!(bests.len() >= 3);
    }
    for node in [SMALL, NODES[0], NODES[1]] {
        for load in &WORKLOADS {
            let (mut mean, mut settled) = (0.0, 0);
            for seed in 0..SEEDS {
                let mut run = Run::new(node, seed);
                mean += run.advance(load, 2.5) / SEEDS as f64;
                settled += u64::from(is_settled(&run, node, load));
            }
            let case = format!("{} on {}: {mean}, {settled}", load.name, node.cores);
            assert!(mean < 1.05 && settled >= SEEDS * 9 / 10, "{case}");
        }
    }
}

#[test]
fn it_follows_a_change_of_workload() {
    let node = NODES[0];
    // The last change moves the holder's pace no more than drift does, so only a retrial finds it.
    for (from, to, seconds) in [(0, 2, 3.0), (2, 1, 3.0), (3, 0, 3.0), (1, 2, 3.0), (1, 3, 60.0)] {
        let follows = |&seed: &u64| {
            let mut run = Run::new(node, seed);
            run.advance(&WORKLOADS[from], 30.0);
            run.advance(&WORKLOADS[to], seconds);
            is_settled(&run, node, &WORKLOADS[to])
        };
        let followed = (0..SEEDS).filter(follows).count() as u64;
        assert!(followed >= SEEDS * 9 / 10, "from {from} to {to}: {followed}");
    }
}

/// Runs `waves` of 10 ms without noise, and counts those spent on trials.
fn trials(tuner: &mut Tuner, waves: usize, steps: [u64; 3]) -> usize {
    let mut wave = || {
        let (mode, best) = (tuner.mode(), tuner.best());
        tuner.observe(steps[mode.code() as usize], Duration::from_millis(10));
        mode != best
    };
    (0..waves).filter(|_| wave()).count()
}

#[test]
fn exploring_shrinks_but_never_stops() {
    let mut tuner = Tuner::new(&SMALL.modes());
    let [early, late] = [300, 30_000].map(|waves| trials(&mut tuner, waves, [98, 100, 50]));
    assert!(early < 20 && late < 150, "{early} and {late} trials");
    assert_eq!(tuner.best().to_string(), "helping");
    // The holder's pace gives no sign of this change.
    trials(&mut tuner, 10_000, [98, 100, 150]);
    assert_eq!(tuner.best().to_string(), "teams of 2");
}

#[test]
fn a_far_slower_mode_gets_one_wave() {
    assert_eq!(trials(&mut Tuner::new(&SMALL.modes()), 30, [50, 100, 50]), 2);
}

#[test]
fn odd_input_is_harmless() {
    let second = Duration::from_secs(1);
    for (codes, first) in [(&[][..], 0), (&[4], 4), (&[4, 1, 0, 4], 1)] {
        let modes: Vec<_> = codes.iter().copied().map(Mode::from_code).collect();
        let mut tuner = Tuner::new(&modes);
        assert_eq!(tuner.mode().code(), first);
        let waves =
            [(0, second), (8, Duration::ZERO), (u64::MAX, second), (1, Duration::MAX), (8, second)];
        for (steps, took) in waves.into_iter().cycle().take(200) {
            let mode = tuner.observe(steps, took);
            assert!(modes.contains(&mode) || (modes.is_empty() && mode.code() == 0));
        }
    }
}
