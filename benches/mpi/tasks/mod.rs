//! METG(50%) on Task Bench's 1D stencil graph: the smallest task that keeps half the peak rate.
//!
//! The graph has a column for each core. A task needs the last outputs of its own column and of
//! those beside it. The peak is the best rate that either contender reaches in the same repeat.

mod column;
mod programs;

use crate::job;
use crate::launch::{self, Launcher, Link};
use column::Sweep;
use imbrex_kit::bench::{self, Grain, Samples, Scores, Table, Target, Unit};
use imbrex_kit::program;
use serde::{Deserialize, Serialize};
use std::{array, fmt};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Job {
    Actors(Sweep),
    Plain(Sweep),
}

impl Job {
    pub(crate) fn run(self) {
        match self {
            Self::Actors(sweep) => programs::actors(sweep),
            Self::Plain(sweep) => job::on_mpi(|world| programs::plain(world, sweep)),
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Actors(_)) { "imbrex" } else { "raw MPI" })
    }
}

type Curve = [Grain; Sweep::SIZES];

/// Both contenders' curves, from their granularities in one repeat.
fn curves(both: [&[f64]; 2]) -> [Curve; 2] {
    let work = |size| Sweep::iterations(size) as f64;
    let all = both.iter().flat_map(|times| times.iter().enumerate());
    let iteration = all.map(|(size, time)| time / work(size)).fold(f64::MAX, f64::min);
    both.map(|times| {
        array::from_fn(|size| Grain { ideal: iteration * work(size), taken: times[size] })
    })
}

fn table(repeats: &[[Curve; 2]]) -> Table {
    let mut table =
        Table::new(["Iterations", "imbrex: task", "efficiency", "Raw MPI: task", "efficiency"]);
    for size in 0..Sweep::SIZES {
        let cells = [0, 1].into_iter().flat_map(|contender| {
            let median = |quantity: fn(Grain) -> f64| {
                Samples::from_iter(repeats.iter().map(|both| quantity(both[contender][size])))
                    .median()
            };
            let efficiency = median(|grain| 100.0 * grain.ideal / grain.taken);
            [Unit::Seconds.show(median(|grain| grain.taken)), format!("{efficiency:.0}%")]
        });
        table.row([Sweep::iterations(size).to_string()].into_iter().chain(cells));
    }
    table
}

pub(crate) fn compare(mpi: &Launcher, scores: &mut Scores) {
    let sweep = Sweep { passes: mpi.plan.sized(5, 1), budget: mpi.length(2_000_000) };
    let rounds = bench::interleave(mpi.repeats, &[Job::Actors(sweep), Job::Plain(sweep)], |&job| {
        let run = Link::Memory.run_job(&job::Job::Tasks(job))?;
        Ok::<_, String>((run.field::<Vec<f64>>("granularities"), run.field("checksum")))
    });
    let pairs = rounds.results(0).iter().zip(rounds.results(1));
    let repeats = Vec::from_iter(pairs.map(|(actors, plain)| curves([actors, plain])));

    let setting = format!("1D stencil graph, {} ranks, shared memory", launch::job_ranks());
    mpi.plan.heading(format_args!("{setting}, on real hardware"));
    program::line(table(&repeats));
    // A repeat in which a contender never reaches half the peak counts against it.
    let [actors, plain] = [0, 1].map(|contender| {
        let metg = |both: &[Curve; 2]| bench::metg(&both[contender]).unwrap_or(f64::INFINITY);
        Samples::from_iter(repeats.iter().map(metg))
    });
    let measure = format!("{setting}: METG(50%)");
    scores.ratio(&measure, Unit::Seconds, &actors, ("raw MPI", &plain), Target::AtMost(1.5));
}
