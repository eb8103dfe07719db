//! The bandwidth and latency of each tier, by size, pattern and thread count.

use imbrex::memory::{Machine, Placement, Tiered};
use imbrex::{Actor, Builder, Cx, Error, Handle, Result, Shape, Site, Team, kind};
use imbrex_kit::bench::{self, Plan, Rounds, Table, Unit, mix};
use imbrex_kit::plot::Chart;
use imbrex_kit::program;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Powers of two, in bytes.
const SIZES: [usize; 6] = [16 << 10, 128 << 10, 1 << 20, 8 << 20, 64 << 20, 512 << 20];
/// The words in a cache line.
const LINE: usize = 8;
/// The reads in a burst. The smallest array has this many words.
const BURST: usize = 2048;
/// The bursts between two looks at the clock.
const BURSTS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// Every word, in order.
    Stream,
    /// One word in every fifth line.
    Stride,
    /// Lines at random, whose reads can overlap.
    Gather,
    /// Lines at random, each named by the one before.
    Chase,
}

const PATTERNS: [(&str, Pattern); 4] = [
    ("stream", Pattern::Stream),
    ("stride", Pattern::Stride),
    ("gather", Pattern::Gather),
    ("chase", Pattern::Chase),
];

impl Pattern {
    /// Makes [`BURST`] reads from the word `at` on, and gives where to go on.
    fn burst(self, words: &[usize], at: usize) -> usize {
        let mask = words.len() - 1;
        let add = |sum: usize, word: &usize| sum.wrapping_add(*word);
        let (sum, next) = match self {
            Self::Stream => (words[at & mask..][..BURST].iter().fold(0, add), at + BURST),
            Self::Stride => {
                let read = |k| &words[(at + 5 * LINE * k) & mask];
                ((0..BURST).map(read).fold(0, add), (at + 5 * LINE * BURST) & mask)
            }
            Self::Gather => {
                let read = |k: usize| &words[mix(at.wrapping_add(k) as u64) as usize & mask];
                ((0..BURST).map(read).fold(0, add), at.wrapping_add(BURST))
            }
            Self::Chase => (0, (0..BURST).fold(at & mask, |at, _| words[at])),
        };
        black_box(sum);
        next
    }

    /// The bytes that a read brings in: a whole line, unless the next read uses it too.
    fn bytes(self) -> f64 {
        (size_of::<usize>() * if self == Self::Stream { 1 } else { LINE }) as f64
    }

    /// The reads in a second of the whole team. Each thread starts at a place of its own.
    fn rate(self, team: &Team, words: &[usize], length: Duration, seed: u64) -> f64 {
        let (reads, began) = (AtomicUsize::new(0), Instant::now());
        team.for_each(0..team.size(), |threads| {
            let mut at = (mix(mix(seed) ^ threads.start as u64) >> 24) as usize * BURST;
            loop {
                at = black_box((0..BURSTS).fold(at, |at, _| self.burst(black_box(words), at)));
                reads.fetch_add(BURSTS * BURST, Relaxed);
                if began.elapsed() >= length {
                    break;
                }
            }
        });
        reads.into_inner() as f64 / began.elapsed().as_secs_f64()
    }
}

struct Reader;

impl Actor for Reader {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

#[derive(Serialize, Deserialize)]
struct Trial {
    placement: Placement,
    bytes: usize,
    repeats: u32,
    length: Duration,
}

impl Handle<Trial> for Reader {
    /// The median reads in a second under each pattern, or why the array could not be had.
    type Reply = Result<[f64; 4], String>;

