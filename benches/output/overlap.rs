//! What output adds to Jacobi, and how many files it makes.

use crate::grid::{self, Cut};
use crate::simulation::{Limits, U};
use crate::{Bench, drive};
use imbrex::io::{Aggregators, Codec, Output};
use imbrex::{Builder, Error, Result};
use imbrex_kit::bench::{self, Table, Target, Unit};
use std::fs;
use std::path::Path;
use std::time::Instant;

/// The rate of the emulated file system, in bytes per second.
const EMULATED: f64 = 300e6;

#[derive(Clone, Copy)]
struct Jacobi {
    size: usize,
    blocks: usize,
    ranks: usize,
    outputs: u64,
    every: u64,
}

impl Jacobi {
    /// Returns the seconds up to the last commit, and the checksum. Steps that `wait` stop at each
    /// output until it is committed.
    fn run(self, output: Option<Output>, wait: bool) -> Result<(f64, u64)> {
        let Self { size, blocks, ranks, outputs, every } = self;
        let builder = Builder::new().register(grid::block_kind()).ranks(ranks);
        drive(builder.workers((bench::cores() / ranks).max(1)), |rt| {
            let limits = Limits { steps: outputs * every, tolerance: None };
            let cut = Cut::new([size; 2], blocks);
            let blocks = cut.spawn(rt, None, limits)?;
            let output = output.map(|output| output.field(U, cut.mesh()).every(every));
            let writer = output.map(|output| output.codec(Codec::None).open(rt)).transpose()?;
            let began = Instant::now();
            for pause in (1..outputs).filter(|_| wait) {
                rt.run_to(pause * every)?;
            }
            rt.run()?;
            let written = writer.map(|writer| writer.finish(rt)).transpose()?;
            let seconds = began.elapsed().as_secs_f64();
            if written.is_some_and(|written| written.steps.len() as u64 != outputs) {
                return Err(Error::new("not every output was written"));
            }
            Ok((seconds, grid::summarise(rt, blocks)?.0))
        })
    }
}

pub(crate) fn on_the_disk(bench: &mut Bench) -> Result<()> {
    compare(bench, "the real disk", None)
}

pub(crate) fn on_an_emulated_disk(bench: &mut Bench) -> Result<()> {
    compare(bench, &format!("emulated {}", Unit::BytesPerSecond.show(EMULATED)), Some(EMULATED))
}

/// Slow enough that it is the limit even where writing costs the cores much, as in a virtual machine.
pub(crate) fn on_a_slow_disk(bench: &mut Bench) -> Result<()> {
    compare(bench, "emulated 0.055 GiB/s", Some(imbrex::io::model::Rates::TITAN.file_system))
}

fn compare(bench: &mut Bench, disk: &str, rate: Option<f64>) -> Result<()> {
    let run = |job: Jacobi, way: &str| match way {
        "no output" => job.run(None, false),
        _ => bench.disk(rate).write(|output, _| job.run(Some(output), way == "synchronous")),
    };
    let (size, outputs) = bench.plan.sized((1024, 20), (64, 3));
    let mut job = Jacobi { size, blocks: 4, ranks: bench::cores().min(2), outputs: 5, every: 40 };
    // Space the outputs so that the steps between two take twice as long as writing one.
    for _ in 0..bench.plan.sized(3, 1) {
        let (plain, waiting) = (run(job, "no output")?.0, run(job, "synchronous")?.0);
        let every = job.every as f64 * (2.0 * (waiting / plain - 1.0)).clamp(0.25, 8.0);
        job.every = (every.round() as u64).max(1);
    }
    job.outputs = outputs;

    let ways = ["no output", "synchronous", "in the background"];
    let rounds = bench::interleave(bench.plan.repeats(3), &ways, |way| run(job, way));
    let [plain, waiting, ours] = [0, 1, 2].map(|way| rounds.samples(way, |&seconds| seconds));
    let mut row = |way: &str, times, target| {
        let measure = format!("Jacobi, {disk}: {way}");
        bench.scores.ratio(&measure, Unit::Seconds, times, (ways[0], &plain), target);
    };
    row("synchronous (calibrated to 1.5×)", &waiting, Target::None);
    row(ways[2], &ours, Target::AtMost(1.1));
    bench.notes.push(format!(
        "Jacobi, {disk}: {size}×{size} cells on {} ranks, {outputs} uncompressed outputs, one in {} \
         steps. Times include the last write.",
        job.ranks, job.every
    ));
    Ok(())
}

fn count_files(folder: &Path) -> Result<usize> {
    let count = |path: &Path| if path.is_dir() { count_files(path) } else { Ok(1) };
    fs::read_dir(folder)?.map(|entry| count(&entry?.path())).sum()
}

pub(crate) fn files(bench: &mut Bench) -> Result<()> {
    const AGGREGATORS: [usize; 3] = [1, 2, 4];
    let (size, sides) = bench.plan.sized((2048, [2, 8, 32]), (1024, [2, 4, 8]));
    let header = AGGREGATORS.map(|count| format!("Aggregators: {count}"));
    let mut table = Table::new(["Actors".into()].into_iter().chain(header));
    let mut rows = Vec::new();
    for blocks in sides {
        let job = Jacobi { size, blocks, ranks: 4, outputs: 1, every: 1 };
        let files = |count| {
            bench.disk(None).write(|output, store| {
                job.run(Some(output.aggregators(Aggregators::Count(count))), false)?;
                count_files(&store.join("1"))
            })
        };
        let row = AGGREGATORS.into_iter().map(files).collect::<Result<Vec<_>>>()?;
        table.row([blocks * blocks].iter().chain(&row));
        rows.push(row);
    }
    let added = |more: usize, fewer: usize| more as f64 - fewer as f64;
    let by_actors = (0..3).map(|at| added(rows[2][at], rows[0][at])).fold(f64::MIN, f64::max);
    let by_aggregators = rows.iter().map(|row| added(row[2], row[0])).fold(f64::MAX, f64::min);
    let measure = format!("Files that a step gains from 4 to {} actors", sides[2].pow(2));
    bench.scores.value(&measure, Unit::Count, by_actors, Target::AtMost(0.0));
    let measure = "Files that a step gains from 1 to 4 aggregators";
    bench.scores.value(measure, Unit::Count, by_aggregators, Target::AtLeast(1.0));
    bench.notes.push(format!("Files in one step, with those for metadata, on 4 ranks:\n\n{table}"));
    Ok(())
}
