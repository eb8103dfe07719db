//! One number replays a run.

use crate::probe::{Do, assert_says, call, play, rerun};
use crate::random::{busy_programs, run_program};
use imbrex::{Builder, Error, Result, Seeds};
use std::fs;

/// The trace, and the order of the program's tasks.
fn traced(program: u64, seed: u64) -> (Vec<u8>, Vec<usize>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let order = run_program(program, seed, |builder| builder.trace(&path));
    (fs::read(path).unwrap(), order)
}

fn programs() -> impl Iterator<Item = u64> {
    busy_programs(false).take(8).chain(busy_programs(true).take(4))
}

#[test]
fn a_seed_gives_one_trace_and_another_seed_another() {
    for program in programs() {
        let first = traced(program, 1);
        assert!(first.0.len() > 10_000, "program {program} leaves almost no trace");
        assert!(first == traced(program, 1), "program {program} does not replay");
        let other = traced(program, 2);
        assert!(first.0 != other.0 && first.1 != other.1, "program {program} ignores the seed");
    }
}

#[test]
fn tracing_does_not_change_the_order() {
    for (seed, program) in (0..).zip(programs()) {
        let plain = run_program(program, seed, |builder| builder);
        assert!(plain == traced(program, seed).1, "program {program} with seed {seed}");
    }
}

/// Wrongly takes it that a call comes before those that a later call causes.
fn race(builder: Builder) -> Result<()> {
    let job = Do::All(vec![call(0, Do::Mark('a')), call(2, call(3, call(0, Do::Mark('b'))))]);
    let probes = play(builder, &[(1, job)])?;
    match probes[0].word().as_str() {
        "ab" => Ok(()),
        _ => Err(Error::new(format!("out of order: {:?}.", probes[0].marks))),
    }
}

#[test]
fn seeds_gives_a_command_that_replays_the_failure() {
    let mut runs = 0;
    let counted = |builder| {
        runs += 1;
        race(builder)
    };
    let report = Seeds::new(0..200).ranks([2, 3]).check(counted).unwrap_err().to_string();
    if std::env::var_os("IMBREX_SIM_SEED").is_some() {
        // This is the replay.
        return println!("after {runs} run: {report}");
    }
    assert!(runs > 1, "the first run fails, so a replay would show nothing");
    let (failure, command) = report.split_once("\nreplay it with\n").unwrap();
    let (seed, ranks) = ((runs - 1) / 2, 2 + (runs - 1) % 2);
    assert_says(
        failure,
        &[&format!("seed {seed} fails with IMBREX_RANKS={ranks}"), "out of order"],
    );

    // Cargo would pass the words from `--exact` on to this binary.
    let words: Vec<_> = command.split_whitespace().collect();
    let variables: Vec<_> = words.iter().map_while(|word| word.split_once('=')).collect();
    let arguments = &words[words.iter().position(|&word| word == "--exact").unwrap()..];
    // The failure holds the virtual time of each mark, so no other run gives the same text.
    assert_says(rerun(arguments, &variables), &[&format!("after 1 run: {failure}")]);
}

#[test]
fn seeds_runs_every_pair_and_reports_a_panic() {
    let mut sizes = Vec::new();
    let ranks =
        |builder: Builder| builder.drive(|rt| Ok(rt.ranks())).map(|ranks| sizes.extend(ranks));
    Seeds::new(5..7).check(ranks).unwrap();
    assert_eq!(sizes, [1, 2, 3, 5, 1, 2, 3, 5]);

    let error = Seeds::new(5..7).check(|_| -> Result<()> { panic!("a wrong sum") }).unwrap_err();
    assert_says(error, &["seed 5", "a wrong sum", "IMBREX_SIM_SEED=5 IMBREX_RANKS=1"]);
    assert!(Seeds::new(5..5).check(race).unwrap_err().is_usage());
    assert!(Seeds::new(5..7).ranks([]).check(race).unwrap_err().is_usage());
}