    fn handle(&mut self, trial: Trial, cx: &Cx<Self>) -> Result<Self::Reply> {
        let len = trial.bytes / size_of::<usize>();
        // A congruential generator of full period, so a chase visits every line.
        let next = |word: usize| {
            (word / LINE).wrapping_mul(1_664_525).wrapping_add(1_013_904_223) % (len / LINE) * LINE
        };
        let array = match Tiered::from_fn("words", len, trial.placement, next) {
            Ok(array) => array,
            Err(cause) => return Ok(Err(cause.to_string())),
        };
        let mut rounds = Rounds::new(PATTERNS.len());
        for round in 0..trial.repeats {
            rounds.play(|k| {
                let seed = u64::from(round) << 8 | k as u64;
                PATTERNS[k].1.rate(cx.team(), &array[..], trial.length, seed)
            });
        }
        Ok(Ok([0, 1, 2, 3].map(|k| rounds.samples(k, |&rate| rate).median())))
    }
}

/// The reads in a second under each pattern, for each size that `placement` can hold.
fn curve(plan: &Plan, placement: &Placement, threads: usize) -> Result<Vec<(f64, [f64; 4])>> {
    let builder = Builder::new().workers(1).spread(threads);
    let curve = builder.register(kind::<Reader>("reader", 1).handles::<Trial>()).drive(|rt| {
        let reader = rt.spawn::<Reader>("reader", Shape::grid([1]), ())?;
        let (repeats, length) = (plan.repeats(5), Duration::from_millis(plan.sized(30, 0)));
        let mut curve = Vec::new();
        for &bytes in &SIZES[..plan.sized(SIZES.len(), 2)] {
            let trial = Trial { placement: placement.clone(), bytes, repeats, length };
            match rt.gather(reader, trial)?.remove(0) {
                Ok(rates) => curve.push((bytes as f64, rates)),
                Err(cause) => {
                    let size = Unit::Bytes.show(bytes as f64);
                    program::note(format_args!("skipped {size} and above: {cause}"));
                    break;
                }
            }
        }
        Ok(curve)
    })?;
    Ok(curve.unwrap_or_default())
}

pub(crate) fn measure(plan: &Plan, folder: &Path) -> Result<()> {
    let (machine, cores) = (Machine::detect(), bench::cores());
    let chart = |title, unit| Chart::new(title, "array (bytes)", unit).log_x().log_y();
    let mut bandwidth = chart("Read bandwidth, measured", "GB/s");
    let mut latency = chart("Latency of a pointer chase, measured", "ns");
    let header = ["Tier", "Threads", "Size"].into_iter().chain(PATTERNS.map(|(name, _)| name));
    let mut table = Table::new(header);
    for tier in &machine.tiers {
        // A lone tier needs no binding, which a container may forbid.
        let alone = machine.tiers.len() == 1;
        let placement = if alone { Placement::Anywhere } else { Placement::strict(&tier.name) };
        for threads in BTreeSet::from([1, cores.isqrt(), cores]) {
            let curve = curve(plan, &placement, threads)?;
            let wait = |rate: f64| threads as f64 / rate;
            for (size, rates) in &curve {
                let cells = PATTERNS.iter().zip(rates).map(|((_, pattern), &rate)| {
                    let bandwidth = Unit::BytesPerSecond.show(rate * pattern.bytes());
                    format!("{bandwidth}, {}", Unit::Seconds.show(wait(rate)))
                });
                let setting = [tier.name.clone(), threads.to_string(), Unit::Bytes.show(*size)];
                table.row(setting.into_iter().chain(cells));
            }
            for (k, (name, pattern)) in PATTERNS.into_iter().enumerate() {
                let label = format!("{} {name} × {threads}", tier.name);
                let points = |y: &dyn Fn(f64) -> f64| {
                    Vec::from_iter(curve.iter().map(|(size, rates)| (*size, y(rates[k]))))
                };
                if pattern == Pattern::Chase {
                    latency = latency.series(label, points(&|rate| 1e9 * wait(rate)));
                } else {
                    bandwidth = bandwidth.series(label, points(&|r| r * pattern.bytes() / 1e9));
                }
            }
        }
    }
    plan.heading(format_args!("Reading from each tier, on {cores} cores of real hardware"));
    program::line(format_args!(
        "{table}\nEach cell has the bandwidth of all the threads, and one thread's time for a \
         read; the chase's time is the latency.\nFigures are medians. Outside a stream, a read \
         counts as a whole cache line. The threads share one array."
    ));
    for (name, chart) in [("bandwidth", bandwidth), ("latency", latency)] {
        let path = folder.join(format!("tiers-{name}{}.svg", plan.sized("", "-smoke")));
        std::fs::write(&path, chart.svg())
            .map_err(|cause| Error::new(format!("cannot write {}: {cause}", path.display())))?;
        program::line(format_args!("The plot of {name} is in {}", path.display()));
    }
    Ok(())
}
