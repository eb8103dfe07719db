//! Each example under every fixed device share, and under `greedy` and `auto`.
//!
//! Short runs find the best share. That one then takes turns with the other two in long runs, so
//! that luck in being chosen does not count in the result.

use crate::{md, stencil2d};
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::bench::{self, Plan, Samples, Scores, Table, Target, Unit};
use imbrex_kit::plot::Chart;
use std::time::Instant;

/// Steps that fill the pools and take the tiles to the device, and are not timed.
const WARM_UP: u64 = 2;

#[derive(Clone, Copy)]
pub(crate) enum Example {
    Stencil { size: [usize; 2], tile: usize },
    Md { side: usize, particles: usize },
}

/// Where to run, and for how long.
pub(crate) struct Setting<'a> {
    pub(crate) devices: &'a str,
    /// `None` fills the cores.
    pub(crate) workers: Option<usize>,
    /// The seconds that all the short runs of an example should take, and all the long ones.
    pub(crate) seconds: f64,
    pub(crate) target: Target,
}

/// The time of a step, and the share of the work that ran on the device.
type Timing = (f64, f64);

impl Example {
    fn name(self) -> String {
        match self {
            Self::Stencil { size: [rows, cols], .. } => format!("stencil2d {rows}×{cols}"),
            Self::Md { side, particles } => format!("md {side}³×{particles}"),
        }
    }

    /// Also returns the bits of the result.
    fn run(self, setting: &Setting, strategy: &str, timed: u64) -> Result<(Timing, u64)> {
        let steps = WARM_UP + timed;
        let time = |rt: &Runtime| {
            rt.run_to(WARM_UP)?;
            let began = Instant::now();
            rt.run().map(|_| began.elapsed().as_secs_f64() / timed as f64)
        };
        let builder = Builder::new().register(stencil2d::tile_kind()).register(md::cell_kind());
        let builder = setting.workers.into_iter().fold(builder, Builder::workers);
        let builder = builder.balance("none").devices(setting.devices).offload(strategy);
        let outcome = builder.drive(|rt| match self {
            Self::Stencil { size, tile } => {
                let problem = stencil2d::Problem { size, tile, steps };
                let tiles = problem.spawn(rt)?;
                Ok((time(rt)?, problem.summarise(rt, tiles)?))
            }
            Self::Md { side, particles } => {
                let problem = md::Problem { side, particles, steps };
                let cells = problem.spawn(rt)?;
                Ok((time(rt)?, problem.summarise(rt, cells)?))
            }
        })?;
        let (step, (result, share)) =
            outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))?;
        Ok(((step, share), result.to_bits()))
    }

    /// The step times and the median share of each strategy. Exits unless all give the same bits.
    fn measure(
        self,
        setting: &Setting,
        strategies: &[String],
        steps: u64,
        repeats: u32,
    ) -> Vec<(Samples, f64)> {
        let rounds = bench::interleave(repeats, strategies, |name| self.run(setting, name, steps));
        let of = |k| (rounds.samples(k, |run| run.0), rounds.samples(k, |run| run.1).median());
        (0..strategies.len()).map(of).collect()
    }
}

pub(crate) struct Sweeps {
    pub(crate) table: Table,
    pub(crate) chart: Chart,
}

impl Sweeps {
    pub(crate) fn new(device: &str) -> Self {
        Self {
            table: Table::new([
                "Example",
                "IMBREX_OFFLOAD",
                "Device share",
                "Step",
                "Over the best",
            ]),
            chart: Chart::new(device, "device share, %", "speed-up over the host alone"),
        }
    }

    pub(crate) fn add(
        &mut self,
        plan: &Plan,
        example: Example,
        setting: &Setting,
        scores: &mut Scores,
    ) {
        // The first runs compile, and the second ones tell what a run costs.
        let pilots = ["100%", "0%", "greedy"].map(String::from);
        example.measure(setting, &pilots[..1], 1, 1);
        let (began, steps) = (Instant::now(), plan.sized(5, 1));
        let pilot = example.measure(setting, &pilots, steps, 1);
        let [device, host, greedy] = [0, 1, 2].map(|k| pilot[k].0.median());
        let start_up =
            (began.elapsed().as_secs_f64() - steps as f64 * (device + host + greedy)) / 3.0;
        // The steps for which `runs` runs fit in the time, but take at least a third of it.
        let fitting = |runs: u32, step: f64| {
            let each = setting.seconds / f64::from(runs);
            plan.sized((((each - start_up).max(each / 3.0) / step) as u64).max(steps), 2)
        };

        let repeats = plan.repeats(3);
        let is_slow = f64::from(21 * repeats) * start_up > 0.7 * setting.seconds;
        let percents =
            Vec::from_iter((0..=100).step_by(plan.sized(if is_slow { 10 } else { 5 }, 50)));
        let shares = Vec::from_iter(percents.iter().map(|percent| format!("{percent}%")));
        let steps = fitting(repeats * shares.len() as u32, (host + device) / 2.0);
        let short = example.measure(setting, &shares, steps, repeats);
        let time = |k: usize| short[k].0.median();
        let best = (0..short.len()).min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(0);

        let finalists = [&shares[best], "greedy", "auto"].map(String::from);
        let repeats = plan.repeats(5);
        let steps = fitting(3 * repeats, (2.0 * time(best) + greedy) / 3.0);
        let long = example.measure(setting, &finalists, steps, repeats);

        let name = example.name();
        let fixed = shares.iter().zip(&short).map(|row| (row, &short[best].0));
        let chosen = finalists.iter().zip(&long).skip(1).map(|row| (row, &long[0].0));
        for ((strategy, (times, share)), best) in fixed.chain(chosen) {
            self.table.row([
                name.clone(),
                strategy.clone(),
                format!("{:.0}%", 100.0 * share),
                Unit::Seconds.show(times.median()),
                format!("{:.2}×", times.over(best).median()),
            ]);
        }
        let baseline = format!("{}, the best share", shares[best]);
        for (k, target) in [(1, Target::None), (2, setting.target)] {
            let name = format!("{name}, {steps} steps: {}", finalists[k]);
            scores.ratio(&name, Unit::Seconds, &long[k].0, (&baseline, &long[0].0), target);
        }
        let best_name = format!("{name}: {}", shares[best]);
        scores.speedup(&best_name, &short[best].0, ("0%", &short[0].0), Target::None);

        let points = percents.iter().enumerate().map(|(k, &x)| (f64::from(x), time(0) / time(k)));
        let mut chart = std::mem::take(&mut self.chart).series(&name, points);
        for (strategy, (times, share)) in finalists.iter().zip(&long).skip(1) {
            let speedup = time(0) / time(best) * long[0].0.over(times).median();
            chart = chart.series(format!("{name}, {strategy}"), [(100.0 * share, speedup)]);
        }
        self.chart = chart;
    }
}
