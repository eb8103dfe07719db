//! The adviser's choice against the best of a sweep: `cargo bench --bench adviser`.
//!
//! The adviser sees only what trial runs measure, and never the workload's parameters.

mod job;

use clap::Parser;
use imbrex::Result;
use imbrex::stream::{Adviser, Costs};
use imbrex_kit::bench::{self, Plan, Samples, Scores, Target, Unit};
use imbrex_kit::program;
use job::{ELEMENT, Job, Work};
use std::fmt;
use std::time::Duration;

/// The ranks of the sweeps under the simulator.
const RANKS: usize = 32;

/// Compares the decoupling adviser's predictions with measurements, and prints Markdown tables.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "adviser", bin_name = "cargo bench --bench adviser --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

type Comparison = fn(&Plan, &mut Scores) -> Result<()>;

const COMPARISONS: &[(&str, Comparison)] = &[
    ("granularity-even", |plan, scores| granularity(plan, scores, "even", 40)),
    ("granularity-light", |plan, scores| granularity(plan, scores, "light", 10)),
    ("share-light", |plan, scores| share(plan, scores, "light", 100)),
    ("share-heavy", |plan, scores| share(plan, scores, "heavy", 500)),
];

fn main() {
    let Flags { plan } = program::flags();
    let mut scores = Scores::default();
    for compare in plan.choose(COMPARISONS) {
        compare(&plan, &mut scores).unwrap_or_else(|error| program::fail(error));
    }
    plan.heading("The adviser against the best of each sweep");
    program::line(scores);
}

/// Sweeps the granularity, with real computing on one producer and one consumer.
fn granularity(plan: &Plan, scores: &mut Scores, name: &str, analysis: u32) -> Result<()> {
    let title = format!("Granularity, {name} analysis, computing on two cores");
    if bench::cores() < 2 {
        scores.skip(&title, "needs two cores");
        return Ok(());
    }
    let elements = plan.sized(1 << 19, 1 << 13);
    let job = Job { workers: 2, elements, work: Work::Computing { main: 40, analysis } };
    let sizes = (3..=elements.ilog2()).step_by(2).map(|bits| ELEMENT << bits);
    let points = sizes.map(|bytes| Point(1, bytes));
    let trial = Point(1, 64 << 10);
    Sweep { title, job, trial, repeats: plan.repeats(5) }.run(plan, scores, |_| points.collect())
}

/// Sweeps the share at the advised granularity, with work that is a wait. A producer that waits sends
/// batches before they are full, so this could not tell granularities apart.
fn share(plan: &Plan, scores: &mut Scores, name: &str, analysis: u64) -> Result<()> {
    let title = format!("Share, {name} analysis, waits on {RANKS} simulated ranks");
    let work =
        Work::Waiting { main: Duration::from_secs(1), analysis: Duration::from_millis(analysis) };
    let job = Job { workers: RANKS, elements: plan.sized(4096, 256), work };
    let points = |granularity| {
        let groups = (1..=RANKS / 2).chain([20, 24, 28]).step_by(plan.sized(1, 4));
        groups.map(|consumers| Point(consumers, granularity)).collect()
    };
    // The simulator gives the same times on every run.
    Sweep { title, job, trial: Point(RANKS / 4, 4 * ELEMENT), repeats: 1 }.run(plan, scores, points)
}

/// The consumers, and the bytes in a batch.
#[derive(Clone, Copy, PartialEq)]
struct Point(usize, usize);

/// A way to run the job.
#[derive(Clone, Copy)]
enum Form {
    Coupled,
    Decoupled(Point),
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coupled => f.write_str("coupled"),
            Self::Decoupled(Point(consumers, bytes)) => {
                write!(f, "group of {consumers}, {bytes} B")
            }
        }
    }
}

struct Sweep {
    title: String,
    job: Job,
    trial: Point,
    repeats: u32,
}

impl Sweep {
    /// Three trials: decoupled, coupled, and with no work for the overhead of a batch.
    fn costs(&self) -> Result<Costs> {
        let Self { job, trial: Point(consumers, granularity), .. } = *self;
        let dry = Job { workers: 2, elements: job.elements / 16, work: job.work.none() };
        let dry = dry.decoupled(1, ELEMENT)?;
        let overhead = dry.time.div_f64(dry.totals.batches as f64);
        let trial = job.decoupled(consumers, granularity)?;
        let costs = Costs::of_trial(&trial.producers, &trial.consumers, trial.totals, overhead)?;
        Ok(Costs { coupled: job.coupled()?.analysis, ..costs })
    }

    /// `points` is given the advised granularity.
    fn run(
        self,
        plan: &Plan,
        scores: &mut Scores,
        points: impl FnOnce(usize) -> Vec<Point>,
    ) -> Result<()> {
        let costs = self.costs()?;
        let adviser = Adviser::new(costs, self.job.workers)?;
        let advice = adviser.advise();
        let advised = Point(advice.best.consumers, advice.best.granularity);
        let mut points = points(advised.1);
        points.push(advised);
        points.sort_by_key(|&Point(consumers, bytes)| (bytes, consumers));
        points.dedup();

        let forms =
            Vec::from_iter(points.iter().copied().map(Form::Decoupled).chain([Form::Coupled]));
        let rounds = bench::interleave(self.repeats, &forms, |form| match *form {
            Form::Coupled => self.job.coupled().map(|run| (run.time, run.checksum)),
            Form::Decoupled(Point(consumers, bytes)) => {
                self.job.decoupled(consumers, bytes).map(|run| (run.time, run.checksum))
            }
        });
        let times: Vec<Samples> =
            (0..forms.len()).map(|n| rounds.samples(n, Duration::as_secs_f64)).collect();
        let median = |n: usize| Duration::from_secs_f64(times[n].median());
        let runs = Vec::from_iter(
            points.iter().enumerate().map(|(n, point)| (point.0, point.1, median(n))),
        );

        let coupled = points.len();
        plan.heading(&self.title);
        program::line(format_args!(
            "From the trials: {costs:.2?}\n\n{advice}\n\n{}\nCoupled: {:.2?} predicted, {:.2?} measured.",
            adviser.compare(&runs)?,
            advice.coupled,
            median(coupled),
        ));
        let advised = points.iter().take_while(|&&point| point != advised).count();
        let chosen = if advice.pays() { advised } else { coupled };
        for (among, chosen, rivals) in
            [("best way to decouple", advised, coupled), ("best of all", chosen, coupled + 1)]
        {
            let best = (0..rivals).min_by_key(|&n| median(n)).unwrap_or(chosen);
            scores.ratio(
                &format!("{}; {among}: {}", self.title, forms[chosen]),
                Unit::Seconds,
                &times[chosen],
                (&format!("best: {}", forms[best]), &times[best]),
                Target::AtMost(1.1),
            );
        }
        Ok(())
    }
}
