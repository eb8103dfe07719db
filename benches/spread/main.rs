//! Whether `IMBREX_SPREAD=auto` and the defaults match the best that can be set by hand.
//!
//! Short runs of every setting find the best. That one then takes turns with `auto` in long runs,
//! so that luck in being chosen does not count in the result.

mod flood;
#[allow(dead_code, reason = "the bench saves no grid")]
#[path = "../../examples/jacobi/grid.rs"]
mod grid;
#[path = "../../examples/jacobi/simulation.rs"]
mod simulation;
#[path = "../../examples/jacobi/tile.rs"]
mod tile;
mod workload;

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Samples, Scores, Table, Target, Unit};
use imbrex_kit::program;
use workload::{Setting, Workload};

/// The seconds that the fastest setting gets in a short run, and that all may take together.
const SHORT: f64 = 0.2;
const SHORT_ROUND: f64 = 2.0;
const LONG: f64 = 2.0;

type Comparison = fn(&mut Bench);

const ALL: &[(&str, Comparison)] = &[
    ("one-block", |bench| bench.sweep(bench.large(1, 1))),
    ("tiny-blocks", |bench| bench.sweep(tiny_blocks())),
    ("flood", |bench| bench.sweep(flood())),
    ("comm-threads", |bench| {
        bench.comm_threads(bench.large(side(8), 2));
        bench.comm_threads(flood());
    }),
];

/// Compares automatic spreading with every hand-set layout and policy, on three workloads.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "spread", bin_name = "cargo bench --bench spread --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

/// The blocks along a side that give each core at least `per_core`.
fn side(per_core: usize) -> usize {
    ((per_core * bench::cores()) as f64).sqrt().ceil() as usize
}

fn tiny_blocks() -> Workload {
    Workload::Jacobi { size: 16 * side(512), blocks: side(512), ranks: 1 }
}

fn flood() -> Workload {
    Workload::Flood { actors: 32 * bench::cores().max(2) }
}

/// The times of a step under each setting. Exits unless all give the same bits.
fn measure(workload: Workload, settings: &[Setting], steps: u64, repeats: u32) -> Vec<Samples> {
    let rounds = bench::interleave(repeats, settings, |&setting| workload.run(setting, steps));
    (0..settings.len()).map(|setting| rounds.samples(setting, |&step| step)).collect()
}

struct Bench {
    plan: Plan,
    sweep: Table,
    scores: Scores,
}

impl Bench {
    fn large(&self, blocks: usize, ranks: usize) -> Workload {
        Workload::Jacobi { size: self.plan.sized(2048, 512), blocks, ranks }
    }

    fn short_runs(&self, workload: Workload, settings: &[Setting], repeats: u32) -> Vec<Samples> {
        let steps = self.plan.sized(10, 2);
        let pilot = measure(workload, settings, steps, 1);
        let times = || pilot.iter().map(Samples::median);
        let fitting =
            (SHORT / times().fold(f64::MAX, f64::min)).min(SHORT_ROUND / times().sum::<f64>());
        measure(workload, settings, self.plan.sized(steps.max(fitting as u64), steps), repeats)
    }

    fn sweep(&mut self, workload: Workload) {
        let repeats = self.plan.repeats(11);
        let settings = workload.hand_settings();
        let short = self.short_runs(workload, &settings, repeats);
        let rows = settings.iter().zip(&short);
        let (&best, fastest) = (rows.clone())
            .min_by(|a, b| a.1.median().total_cmp(&b.1.median()))
            .expect("a spread of 1 always fits");
        for (setting, times) in rows {
            self.sweep.row([
                workload.to_string(),
                setting.to_string(),
                Unit::Seconds.show(times.median()),
                format!("{:.2}×", times.over(fastest).median()),
            ]);
        }

        let steps = self.plan.sized((LONG / fastest.median()).ceil() as u64, 8);
        let long = measure(workload, &[Setting::Auto, best], steps, repeats);
        let (name, best) = (format!("{workload}: {}", Setting::Auto), best.to_string());
        self.scores.ratio(&name, Unit::Seconds, &long[0], (&best, &long[1]), Target::AtMost(1.05));
    }

    fn comm_threads(&mut self, workload: Workload) {
        let [none, one, two] = [0, 1, 2].map(Setting::CommThreads);
        let settings = [Setting::Defaults, none, one, two];
        let times = self.short_runs(workload, &settings, self.plan.repeats(5));
        for (setting, subject) in settings.iter().zip(&times).skip(1) {
            let name = format!("{workload}: {setting}");
            self.scores.ratio(&name, Unit::Seconds, subject, ("defaults", &times[0]), Target::None);
        }
    }
}

fn main() {
    let Flags { plan } = program::flags();
    let sweep = Table::new(["Workload", "Set by hand, for each rank", "Step", "Over the best"]);
    let mut bench = Bench { plan: plan.clone(), sweep, scores: Scores::default() };
    plan.choose(ALL).for_each(|compare| compare(&mut bench));

    plan.heading(format_args!("The spread sweep, on {} cores of real hardware", bench::cores()));
    if !bench.sweep.is_empty() {
        program::line(format_args!(
            "{}\nThe best of these short runs meets `auto` below, in runs of about {LONG} s that \
             include its tuning.\n",
            bench.sweep
        ));
    }
    program::line(format_args!(
        "{}\nTimes are of a step. Ranks are in one process. Runs of one length gave the same \
         checksum under every setting.",
        bench.scores
    ));
}
