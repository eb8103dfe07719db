//! The offload queue, generated kernels and `auto`, against hand-written CUDA and fixed shares.
//!
//! The binary needs nothing beside it but a driver and NVRTC, so it can be built elsewhere and
//! copied to a GPU's machine. Give it `--bench` there, as Cargo does, or it makes a quick run.

mod card;
mod cases;
mod data;
mod emulated;
#[path = "../../examples/md/simulation.rs"]
mod md;
mod on_gpu;
mod requests;
#[path = "../../examples/stencil2d/simulation.rs"]
mod stencil2d;
mod sweep;

use card::{Card, Outcome};
use cases::Case;
use clap::Parser;
use imbrex_kit::bench::{self, Plan, Samples, Scores, Target};
use imbrex_kit::program;
use requests::Load;
use std::env;
use std::fmt::Display;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;
use sweep::{Example, Setting, Sweeps};

type Comparison = fn(&mut Bench) -> Outcome<()>;

const ALL: &[(&str, Comparison)] = &[
    ("overlap", |bench| {
        bench.emulate(emulated::overlap)?;
        bench.on_gpu("64 requests of 4 MiB each way", on_gpu::overlap)
    }),
    ("copies", |bench| bench.on_gpu("Copies through the pool", on_gpu::copies)),
    ("kernels", |bench| bench.on_gpu("Generated kernels", on_gpu::kernels)),
    ("batching", |bench| {
        bench.emulate(emulated::batching)?;
        bench.on_gpu("10,000 tiny requests, batched", on_gpu::batching)
    }),
    ("host-loops", Bench::host_loops),
    ("sweep-stencil2d", |bench| {
        let size = bench.plan.sized([6144, 6096], [600, 600]);
        let small = Example::Stencil {
            size: bench.plan.sized([2032; 2], [100; 2]),
            tile: bench.plan.sized(254, 32),
        };
        bench.sweep("stencil2d", Example::Stencil { size, tile: 254 }, small)
    }),
    ("sweep-md", |bench| {
        let small = Example::Md { side: 3, particles: bench.plan.sized(128, 8) };
        bench.sweep("md", Example::Md { side: 5, particles: bench.plan.sized(256, 16) }, small)
    }),
];

/// Compares GPU offload with hand-written CUDA on the first GPU, and sweeps the device's share.
///
/// With no GPU those rows are skipped, and the queue runs on the test device, whose times are
/// emulated. A missed target is shown in the table. The exit status is 1 only if a run fails, or
/// if checksums differ.
#[derive(Parser)]
#[command(name = "offload", bin_name = "cargo bench --features cuda --bench offload --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// Where to write the sweep's plot, as SVG [default: in the target folder under Cargo, or
    /// else in this one]
    #[arg(long)]
    plot: Option<PathBuf>,
}

/// The times of contenders that take turns, after a round to warm up. `run` is given one's number,
/// and returns its seconds and a checksum. Exits unless all the checksums are equal.
fn contest<const N: usize, E: Display>(
    repeats: u32,
    names: [&str; N],
    mut run: impl FnMut(usize) -> Result<(f64, u64), E>,
) -> [Samples; N] {
    let number = |name: &&str| names.iter().take_while(|other| *other != name).count();
    let rounds = bench::interleave(repeats + 1, &names, |name| run(number(name)));
    std::array::from_fn(|k| rounds.results(k)[1..].iter().copied().collect())
}

fn tiny_load(plan: &Plan) -> Load {
    Load { count: plan.sized(10_000, 500), len: 64 }
}

/// They leave cores for the queue's thread.
fn tiny_workers() -> usize {
    (bench::cores() / 2).clamp(1, 4)
}

struct Bench {
    plan: Plan,
    /// Or why there is none.
    card: Result<Card, String>,
    gpu: Scores,
    host: Scores,
    emulated: Scores,
    sweeps: Sweeps,
}

impl Bench {
    fn on_gpu(
        &mut self,
        row: &str,
        compare: fn(&Plan, &Card, &mut Scores) -> Outcome<()>,
    ) -> Outcome<()> {
        match &self.card {
            Ok(card) => compare(&self.plan, card, &mut self.gpu)?,
            Err(why) => self.gpu.skip(row, why),
        }
        Ok(())
    }

