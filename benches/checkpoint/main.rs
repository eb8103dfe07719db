//! How fast a checkpoint reaches the disk, and how long it holds up the computation.

mod actors;
mod plain;

use clap::{Parser, value_parser};
use imbrex::{Buf, Result};
use imbrex_kit::bench::{self, Plan, Rounds, Scores, Target, Unit};
use imbrex_kit::{memory, program};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

const RANKS: usize = 2;

type Measure = fn(Size, &Path) -> Result<actors::Times>;

/// How the actors hold their state, and whether the targets are for that way.
const ALL: &[(&str, (&str, Measure, bool))] = &[
    ("buf", ("Buf<f64>", actors::measure::<Buf<f64>>, true)),
    ("vec", ("Vec<f64>", actors::measure::<Vec<f64>>, false)),
];

/// Times checkpoints of actors on two ranks against plain writes and copies of the same bytes.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if what is
/// restored is not what was saved.
#[derive(Parser)]
#[command(name = "checkpoint", bin_name = "cargo bench --bench checkpoint --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// The size of the state, in MiB; the disk needs room for three times that
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    mib: u32,
    /// A folder on the disk to measure; the files go in a new folder within it
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    folder: PathBuf,
}

/// The state: `slabs` arrays of `cells` numbers, worked on by `threads` threads.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Size {
    slabs: usize,
    cells: usize,
    threads: usize,
}

impl Size {
    fn bytes(self) -> f64 {
        (self.slabs * self.cells * size_of::<f64>()) as f64
    }

    /// The numbers in one slab. They are random, in case the file system compresses.
    fn slab(self, slab: usize) -> impl Iterator<Item = f64> {
        let numbers = slab * self.cells..(slab + 1) * self.cells;
        numbers.map(|k| (bench::mix(k as u64) >> 11) as f64)
    }
}

/// Runs `measure` in a new folder within `parent`, and removes that.
fn in_folder<T>(parent: &Path, measure: impl FnOnce(&Path) -> Result<T>) -> T {
    let attempt = || -> Result<T> {
        let folder = tempfile::tempdir_in(parent)?;
        let value = measure(folder.path())?;
        folder.close()?;
        // The next contender must not pay for this removal. Not every system can sync a folder.
        let _ = File::open(parent).and_then(|parent| parent.sync_all());
        Ok(value)
    };
    attempt().unwrap_or_else(|cause| program::fail(format_args!("{}: {cause}", parent.display())))
}

fn compare(
    (name, measure, judged): (&str, Measure, bool),
    flags: &Flags,
    size: Size,
    scores: &mut Scores,
) {
    let (mut turns, mut ours, mut plain) = (Rounds::new(2), Rounds::new(1), Rounds::new(1));
    for _ in 0..flags.plan.repeats(5) {
        turns.play(|turn| match turn {
            0 => ours.play(|_| in_folder(&flags.folder, |folder| measure(size, folder))),
            _ => plain.play(|_| in_folder(&flags.folder, |folder| plain::measure(size, folder))),
        });
    }
    let ours = |time: fn(&actors::Times) -> f64| ours.samples(0, time);
    let plain = |time: fn(&plain::Times) -> f64| plain.samples(0, time);
    let rate = |seconds: f64| size.bytes() / seconds;
    let target = |target| if judged { target } else { Target::None };
    let mut row = |measure: &str, unit, subject: &_, baseline: (&str, &_), target| {
        scores.ratio(&format!("{name}: {measure}"), unit, subject, baseline, target);
    };

    let (speed, time) = (Unit::BytesPerSecond, Unit::Seconds);
    let [one, each] = [plain(|t| t.write), plain(|t| t.write_by_rank)].map(|t| t.map(rate));
    let (one, each) = (("write and fsync", &one), ("the same, a file per rank at once", &each));
    let commit = ours(|t| t.commit).map(rate);
    row("save to commit", speed, &commit, one, target(Target::AtLeast(0.8)));
    row("save to commit", speed, &commit, each, Target::None);
    let busy = ours(|t| t.commit_while_stepping).map(rate);
    row("save to commit, while steps go on", speed, &busy, one, Target::None);

    let (touched, fresh) = (plain(|t| t.copy_to_touched), plain(|t| t.copy_to_fresh));
    let (touched, fresh) = (("memcpy, touched memory", &touched), ("memcpy, fresh memory", &fresh));
    let (all, first) = (ours(|t| t.save + t.all_steps), ours(|t| t.save + t.first_step));
    for copy in [touched, fresh] {
        row("stall, up to the commit", time, &all, copy, target(Target::AtMost(2.0)));
    }
    for copy in [touched, fresh] {
        row("stall, in `save` and the next step", time, &first, copy, Target::None);
    }
    row("the same, at the first checkpoint", time, &ours(|t| t.cold), fresh, Target::None);
    row("stall, in `save` alone", time, &ours(|t| t.save), touched, Target::None);
    row("restore", time, &ours(|t| t.restore), ("read", &plain(|t| t.read)), Target::None);
}

fn main() {
    let flags: Flags = program::flags();
    let threads = (bench::cores() / RANKS).max(1) * RANKS;
    let (slabs, mib) = (32 * threads, flags.plan.sized(flags.mib as usize, 4));
    let size = Size { slabs, cells: (mib << 20) / size_of::<f64>() / slabs, threads };
    memory::check(4.0 * size.bytes(), 1, "lower --mib").unwrap_or_else(|why| program::refuse(why));

    let mut scores = Scores::default();
    for &holder in flags.plan.choose(ALL) {
        compare(holder, &flags, size, &mut scores);
    }
    flags.plan.heading(format_args!(
        "Checkpoints of {mib} MiB in {slabs} actors, on {RANKS} ranks in one process and {} cores \
         of real hardware",
        bench::cores()
    ));
    program::line(format_args!(
        "{scores}\nA stall is the time in `save`, and the extra time of the steps after it, each of \
         which writes to all the state.\nIt includes copy-on-write, and the processor time that \
         the writers take from the {threads} workers. Copies use {threads} threads.\nA restore reads \
         from the disk, and its baseline from the page cache."
    ));
}
