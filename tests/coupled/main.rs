//! Two separately built programs under one `mpirun`.

mod launch;

use launch::{example, fails, mpirun, reports};
use std::process::Command;

/// Far more than fits into the channel, so the detector has to wait for the analyser.
const DETECTOR: &str = "detector --hits 60000";

/// Checks a job that detects `thousands` × 1,000 hits, and returns the ranks of the two programs.
#[track_caller]
fn check(command: &mut Command, thousands: u64) -> [u64; 2] {
    let [detector, analyser] = reports(command, ["detector", "analyser"]);
    let [sent, held_back] = ["sent", "held_back"].map(|name| detector[name].as_u64().unwrap());
    assert_eq!(sent + held_back, thousands * 1000);
    assert_eq!(analyser["received"], sent);
    assert_eq!(analyser["strong"], thousands * 100);
    assert_eq!(analyser["energy"], thousands * (900..1000).sum::<u64>());
    assert!(held_back > 0 || thousands == 0, "the detector was not steered");
    [detector, analyser].map(|report| report["ranks"].as_u64().unwrap())
}

#[test]
fn totals_are_exact_in_either_order_and_at_any_size() {
    assert_eq!(check(&mut mpirun(&[(2, DETECTOR), (1, "analyser")]), 60), [2, 1]);
    assert_eq!(check(&mut mpirun(&[(3, "analyser"), (1, DETECTOR)]), 60), [1, 3]);
    assert_eq!(check(&mut mpirun(&[(1, "analyser"), (1, "detector --hits 0")]), 0), [1, 1]);
}

#[test]
fn each_program_has_its_own_workers_and_trace() {
    let folder = tempfile::tempdir().unwrap();
    let detector = format!("IMBREX_WORKERS=2 {DETECTOR}");
    let mut command = mpirun(&[(2, "IMBREX_WORKERS=3 analyser"), (2, &detector)]);
    command.env("IMBREX_TRACE", folder.path().join("run.trace")).env("IMBREX_COMM_THREADS", "1");
    check(&mut command, 60);
    for name in ["run.analyser.trace", "run.detector.trace"] {
        assert!(folder.path().join(name).metadata().unwrap().len() > 0);
    }
}

#[test]
fn streams_can_be_run_again_but_only_by_both() {
    let detector = format!("{DETECTOR} --runs 3");
    check(&mut mpirun(&[(1, &detector), (2, "analyser --runs 3")]), 180);
    let unequal = mpirun(&[(1, DETECTOR), (1, "analyser --runs 2")]);
    fails(unequal, 1, &["`detector` has ended without starting its streams again"]);
}

#[test]
fn types_that_differ_are_both_shown() {
    let hit = |energy| format!("Hit {{ number: u64, cell: [u16; 2], energy: {energy} }}");
    fails(mpirun(&[(2, DETECTOR), (2, "analyser --outdated")]), 2, &[&hit("u32"), &hit("f32")]);
}

#[test]
fn programs_that_cannot_be_coupled_are_refused() {
    fails(mpirun(&[(1, "hello"), (2, DETECTOR)]), 2, &["`hello` neither imports nor exports"]);
    fails(mpirun(&[(1, "hello"), (1, "race")]), 2, &["built from different code"]);
    let policies = mpirun(&[(1, DETECTOR), (1, "IMBREX_POLICY=none analyser")]);
    fails(policies, 2, &["`analyser` has IMBREX_POLICY=none"]);
}

#[test]
fn a_channel_needs_a_partner() {
    let cause = "needs one other program";
    fails(mpirun(&[(1, DETECTOR), (1, "analyser --channel tracks")]), 2, &[cause]);
    for name in ["detector", "analyser"] {
        fails(Command::new(example(name)), 2, &[cause, "mpirun -n 2 detector : -n 1 analyser"]);
    }
}

#[test]
fn a_consumer_that_fails_or_leaves_ends_both_programs() {
    let failing = mpirun(&[(1, DETECTOR), (2, "analyser --fail-after 100")]);
    fails(failing, 1, &["error: analyser:", "--fail-after"]);
    let leaving = mpirun(&[(1, "analyser --leave-after 100"), (2, DETECTOR)]);
    fails(leaving, 1, &["error: detector:", "\"hits\""]);
}
