//! What `stagger` gains on a link that a node's ranks share, and what it costs elsewhere.
//!
//! The equations are those of section 4.3.2 of Robson's thesis (2020).

mod pairs;

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Samples, Scores, Table, Target, Unit};
use imbrex_kit::program;
use pairs::Job;
use std::time::Duration;

const POLICIES: [&str; 2] = ["remote-first,stagger,aggregate", "remote-first,aggregate"];
const BYTES: usize = 100_000;
const BANDWIDTH: f64 = 50e6;
const LATENCY: f64 = 50e-6;
/// The time for which one message holds the link.
const HOLD: f64 = BYTES as f64 / BANDWIDTH;

type Comparison = fn(&mut Bench);

const ALL: &[(&str, Comparison)] = &[
    ("contended-2", |bench| bench.contended(2, 2.0 * HOLD)),
    ("contended-4", |bench| bench.contended(4, 4.0 * HOLD)),
    ("contended-8", |bench| bench.contended(8, 8.0 * HOLD)),
    ("saturated-8", |bench| bench.contended(8, 3.0 * HOLD)),
    ("own-links", Bench::own_links),
    ("no-link", Bench::no_link),
];

/// Times an exchange between two nodes with and without `stagger`, beside the predicted times.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "stagger", bin_name = "cargo bench --bench stagger --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

struct Bench {
    plan: Plan,
    steps: Table,
    scores: Scores,
}

fn link(ranks_per_node: usize) -> String {
    let latency = LATENCY * 1e6;
    format!("latency={latency:.0}us,bandwidth={BANDWIDTH}B/s,ranks-per-node={ranks_per_node}")
}

/// The times of a step with `stagger` and without.
fn measure(job: Job, link: &str, repeats: u32) -> [Samples; 2] {
    let rounds = bench::interleave(repeats, &POLICIES, |policy| job.run(link, policy));
    [0, 1].map(|policy| rounds.samples(policy, |&step| step))
}

impl Bench {
    fn job(&self, pairs: usize, compute: f64) -> Job {
        let (compute, steps) = (Duration::from_secs_f64(compute), self.plan.sized(50, 4));
        Job { pairs, bytes: BYTES, compute, steps }
    }

    fn contended(&mut self, pairs: usize, compute: f64) {
        let [with, without] = measure(self.job(pairs, compute), &link(pairs), self.plan.repeats(7));
        let alone = LATENCY + HOLD + compute;
        let (last, floor) = (alone + (pairs - 1) as f64 * HOLD, pairs as f64 * HOLD);
        let times = [compute, without.median(), last, with.median(), alone, floor];
        self.steps.row([pairs.to_string()].into_iter().chain(times.map(|t| Unit::Seconds.show(t))));

        let gain = without.less(&with);
        let name = format!(
            "N = {pairs}, t = {}, emulated link: gain in a step",
            Unit::Seconds.show(compute)
        );
        for (case, unstaggered) in [("worst", last), ("average", (alone + last) / 2.0)] {
            let predicted = unstaggered - alone.max(floor);
            let source = format!("predicted, {case} case");
            if predicted > 0.0 {
                let predicted = (&*source, &gain.map(|_| predicted));
                self.scores.ratio(&name, Unit::Seconds, &gain, predicted, Target::AtLeast(0.8));
            }
        }
    }

    fn own_links(&mut self) {
        let name = "4 pairs, an emulated link for each rank";
        self.uncontended(name, self.job(4, HOLD), &link(1), self.plan.repeats(15));
    }

    /// With nothing to wait for, any cost on a message's path shows.
    fn no_link(&mut self) {
        let (job, repeats) = (self.job(1, 0.0), self.plan.repeats(51));
        for (bytes, steps) in [(16, 40_000), (BYTES, 2000)] {
            let job = Job { bytes, steps: self.plan.sized(steps, 20), ..job };
            let name = format!("1 pair, {bytes} B, t = 0, real hardware");
            self.uncontended(&name, job, "none", repeats);
        }
    }

    fn uncontended(&mut self, name: &str, job: Job, link: &str, repeats: u32) {
        let [with, without] = measure(job, link, repeats);
        let (name, baseline) = (format!("{name}: step"), ("no stagger", &without));
        self.scores.ratio(&name, Unit::Seconds, &with, baseline, Target::AtMost(1.02));
    }
}

fn main() {
    let Flags { plan } = program::flags();
    let steps = Table::new([
        "N",
        "t",
        "No stagger (emulated link)",
        "4.1 (predicted)",
        "Stagger (emulated link)",
        "4.2 (predicted)",
        "Floor (predicted)",
    ]);
    let mut bench = Bench { plan: plan.clone(), steps, scores: Scores::default() };
    plan.choose(ALL).for_each(|compare| compare(&mut bench));

    plan.heading("Stagger, on in-process ranks");
    let [latency, hold] = [LATENCY, HOLD].map(|time| Unit::Seconds.show(time));
    let (size, rate) = (Unit::Bytes.show(BYTES as f64), Unit::BytesPerSecond.show(BANDWIDTH));
    program::line(format_args!(
        "Each of a node's N ranks sends M = {size} to its partner on another node, waits for the\n\
         partner's message, and computes for t. Computing is a sleep, so that ranks need no core each.\n\
         A node's link has {rate} and a latency of {latency}.\n"
    ));
    if !bench.steps.is_empty() {
        program::line(format_args!(
            "{}\n\
             These are times of a step. Equation 4.2 is latency + M ÷ bandwidth + t. Equation 4.1 adds\n\
             α for each of the N − 1 messages ahead, where α is read not as latency but as the time for\n\
             which a message holds the link: M ÷ bandwidth = {hold}. No order of sending beats the floor\n\
             of N × M ÷ bandwidth, so the predicted gain is 4.1 less the greater of 4.2 and the floor.\n\
             That is the worst case. In the thesis's average case, half as many messages are ahead.\n",
            bench.steps
        ));
    }
    program::line(bench.scores);
}
