//! What output costs a simulation, how well `auto` chooses, and how well the model predicts.

mod choice;
mod disk;
#[allow(dead_code, reason = "the bench saves no grid")]
#[path = "../../examples/jacobi/grid.rs"]
mod grid;
mod overlap;
mod prediction;
#[path = "../../examples/jacobi/simulation.rs"]
mod simulation;
mod slabs;
#[path = "../../examples/jacobi/tile.rs"]
mod tile;

use clap::Parser;
use disk::Disk;
use imbrex::{Builder, Error, Result, Runtime, io};
use imbrex_kit::bench::{self, Plan, Scores};
use imbrex_kit::program;
use slabs::Data;
use std::path::PathBuf;

type Comparison = fn(&mut Bench) -> Result<()>;

const ALL: &[(&str, Comparison)] = &[
    ("jacobi-disk", overlap::on_the_disk),
    ("jacobi-emulated", overlap::on_an_emulated_disk),
    ("jacobi-slow", overlap::on_a_slow_disk),
    ("auto-smooth", |bench| choice::compare(bench, Data::Smooth)),
    ("auto-sparse", |bench| choice::compare(bench, Data::Sparse)),
    ("auto-random", |bench| choice::compare(bench, Data::Random)),
    ("model", prediction::compare),
    ("files", overlap::files),
];

/// Times output against no output, against fixed codecs, and against the model's prediction.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if what is
/// read back is not what was written.
#[derive(Parser)]
#[command(name = "output", bin_name = "cargo bench --bench output --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// A folder on the disk to measure, with 2 GiB free; the files go in a new folder within it
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    folder: PathBuf,
}

struct Bench {
    plan: Plan,
    folder: PathBuf,
    scores: Scores,
    /// Paragraphs and tables that follow the scores.
    notes: Vec<String>,
}

impl Bench {
    /// The disk, held to `limit` bytes per second.
    fn disk(&self, limit: Option<f64>) -> Disk {
        Disk::new(&self.folder, limit)
    }
}

fn drive<T>(builder: Builder, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let outcome = io::register(builder).balance("none").drive(driver)?;
    outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
}

fn main() {
    let Flags { plan, folder } = program::flags();
    let mut bench = Bench { plan: plan.clone(), folder, scores: Scores::default(), notes: vec![] };
    for comparison in plan.choose(ALL) {
        comparison(&mut bench).unwrap_or_else(|cause| program::fail(cause));
    }
    plan.heading(format_args!("Output, on {} cores of real hardware", bench::cores()));
    program::line(&bench.scores);
    for note in &bench.notes {
        program::line(format_args!("\n{}", note.trim_end()));
    }
}
