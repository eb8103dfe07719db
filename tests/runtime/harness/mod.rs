//! Runs a case on every host, with a deadline.

mod folder;
pub(crate) mod os;
mod program;
mod setup;

pub(crate) use folder::Folder;
pub(crate) use program::Program;
pub(crate) use setup::{Host, RANKS, Setup};

use imbrex::Result;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// What counts as a hang. No job here needs more than a small part of it.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) type Body = fn(&Setup) -> Result<()>;
/// A name, and a body that every rank's process runs.
pub(crate) type Case = (&'static str, Body);

/// Lists a module's cases for `mpirun`, and makes each a test on the hosts inside this process.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => { cases![on LOCAL: $($case),+]; };
    (on $hosts:ident: $($case:ident),+ $(,)?) => {
        pub(crate) const CASES: &[$crate::harness::Case] =
            &[$((concat!(module_path!(), "::", stringify!($case)), $case)),+];

        mod local {$(
            #[test]
            fn $case() {
                use $crate::harness::{Host, RANKS, run_locally};
                run_locally(Host::$hosts, &RANKS, super::$case);
            }
        )+}
    };
}

/// Declares an actor that is built from a value of its own type.
macro_rules! actor {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        struct $name { $($field: $type),* }

        impl imbrex::Actor for $name {
            type Init = Self;

            fn new(init: Self, _: &imbrex::Site) -> imbrex::Result<Self> {
                Ok(init)
            }
        }
    };
}

/// Says so past the test runner's capture.
pub(crate) fn skipped(why: &str) {
    let line = format!("skipped in {}: {why}\n", thread::current().name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// The error in `outcome`, which must have all of `words`.
#[track_caller]
pub(crate) fn assert_says<T>(outcome: Result<T>, words: &[&str]) -> imbrex::Error {
    let Err(error) = outcome else { panic!("no error with {words:?}") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
    error
}

/// Whether `happened` came true before the deadline.
pub(crate) fn eventually(deadline: Duration, mut happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !happened() {
        if began.elapsed() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

fn run_here(setup: &Setup, body: Body) -> Result<()> {
    let ((done, outcome), own) = (mpsc::channel(), setup.clone());
    thread::spawn(move || done.send(body(&own)));
    match outcome.recv_timeout(DEADLINE) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Timeout) => panic!("{setup:?} hangs"),
        Err(RecvTimeoutError::Disconnected) => panic!("{setup:?} panicked outside its job"),
    }
}

pub(crate) fn run_locally(hosts: &'static [Host], ranks: &[usize], body: Body) {
    for setup in Setup::local(hosts, ranks) {
        run_here(&setup, body).unwrap_or_else(|error| panic!("{setup:?}: {error}"));
    }
}

/// Runs all of `cases` in one `mpirun`. A failure ends that, so another takes up the next case.
pub(crate) fn run_under_mpi(ranks: usize, shared_memory: bool, cases: &[Case]) {
    const FIRST: &str = "RUNTIME_TEST_FIRST_CASE";
    let program = Program::new(|_| {
        let first = std::env::var(FIRST).map_or(0, |first| first.parse().unwrap());
        let (alive, signs) = mpsc::channel();
        thread::spawn(move || {
            if std::iter::repeat_with(|| signs.recv_timeout(DEADLINE)).find_map(Result::err)
                == Some(RecvTimeoutError::Timeout)
            {
                eprintln!("the case hangs");
                os::kill(std::process::id(), libc::SIGKILL);
            }
        });
        for (number, (_, body)) in cases.iter().enumerate().skip(first) {
            for setup in Setup::layouts(Host::Mpi, ranks) {
                alive.send(()).unwrap();
                println!("begun {number} {setup:?}");
                body(&setup)?;
            }
        }
        println!("finished");
        Ok(())
    });
    let Some(setup) = Setup::mpi(ranks) else { return };
    let (mut first, mut failures) = (0, Vec::new());
    while first < cases.len() {
        let launch = program.on(&setup).env("IMBREX_SHARED_MEMORY", shared_memory);
        let outcome = launch.env(FIRST, first).deadline(10 * DEADLINE).run();
        if outcome.status.success() {
            assert_eq!(outcome.stdout.matches("finished\n").count(), ranks, "{outcome}");
            break;
        }
        // A rank may leave a job, and announce the next, before another rank fails in it.
        let begun: Vec<_> =
            outcome.stdout.lines().filter_map(|line| line.strip_prefix("begun ")).collect();
        let by_all = |line: &&&str| begun.iter().filter(|other| other == line).count() == ranks;
        let last = begun.iter().rfind(by_all).and_then(|line| line.split_once(' '));
        let (number, setup) = last.unwrap_or_else(|| panic!("no case began: {outcome}"));
        let number: usize = number.parse().unwrap();
        failures.push(format!("{} on {setup}:\n{}", cases[number].0, outcome.stderr));
        first = number + 1;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Checks that `body` fails on every host with an error that holds all of `words`, and that as a
/// program it exits with a failure and prints the first of them once.
pub(crate) fn fails(ranks: &[usize], words: &[&str], body: Body) {
    fails_on(Host::LOCAL, ranks, words, body);
}

pub(crate) fn fails_on(hosts: &'static [Host], ranks: &[usize], words: &[&str], body: Body) {
    let program = Program::new(body);
    for setup in Setup::local(hosts, ranks) {
        let Err(error) = run_here(&setup, body) else { panic!("{setup:?} succeeded") };
        let text = error.to_string();
        assert!(words.iter().all(|word| text.contains(word)), "{setup:?}: {words:?} in: {text}");
    }
    for setup in ranks.iter().flat_map(|&ranks| Setup::each_kind_of_process(ranks)) {
        program.on(&setup).run().assert_failed(words);
    }
}
