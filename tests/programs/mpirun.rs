//! The programs under `mpirun`.

use crate::jacobi::{check, settle};
use crate::run::{mpirun, run};
use crate::{cg, checkpoints, fields, interruptions, monitor, particles, sssp};

const RANKS: [usize; 4] = [1, 2, 3, 5];

#[test]
fn jacobi_gives_the_serial_checksum() {
    for ranks in RANKS {
        for (blocks, layout) in [
            (5, ""),
            (2, "WORKERS=2 POLICY=none"),
            (3, "WORKERS=2 SPREAD=auto COMM_THREADS=2"),
            (4, "WORKERS=1 SPREAD=2 LINK=latency=100us,bandwidth=50MB/s"),
        ] {
            let program = mpirun(ranks, &format!("jacobi --blocks {blocks}")).with(layout);
            let json = check(program, 37, 12, &format!("{ranks} ranks, {blocks} blocks, {layout}"));
            assert_eq!(json["ranks"], ranks);
        }
    }
}

#[test]
fn jacobi_handles_edge_sizes_and_long_halos() {
    for (size, blocks, steps) in [(2, 9, 4), (20, 1, 4), (20, 3, 0), (1301, 2, 3)] {
        check(mpirun(3, &format!("jacobi --blocks {blocks}")), size, steps, "3 ranks");
    }
}

#[test]
fn the_baseline_gives_the_serial_checksum() {
    for exchange in ["blocking", "nonblocking"] {
        let line = format!("jacobi_mpi --exchange {exchange}");
        check(run(&line), 301, 5, exchange);
        // Among them are ranks with one row and with none, and halos too long to be sent eagerly.
        for (ranks, size, steps) in [(1, 37, 12), (2, 1301, 3), (2, 9, 0), (3, 37, 12), (5, 3, 6)] {
            assert_eq!(check(mpirun(ranks, &line), size, steps, exchange)["ranks"], ranks);
        }
    }
}

#[test]
fn a_field_goes_in_and_comes_out_relaxed() {
    for ranks in [2, 5] {
        fields::round_trip(|line| mpirun(ranks, line));
    }
}

#[test]
fn a_tolerance_stops_at_the_same_step_as_alone() {
    let alone = settle(|flags| run(&format!("jacobi {flags}")));
    for ranks in [2, 5] {
        assert_eq!(settle(|flags| mpirun(ranks, &format!("jacobi --blocks 2 {flags}"))), alone);
    }
}

#[test]
fn a_restart_changes_ranks_and_transport() {
    let alone = |ranks: usize, line: &str| run(line).with(&format!("RANKS={ranks}"));
    checkpoints::relay(&[
        &|line| mpirun(3, line),
        &|line| mpirun(2, line).with("BALANCE=rotate"),
        &|line| mpirun(5, line),
        &|line| alone(3, line),
        &|line| mpirun(2, line),
    ]);
}

#[test]
fn a_damaged_part_on_another_rank_is_named_once() {
    checkpoints::falls_back(checkpoints::flip, "part-00002", |line| mpirun(2, line));
}

#[test]
fn a_warning_to_the_launcher_saves_and_ends_the_run() {
    interruptions::warn(libc::SIGUSR1, |line| mpirun(3, line));
}

#[test]
fn particles_give_the_serial_checksum() {
    let moved = particles::check(mpirun(3, "particles --blocks 3").with("BALANCE=rotate"), 400, 10);
    assert!(moved > 0);
    particles::check(mpirun(2, "particles --blocks 4"), 3000, 10);
    let decoupled = mpirun(3, "particles --blocks 4 --exchange decoupled");
    assert!(particles::check(decoupled.with("BALANCE=rotate"), 400, 10) > 0);
}

#[test]
fn cg_gives_the_same_bits_as_alone() {
    let alone = cg::answer(run("cg --poisson 8 --blocks 5"));
    for (ranks, mode) in [(2, "overlapped"), (3, "decoupled --share 0.3")] {
        let line = format!("cg --poisson 8 --blocks 5 --mode {mode}");
        assert_eq!(cg::answer(mpirun(ranks, &line)), alone, "{mode}");
    }
}

#[test]
fn the_monitor_steers_other_ranks() {
    monitor::steers(mpirun(2, monitor::SMALL), 500);
}

#[test]
fn sssp_agrees_with_dijkstra() {
    for ranks in [2, 3] {
        assert!(sssp::check(mpirun(ranks, "sssp"), 7, 400, ("real", "general", "\r\n"), 1) > 200);
    }
}

#[test]
fn both_pingpongs_report_once() {
    for name in ["pingpong", "pingpong_mpi"] {
        for (ranks, bytes) in [(2, 0), (2, 1 << 20), (3, 8)] {
            let json = mpirun(ranks, &format!("{name} --bytes {bytes} --rounds 20")).json();
            assert!(
                json["round_trip_us"].as_f64().unwrap() > 0.0 && json["ranks"] == ranks,
                "{json}"
            );
        }
    }
}

#[test]
fn greetings_and_help_are_printed_once() {
    let text = mpirun(3, "hello --actors 3").with("WORKERS=1").succeeds();
    assert_eq!(text.lines().count(), 3, "{text}");
    assert!(text.lines().zip(0..).all(|(line, k)| line.contains(&format!("rank {k}"))), "{text}");
    assert_eq!(mpirun(3, "jacobi --help").succeeds().matches("Usage:").count(), 1);
}

#[test]
fn bad_flags_are_refused_once() {
    mpirun(3, "jacobi --blocks 0").refuses("--blocks");
    mpirun(3, "jacobi_mpi --exchange eager").refuses("--exchange");
}

#[test]
fn bad_files_are_refused_once() {
    mpirun(3, "jacobi --input no-such-field.npy").refuses("no-such-field.npy");
    mpirun(2, "sssp --input no-such-graph.mtx").refuses("no-such-graph.mtx");
}

#[test]
fn bad_settings_are_refused_once() {
    mpirun(3, "jacobi").with("WORKER=2").refuses("IMBREX_WORKERS");
    mpirun(1, "hello").with("POLICY=fastest").refuses("remote-first");
}
