//! Equations 1 and 4 of Peng et al., "Preparing HPC Applications for the Exascale Era: A Decoupling
//! Strategy" (2017), with costs that are measured here.

use crate::corpus::Corpus;
use crate::costs::{self, Work};
use crate::job;
use imbrex::Result;
use imbrex_kit::bench::{Plan, Samples, Table, Unit};
use imbrex_kit::program;

/// Each rank's link, in bytes a second.
const BANDWIDTH: f64 = 1e9;
/// What a real network adds to the cost of each message, at each end, in seconds.
const NETWORK: f64 = 1e-6;
/// Job sizes, and the paper's speed-ups.
const JOBS: [(f64, &str); 2] = [(32.0, "2×"), (8192.0, "4×")];
/// How much longer than the mean the slowest mapper takes.
const SKEWS: [f64; 2] = [0.05, 0.6];

const ASSUMPTIONS: &str = "\
These are predictions, not measurements. They assume:
- Weak scaling: the job has one such corpus for each rank, with the same vocabulary.
- A link of 1 GB/s for each rank, 1 µs more for each message at each end, and no congestion.
- Skew (Tσ) of 5% where blocks are dealt out, as here, or 60% where each rank has one whole file of \
256 MB to 1 GB, as in the paper. Both forms wait for their slowest mapper.
- Coupled (equation 1): Tw0 + Tσ + Tw1, where Tw1 is one all-to-all shuffle and the merging.
- Decoupled (equation 4): β(Tw0/(1−α) + Tσ + oD/S) + T'w1/α, with the best α from 1/2 to 1/64. \
β is the least for which reducers begin after the first counts and end after the last.

The paper's baseline gathers every key on every rank. This one combines and then shuffles by key, \
which leaves decoupling far less to win.";

struct Costs {
    coupled: Work,
    decoupled: Work,
    /// The paper's o.
    message: f64,
}

impl Costs {
    /// Equation 1.
    fn coupled(&self, ranks: f64, skew: f64) -> f64 {
        let work = self.coupled;
        let shuffle = 2.0 * (ranks - 1.0) * self.message + work.bytes / BANDWIDTH;
        work.map * (1.0 + skew) + shuffle + work.reduce
    }

    /// Equation 4.
    fn decoupled(&self, ranks: f64, skew: f64, alpha: f64) -> f64 {
        let (work, more) = (self.decoupled, 1.0 / (1.0 - alpha));
        // Each time that a mapper empties its table, it sends to every reducer.
        let sending = work.drains * alpha * ranks * self.message;
        let map = more * (work.map * (1.0 + skew) + sending);
        let reduce = (work.reduce + sending).max(work.bytes / BANDWIDTH) / alpha;
        let round = 1.0 / (more * work.drains);
        let beta = round.max(1.0 - (1.0 - round) * reduce / map);
        beta * map + reduce
    }
}

pub(crate) fn show(plan: &Plan, corpus: &Corpus) -> Result<()> {
    let mut runs = Vec::new();
    for _ in 0..plan.repeats(3) {
        let works = [costs::work(corpus, usize::MAX)?, costs::work(corpus, job::COMBINE)?];
        runs.push((works, costs::message(plan.sized(200_000, 2000))?));
    }
    let [coupled, decoupled] = [0, 1].map(|form| {
        let median = |cost: fn(Work) -> f64| {
            Samples::from_iter(runs.iter().map(|run| cost(run.0[form]))).median()
        };
        Work { map: median(|it| it.map), reduce: median(|it| it.reduce), ..runs[0].0[form] }
    });
    let message = Samples::from_iter(runs.iter().map(|run| run.1)).median();

    let time = |seconds| Unit::Seconds.show(seconds);
    let mut table =
        Table::new(["Form", "Per byte mapped", "Keys sent", "Per key reduced", "Per message"]);
    for (form, work) in [("coupled", coupled), ("decoupled", decoupled)] {
        let (byte, key) = (time(work.map / corpus.bytes as f64), time(work.reduce / work.keys));
        table.row([form.into(), byte, work.keys.to_string(), key, time(message)]);
    }
    plan.heading(format_args!("Measured costs on one core: {corpus}"));
    program::line(table);

    let costs = Costs { coupled, decoupled, message: message + NETWORK };
    let mut table =
        Table::new(["Ranks", "Skew", "Coupled", "Decoupled", "α", "Predicted speed-up", "Paper"]);
    for ((ranks, paper), skew) in JOBS.into_iter().flat_map(|job| SKEWS.map(|skew| (job, skew))) {
        let choices = (1..=6).map(|k| f64::from(1 << k)).filter(|&one_in| one_in <= ranks);
        let times = choices.map(|one_in| (costs.decoupled(ranks, skew, 1.0 / one_in), one_in));
        let (decoupled, one_in) = times.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        let coupled = costs.coupled(ranks, skew);
        table.row([
            ranks.to_string(),
            format!("{:.0}%", 100.0 * skew),
            time(coupled),
            time(decoupled),
            format!("1/{one_in}"),
            format!("{:.2}×", coupled / decoupled),
            paper.into(),
        ]);
    }
    plan.heading("PREDICTED from those costs");
    program::line(format_args!("{table}\n{ASSUMPTIONS}"));
    Ok(())
}