    fn emulate(&mut self, compare: fn(&Plan, &mut Scores) -> Outcome<()>) -> Outcome<()> {
        if self.card.is_ok() { Ok(()) } else { compare(&self.plan, &mut self.emulated) }
    }

    /// Sweeps `full` on a GPU, or else `small` on the test device.
    fn sweep(&mut self, name: &str, full: Example, small: Example) -> Outcome<()> {
        if let Err(why) = &self.card {
            self.gpu.skip(&format!("{name}: auto"), why);
            self.sweeps.add(&self.plan, small, &emulated::SWEEP, &mut self.emulated);
        } else {
            let (devices, target) = (on_gpu::DEVICES, Target::AtMost(1.05));
            let setting = Setting { devices, workers: None, seconds: 40.0, target };
            self.sweeps.add(&self.plan, full, &setting, &mut self.gpu);
        }
        Ok(())
    }

    fn host_loops(&mut self) -> Outcome<()> {
        // Each fits in a core's cache, so that the loop is timed and not the memory.
        for (name, case, times) in [
            ("saxpy", Case::saxpy(1 << 14), 5000),
            ("stencil", Case::stencil([254, 254]), 1000),
            ("md's forces", Case::forces(self.plan.sized(256, 8), self.plan.sized(32_000, 400)), 8),
        ] {
            let (times, mut output) =
                (self.plan.sized(times, 1), vec![f32::NAN; case.output_len()]);
            let loops = [Case::run_generated, Case::run_by_hand];
            let [ours, by_hand] =
                contest(self.plan.repeats(11), ["generated", "hand-written"], |k| {
                    let began = Instant::now();
                    (0..times).for_each(|_| loops[k](&case, black_box(&mut output)));
                    let seconds = began.elapsed().as_secs_f64() / f64::from(times);
                    Outcome::Ok((seconds, data::take_checksum(0, &mut output)))
                });
            let name = format!("Generated {name}");
            self.host.speedup(&name, &ours, ("Rust by hand", &by_hand), Target::None);
        }
        Ok(())
    }

    fn print(&self, device: &str, plot: &Path) {
        if !self.sweeps.table.is_empty() {
            self.plan.heading(format_args!("The device's share: {device}"));
            program::line(format_args!(
                "{}\nRuns of one length gave the same bits under every strategy. The times of \
                 `greedy` and `auto` include their tuning.",
                self.sweeps.table
            ));
            match std::fs::write(plot, self.sweeps.chart.svg()) {
                Ok(()) => program::line(format_args!("The plot is in {}", plot.display())),
                Err(cause) => {
                    program::note(format_args!("cannot write {}: {cause}", plot.display()))
                }
            }
        }
        let gpu = self.card.as_ref().map_or("a GPU: not run", |card| &card.name);
        for (title, scores) in [
            ("Host loops, on one core of real hardware".to_owned(), &self.host),
            ("Emulated, on the test device (not a GPU)".to_owned(), &self.emulated),
            (format!("The targets, on {gpu}"), &self.gpu),
        ] {
            if !scores.is_empty() {
                self.plan.heading(title);
                program::line(scores);
            }
        }
    }
}

fn main() {
    let Flags { plan, plot } = program::flags();
    let chosen = plan.choose(ALL);
    let card = Card::open().unwrap_or_else(|cause| program::fail(format_args!("the GPU: {cause}")));
    if let Some(why) =
        card.as_ref().err().filter(|_| env::var_os("REQUIRE_GPU").is_some_and(|on| on == "1"))
    {
        program::fail(format_args!("REQUIRE_GPU is set, but there is {why}"));
    }
    let device = match &card {
        Ok(card) => format!("{} and {} cores", card.name, bench::cores()),
        Err(_) => "emulated, on the test device (not a GPU)".into(),
    };
    let plot = plot.unwrap_or_else(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .parent()
            .filter(|_| env::var_os("CARGO").is_some());
        target.unwrap_or(Path::new(".")).join(plan.sized("offload.svg", "offload-smoke.svg"))
    });
    let [gpu, host, emulated] = Default::default();
    let mut bench =
        Bench { plan: plan.clone(), card, gpu, host, emulated, sweeps: Sweeps::new(&device) };
    let outcome = chosen.into_iter().try_for_each(|compare| compare(&mut bench));
    bench.print(&device, &plot);
    outcome.unwrap_or_else(|cause| program::fail(cause));
}
