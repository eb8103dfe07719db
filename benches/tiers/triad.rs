//! STREAM's triad through a tiered array and through a `Vec`, from the same source text.
//!
//! Three runs take turns: the array, and a `Vec` twice. The ratio of those two is the noise. Each
//! run has new arrays, so that none keeps a lucky place in the caches.

use imbrex::memory::{Placement, Tiered};
use imbrex::{Builder, Error, Result};
use imbrex_kit::bench::{self, Plan, Scores, Target, Unit};
use imbrex_kit::{jacobi, program};
use imbrex_memory::Profile;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

const SCALE: f64 = 3.0;

/// What the triad runs on.
trait Store: Sized {
    fn make(name: &str, len: usize, value: impl Fn(usize) -> f64 + Sync) -> Result<Self>;
    fn by_iterator(a: &mut Self, b: &Self, c: &Self);
    fn by_index(a: &mut Self, b: &Self, c: &Self);
    fn checksum(&self) -> u64;
}

macro_rules! kernels {
    () => {
        #[inline(never)]
        fn by_iterator(a: &mut Self, b: &Self, c: &Self) {
            for ((a, b), c) in a.iter_mut().zip(b.iter()).zip(c.iter()) {
                *a = b + SCALE * c;
            }
        }

        #[inline(never)]
        fn by_index(a: &mut Self, b: &Self, c: &Self) {
            for i in 0..a.len() {
                a[i] = b[i] + SCALE * c[i];
            }
        }

        fn checksum(&self) -> u64 {
            jacobi::checksum(self.iter())
        }
    };
}

impl Store for Vec<f64> {
    fn make(_: &str, len: usize, value: impl Fn(usize) -> f64 + Sync) -> Result<Self> {
        Ok((0..len).map(value).collect())
    }

    kernels!();
}

impl Store for Tiered<f64> {
    fn make(name: &str, len: usize, value: impl Fn(usize) -> f64 + Sync) -> Result<Self> {
        Self::from_fn(name, len, Placement::Anywhere, value).map_err(Error::new)
    }

    kernels!();
}

#[derive(Clone, Copy)]
struct Case {
    len: usize,
    /// The passes that are timed, after one that is not.
    passes: usize,
    indexed: bool,
}

impl Case {
    /// The seconds of one pass, and the result's checksum.
    fn run<S: Store>(self) -> Result<(f64, u64)> {
        let mut a = S::make("a", self.len, |_| 1.0)?;
        let b = S::make("b", self.len, |i| i as f64)?;
        let c = S::make("c", self.len, |i| (i % 7) as f64)?;
        let kernel = if self.indexed { S::by_index } else { S::by_iterator };
        let mut pass = || kernel(black_box(&mut a), black_box(&b), black_box(&c));
        pass();
        let began = Instant::now();
        (0..self.passes).for_each(|_| pass());
        Ok((began.elapsed().as_secs_f64() / self.passes as f64, a.checksum()))
    }

    fn score(self, name: &str, repeats: u32, profiling: bool, scores: &mut Scores) {
        let rounds = bench::interleave(repeats, &["Tiered", "Vec", "Vec again"], |&store| {
            if store == "Tiered" { self.run::<Tiered<f64>>() } else { self.run::<Vec<f64>>() }
        });
        let times = [0, 1, 2].map(|k| rounds.samples(k, |&seconds| seconds));
        if profiling {
            let (name, target) = (format!("{name}: time, profiling on"), Target::AtMost(5.0));
            scores.ratio(&name, Unit::Seconds, &times[0], ("Vec", &times[1]), target);
        } else {
            let [ours, vec, again] = times.map(|times| times.map(|t| 24.0 * self.len as f64 / t));
            for (what, subject, target) in [
                ("profiling off", &ours, Target::AtLeast(0.98)),
                ("Vec (noise)", &again, Target::None),
            ] {
                let name = format!("{name}: rate, {what}");
                scores.ratio(&name, Unit::BytesPerSecond, subject, ("Vec", &vec), target);
            }
        }
    }
}

pub(crate) fn compare(plan: &Plan, _: &Path) -> Result<()> {
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let profile = folder.path().join("profile.json");
    // Each has an array's length, the timed passes and the repeats.
    let sizes = [
        ("in memory", plan.sized(1 << 23, 1 << 14), plan.sized(4, 1), 15),
        ("in cache", 1 << 13, plan.sized(2000, 1), 45),
    ];
    let mut scores = Scores::default();
    for profiling in [false, true] {
        let builder = Builder::new().workers(1);
        let builder = if profiling { builder.memory_profile(&profile) } else { builder };
        builder.drive(|_| {
            for (place, len, passes, repeats) in sizes {
                let repeats = plan.repeats(if profiling { repeats / 5 * 2 } else { repeats });
                for (style, indexed) in [("iterators", false), ("a[i]", true)] {
                    let size = Unit::Bytes.show(24.0 * len as f64);
                    let name = format!("{style}, {place} ({size})");
                    Case { len, passes, indexed }.score(&name, repeats, profiling, &mut scores);
                }
            }
            Ok(())
        })?;
    }
    let objects = Profile::load(&profile).map_err(Error::new)?.objects;
    if !objects.iter().any(|object| object.name == "a" && object.writes > 0) {
        return Err(Error::new("profiling was on, but it saw no writes to `a`"));
    }
    plan.heading("Triad through a tiered array, on one core of real hardware");
    program::line(format_args!(
        "{scores}\nA rate counts 24 bytes for each element. Vec against Vec is the least that this \
         bench can tell apart."
    ));
    Ok(())
}
