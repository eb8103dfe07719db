//! Seeded mutation tests: a parser is given damaged copies of valid samples.
//!
//! It must give a value or an error. It must not panic, hang, or take memory far beyond the size
//! of its input. Tests with `fuzz` in their names use this. For a longer search:
//!
//! ```text
//! FUZZ_SECONDS=20 cargo test --workspace --features mpi fuzz -- --nocapture
//! ```
//!
//! Case `n` is always the same. An input that fails is left in a file, to become a plain test.

mod heap;
mod mutate;

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, process, thread};

/// A case that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most bytes that a parser may hold at once. Samples have a few thousand.
const MEMORY: usize = 32 << 20;

/// Gives `parse` each sample, and then `cases` mutants, as bytes and as a file that holds them.
/// `parse` says whether it accepted them. `FUZZ_SECONDS` adds cases for that long.
///
/// # Panics
/// If a sample is refused, if no mutant is, or if any makes `parse` panic or take above 32 MiB.
pub fn fuzz(
    name: &str,
    samples: &[impl AsRef<[u8]>],
    cases: u64,
    mut parse: impl FnMut(&[u8], &Path) -> bool,
) {
    let samples = Vec::from_iter(samples.iter().map(AsRef::as_ref));
    let seconds = env::var("FUZZ_SECONDS").map_or(0, |n| n.parse().expect("give whole seconds"));
    let path = env::temp_dir().join(format!("fuzz-{name}-{}", process::id()));
    let mut file = File::create_new(&path).unwrap();
    let mut run = |input: &[u8]| {
        file.rewind().and_then(|()| file.write_all(input)).unwrap();
        file.set_len(input.len() as u64).unwrap();
        match heap::peak(|| catch_unwind(AssertUnwindSafe(|| parse(input, &path)))) {
            (Ok(is_accepted), ..=MEMORY) => Ok(is_accepted),
            (Ok(_), bytes) => Err(format!("it took {bytes} bytes")),
            (Err(panic), _) => Err(text(&*panic).into()),
        }
    };
    for (at, sample) in samples.iter().enumerate() {
        assert_eq!(run(sample), Ok(true), "{name}: sample {at}");
    }

    let (case, began) = (AtomicU64::new(0), Instant::now());
    let (mut accepted, mut failures) = (0, BTreeMap::new());
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel();
        scope.spawn(|| watch(&case, ended, &path));
        while case.load(Relaxed) < cases || began.elapsed().as_secs() < seconds {
            let number = case.fetch_add(1, Relaxed);
            let input = mutate::mutant(&samples, number);
            match run(&input) {
                Ok(is_accepted) => accepted += u64::from(is_accepted),
                // One of each kind is enough.
                Err(why) => {
                    let kind = String::from_iter(why.matches(char::is_alphabetic).take(24));
                    failures.entry(kind).or_insert_with(|| {
                        let kept = path.with_extension(number.to_string());
                        fs::write(&kept, &input).unwrap();
                        format!("{}: {why}", kept.display())
                    });
                }
            }
        }
    });
    fs::remove_file(&path).unwrap();
    let cases = case.into_inner();
    println!("fuzzed {name}: {cases} cases, {accepted} accepted");
    assert!(failures.is_empty(), "{}", Vec::from_iter(failures.into_values()).join("\n"));
    assert!(accepted < cases, "{name} refuses nothing");
}

/// Ends the process if `case` stands still, since a thread cannot be stopped.
fn watch(case: &AtomicU64, ended: Receiver<()>, input: &Path) {
    let mut last = None;
    while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        let now = Some(case.load(Relaxed));
        if std::mem::replace(&mut last, now) == now {
            // The test harness would keep what `eprintln!` wrote.
            _ = writeln!(io::stderr(), "the parser hangs on {}", input.display());
            process::exit(101);
        }
    }
}

/// The value of `parse`, or `None` if it panicked with `cause`.
///
/// This is for bytes that only another rank of the same build writes, whose parsers assert.
pub fn unless_stopped<T>(cause: &str, parse: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                print(info);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(parse));
    IS_EXPECTED.set(false);
    outcome.map_err(|panic| assert_eq!(text(&*panic), cause)).ok()
}

fn text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked")
}
