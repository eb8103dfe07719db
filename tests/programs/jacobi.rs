//! `jacobi` against a plain serial loop.

use crate::run::{Run, run};
use imbrex_kit::jacobi;
use imbrex_kit::npy::Field;

pub(crate) fn checksum(field: &Field) -> String {
    format!("{:016x}", jacobi::checksum(jacobi::inner(&field.data, field.cols)))
}

pub(crate) fn relaxed(mut field: Field, steps: u64) -> Field {
    jacobi::serial(&mut field, steps, None);
    field
}

/// Runs `program` on the standard grid, checks its result, and returns its JSON.
#[track_caller]
pub(crate) fn check(program: Run, size: usize, steps: u64, case: &str) -> serde_json::Value {
    let json = program.flag("--size", size.to_string()).flag("--steps", steps.to_string()).json();
    let expected = checksum(&relaxed(jacobi::grid(size), steps));
    assert_eq!(json["checksum"], expected, "size {size}, {steps} steps, {case}");
    assert_eq!(json["steps"], steps, "{case}");
    json
}

#[test]
fn every_layout_gives_the_serial_checksum() {
    for ranks in [1, 2, 3, 5] {
        for (workers, spread) in [(1, 1), (2, 1), (3, 1), (1, 2), (2, 3)] {
            for (blocks, policy) in
                [1, 2, 5].into_iter().flat_map(|b| [(b, "none"), (b, "remote-first")])
            {
                let layout =
                    format!("RANKS={ranks} WORKERS={workers} SPREAD={spread} POLICY={policy}");
                let program = run(&format!("jacobi --blocks {blocks}")).with(&layout);
                let json = check(program, 37, 12, &format!("{blocks} blocks, {layout}"));
                assert!(json["ranks"] == ranks && json["workers"] == workers, "{layout}: {json}");
            }
        }
    }
}

#[test]
fn every_policy_and_way_of_sharing_cores_gives_the_serial_checksum() {
    let policies = ["stagger", "aggregate", "stagger,aggregate", "remote-first,stagger,aggregate"];
    for (policy, threads) in policies.into_iter().zip([0, 1, 2, 0]) {
        for rest in
            ["SPREAD=auto WORKERS=4", "WORKERS=2 SPREAD=2 LINK=bandwidth=90MB/s,ranks-per-node=2"]
        {
            let layout = format!("RANKS=3 POLICY={policy} COMM_THREADS={threads} {rest}");
            check(run("jacobi --blocks 5").with(&layout), 150, 60, &layout);
        }
    }
    check(run("jacobi --blocks 1").with("SPREAD=auto"), 701, 400, "one block, many trials");
}

#[test]
fn the_simulator_gives_the_serial_checksum() {
    for (seed, layout) in
        ["RANKS=1", "RANKS=5 WORKERS=2", "RANKS=144 SIM_FAULTS=slow-rank,stalled-link"]
            .iter()
            .enumerate()
    {
        check(run("jacobi --blocks 12").with(&format!("SIM_SEED={seed} {layout}")), 50, 30, layout);
    }
}

#[test]
fn large_blocks_are_spread_without_changing_a_bit() {
    for layout in ["WORKERS=1 SPREAD=2", "WORKERS=1 SPREAD=3", "RANKS=2 WORKERS=1 SPREAD=4"] {
        check(run("jacobi --blocks 2").with(layout), 701, 6, layout);
    }
}

#[test]
fn the_emulated_link_changes_nothing() {
    for link in ["latency=300us", "bandwidth=2MB/s", "latency=50us,bandwidth=1GB/s"] {
        for ranks in [1, 2, 3, 5] {
            for rest in ["WORKERS=1 POLICY=none", "WORKERS=2 POLICY=remote-first"] {
                let layout = format!("RANKS={ranks} LINK={link} {rest}");
                check(run("jacobi --blocks 4").with(&layout), 50, 15, &layout);
            }
        }
    }
}

#[test]
fn edge_sizes_give_the_serial_checksum() {
    for (size, blocks, steps) in
        [(1, 1, 3), (1, 4, 3), (3, 100, 5), (7, 7, 9), (9, 8, 1), (20, 3, 0)]
    {
        for layout in ["WORKERS=1", "RANKS=3 WORKERS=2"] {
            check(run(&format!("jacobi --blocks {blocks}")).with(layout), size, steps, layout);
        }
    }
}

/// Runs `start(flags)` until the grid settles, and returns the step at which it stopped.
#[track_caller]
pub(crate) fn settle(start: impl FnOnce(&str) -> Run) -> u64 {
    let json = start("--size 14 --steps 100000 --tolerance 1e-5").json();
    let steps = json["steps"].as_u64().unwrap();
    assert_eq!(json["checksum"], checksum(&relaxed(jacobi::grid(14), steps)));
    // Every tenth step is measured, and the run ends ten steps after the first that passes.
    let first = jacobi::serial(&mut jacobi::grid(14), 100_000, Some(1e-5)).steps;
    assert_eq!(steps, (first - 1).next_multiple_of(10) + 11);
    steps
}

#[test]
fn a_tolerance_stops_every_layout_at_the_same_step() {
    let stops = [
        (1, "WORKERS=1"),
        (3, "WORKERS=2 POLICY=none"),
        (2, "WORKERS=1 SPREAD=3"),
        (2, "RANKS=5"),
        (5, "RANKS=3 WORKERS=2"),
        (4, "RANKS=2 LINK=latency=100us"),
    ]
    .map(|(blocks, layout)| {
        settle(|flags| run(&format!("jacobi --blocks {blocks} {flags}")).with(layout))
    });
    assert_eq!(stops, [stops[0]; 6]);
}

#[test]
fn the_step_limit_holds_under_a_tolerance_that_is_never_met() {
    for steps in [1, 10, 11, 25] {
        check(run("jacobi --blocks 3 --tolerance 0").with("RANKS=2"), 14, steps, "tolerance 0");
    }
}
