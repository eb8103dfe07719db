//! How much communication the runtime hides: Jacobi on two in-process ranks and an emulated link.
//!
//! A link's *cost* is the time that a step's halos take on it, as a multiple of the time that the
//! step takes to compute. Each job takes turns with a bulk-synchronous one on the same link.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the bench saves no grid")]
#[path = "../../examples/jacobi/grid.rs"]
mod grid;
mod job;
mod report;
#[path = "../../examples/jacobi/simulation.rs"]
mod simulation;
#[path = "../../examples/jacobi/tile.rs"]
mod tile;

use common::{Contest, Timed, sized};
use criterion::Criterion;
use imbrex::{Error, Result};
use imbrex_kit::bench::Samples;
use job::Job;

const COSTS: [f64; 4] = [0.0, 0.5, 1.0, 2.0];
const BLOCKS_PER_CORE: [usize; 4] = [2, 8, 32, 128];
const POLICIES: [&str; 2] = ["remote-first", "none"];

/// The times of a step in a job and in its baseline.
struct Measured {
    job: Job,
    cost: f64,
    /// The baseline's time on a free link, which `cost` is a multiple of.
    compute: f64,
    subject: Samples,
    baseline: Samples,
}

/// A series of jobs of one size.
struct Series {
    group: &'static str,
    steps: u64,
    /// The latest times of the baseline on a free link.
    calibration: Vec<f64>,
    measured: Vec<Measured>,
}

impl Series {
    fn new(group: &'static str, steps: u64) -> Self {
        Self { group, steps, calibration: Vec::new(), measured: Vec::new() }
    }

    /// The median of the last three timings, one of them fresh, so that it follows any drift.
    fn compute_seconds(&mut self, size: usize) -> Result<f64> {
        self.calibration.truncate(2);
        while self.calibration.len() < 3 {
            self.calibration.insert(0, Job::slabs(size).run(0.0, self.steps)?.step_seconds);
        }
        Ok(Samples::from_iter(self.calibration.iter().copied()).median())
    }

    fn measure(&mut self, criterion: &mut Criterion, job: Job, cost: f64) {
        let Job { size, ranks, spread, policy, .. } = job;
        let name = format!("cost={cost}/actors={}/{ranks}x{spread}/{policy}", job.actors());
        let contest = Contest { group: self.group, name: &name, contenders: 2, least: self.steps };
        let (mut calibrated, mut last) = (None, None);
        let rounds = contest.hold(criterion, |contender, steps| {
            let compute = calibrated.map_or_else(|| self.compute_seconds(size), Ok)?;
            calibrated = Some(compute);
            let outcome = [job, Job::slabs(size)][contender].run(cost * compute, steps)?;
            match last.replace((steps, outcome.checksum)) {
                Some(last) if last.0 == steps && last.1 != outcome.checksum => {
                    Err(Error::new("the checksums of the job and its baseline differ"))
                }
                _ => Ok(outcome),
            }
        });
        if let (Some(rounds), Some(compute)) = (rounds, calibrated) {
            let [subject, baseline] = [0, 1].map(|k| rounds.samples(k, Timed::seconds));
            self.measured.push(Measured { job, cost, compute, subject, baseline });
        }
    }
}

fn sweep(criterion: &mut Criterion) -> Vec<Measured> {
    let mut series = Series::new("sweep", sized(40, 2));
    let per_rank = job::cores() / 2;
    // One core per rank leaves nothing to spread over, so spreading is then shown on a lone rank.
    let spread_out = if per_rank > 1 { (2, per_rank) } else { (1, 2) };
    for (ranks, spread) in [(2, 1), spread_out] {
        // A lone rank has no link, and so no use for a policy.
        let (policies, costs) =
            if ranks > 1 { (&POLICIES[..], &COSTS[..]) } else { (&POLICIES[..1], &COSTS[..1]) };
        for &policy in policies {
            for per_core in BLOCKS_PER_CORE {
                let job = Job { ranks, spread, policy, ..Job::blocks(sized(1024, 512), per_core) };
                costs.iter().for_each(|&cost| series.measure(criterion, job, cost));
            }
        }
    }
    series.measured
}

fn headline(criterion: &mut Criterion) -> Vec<Measured> {
    let mut series = Series::new("headline", sized(50, 2));
    series.measure(criterion, Job::blocks(sized(4096, 512), 8), 1.0);
    series.measured
}

fn main() {
    let mut criterion = common::criterion();
    let (sweep, headline) = (sweep(&mut criterion), headline(&mut criterion));
    criterion.final_summary();
    report::sweep(&sweep);
    report::headline(&headline);
}
