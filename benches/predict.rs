//! `imbrex predict` against real runs on slower links.
//!
//! Each repeat traces Jacobi on the fast link, predicts from that trace, and runs on the slow link.
//! Links are set from a first run's step time, so that neither computing nor the link alone gives
//! the answer on any machine.

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Samples, Table, Unit};
use imbrex_kit::{examples, program};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fmt};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The most that a prediction may be off, as a share of the real time.
const TARGET: f64 = 0.1;
/// What a full frame on the shaped link carries: 1,514 bytes less the headers of Ethernet (14),
/// IP (20) and TCP with timestamps (32).
const TCP_PAYLOAD: f64 = 1448.0 / 1514.0;

/// Compares `imbrex predict` with real runs, and prints a Markdown table.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "predict", bin_name = "cargo bench --features mpi --bench predict --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

struct Case {
    name: &'static str,
    blocks: u32,
    /// The link's latency, and its time for one step's edges, in steps of the fast run.
    latency: f64,
    transfer: f64,
    /// That of the slow run, if not the default. The trace always has the default.
    policy: Option<&'static str>,
    /// Whether the link is shaped TCP between MPI ranks, and not emulated in one process.
    shaped: bool,
}

const fn case(name: &'static str, blocks: u32, latency: f64, transfer: f64) -> Case {
    Case { name, blocks, latency, transfer, policy: None, shaped: false }
}

const CASES: [Case; 6] = [
    case("latency", 2, 1.0, 0.0),
    case("latency, many actors", 8, 2.0, 0.0),
    case("bandwidth", 2, 0.0, 1.5),
    case("both, many actors", 4, 1.0, 1.0),
    Case { policy: Some("none"), ..case("both, another policy", 4, 1.0, 1.0) },
    Case { shaped: true, ..case("shaped TCP", 2, 0.0, 1.5) },
];

/// The examples' folder and the `imbrex` command, which are built on first use.
static BUILT: LazyLock<(PathBuf, PathBuf)> = LazyLock::new(|| {
    let examples = bench::examples(ROOT, imbrex::FEATURES);
    let imbrex = examples.with_file_name("imbrex");
    if bench::prebuilt_examples().is_some() {
        return (examples, imbrex);
    }
    program::note("building the imbrex command");
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--quiet", "-p", "imbrex-cli"]).current_dir(ROOT);
    // The examples are in TARGET/PROFILE/examples.
    cargo.arg("--target-dir").args(examples.ancestors().nth(2));
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    output(&mut cargo).unwrap_or_else(|cause| program::fail(cause));
    (examples, imbrex)
});

fn output(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.env("MPIEXEC_TIMEOUT", "300").stdin(Stdio::null()).output();
    let output = output.map_err(|cause| format!("cannot start {command:?}: {cause}"))?;
    if !output.status.success() {
        return Err(format!("{} ({})", String::from_utf8_lossy(&output.stderr), output.status));
    }
    Ok(output.stdout)
}

/// Gives the `seconds` that a command prints, and its checksum if it has one.
fn seconds(command: &mut Command) -> Result<(f64, u64), String> {
    let json: Value = serde_json::from_slice(&output(command.arg("--json"))?)
        .map_err(|cause| format!("its output is not one JSON object: {cause}"))?;
    let checksum = json["checksum"].as_str().and_then(|hex| u64::from_str_radix(hex, 16).ok());
    Ok((json["seconds"].as_f64().ok_or("it printed no `seconds`")?, checksum.unwrap_or(0)))
}

fn shaped_mpirun(megabits: f64) -> Command {
    let mut script = Command::new(Path::new(ROOT).join("scripts/shaped-mpirun"));
    script.arg(format!("{megabits:.3}"));
    script
}

#[derive(Clone, Copy, Debug)]
enum Contender {
    Predicted,
    Real,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Predicted => "the trace and its prediction",
            Self::Real => "the run on the slow link",
        })
    }
}

impl Case {
    /// Jacobi on two ranks of one worker: under `launcher`, or else in one process.
    fn jacobi(&self, launcher: Option<Command>, (size, steps): (u32, u32)) -> Command {
        let jacobi = BUILT.0.join("jacobi");
        let mut command = launcher.unwrap_or_else(|| Command::new(&jacobi));
        if self.shaped {
            command.arg(jacobi);
        } else {
            command.env("IMBREX_RANKS", "2");
        }
        let flags = format!("--size {size} --blocks {} --steps {steps}", self.blocks);
        command.env("IMBREX_WORKERS", "1").args(flags.split(' '));
        command
    }

    fn compare(&self, plan: &Plan, trace: &Path) -> Result<Vec<String>, String> {
        let problem @ (size, steps) = plan.sized((3072, 50), (256, 10));
        let fast = || self.jacobi(self.shaped.then(|| examples::mpirun(2)), problem);
        let step = seconds(&mut fast())?.0 / f64::from(steps);
        // In each step, each rank sends the other one line of the grid.
        let rate = (8.0 * f64::from(size) / (self.transfer * step) / 1e3).round();
        let mut link = format!("latency={:.0}us", self.latency * step * 1e6);
        if self.transfer > 0.0 {
            link += &format!(",bandwidth={rate}kB/s");
        }
        let contenders = [Contender::Predicted, Contender::Real];
        let rounds = bench::interleave(plan.repeats(5), &contenders, |contender| {
            let (fast, checksum, mut slow) = match contender {
                Contender::Predicted => {
                    let (fast, checksum) = seconds(fast().env("IMBREX_TRACE", trace))?;
                    let mut predict = Command::new(&BUILT.1);
                    predict.arg("predict").arg(trace).args(["--link", &link]);
                    predict.args(self.policy.map(|policy| format!("--policy={policy}")));
                    (fast, Some(checksum), predict)
                }
                Contender::Real => {
                    let launcher = self.shaped.then(|| shaped_mpirun(rate * 8e-3 / TCP_PAYLOAD));
                    let mut run = self.jacobi(launcher, problem);
                    run.envs((!self.shaped).then_some(("IMBREX_LINK", &link)));
                    run.envs(self.policy.map(|policy| ("IMBREX_POLICY", policy)));
                    (0.0, None, run)
                }
            };
            let (slow, own) = seconds(&mut slow)?;
            Ok::<_, String>(((fast, slow), checksum.unwrap_or(own)))
        });
        let [predicted, real] = [0, 1].map(|contender| rounds.samples(contender, |run| run.1));
        let show = |samples: &Samples| Unit::Seconds.show(samples.median());
        let ratios = predicted.over(&real);
        let (ratio, (low, high)) = (ratios.median(), ratios.quartiles());
        Ok(vec![
            format!("{} ({} actors)", self.name, self.blocks.pow(2)),
            format!("`{link}`"),
            show(&rounds.samples(0, |run| run.0)),
            Unit::Seconds.show(self.latency.max(self.transfer) * step * f64::from(steps)),
            show(&predicted),
            show(&real),
            format!("{ratio:.3}× ({low:.2}–{high:.2})"),
            bench::verdict((ratio - 1.0).abs() <= TARGET).into(),
        ])
    }
}

fn main() {
    let Flags { plan } = program::flags();
    let folder = tempfile::tempdir()
        .unwrap_or_else(|cause| program::fail(format_args!("no folder for the trace: {cause}")));
    let columns = "Case,Link,Fast run,Link alone,Predicted,Real,Ratio,Within 10%";
    let mut table = Table::new(columns.split(','));
    for case in plan.choose(&CASES.map(|case| (case.name, case))) {
        if case.shaped
            && let Err(cause) = output(shaped_mpirun(100.0).arg("true"))
        {
            let cause = cause.lines().next().unwrap_or("");
            let why = format!("skipped: needs root, iproute2 and Open MPI ({cause})");
            table.row([case.name, "", "", "", "", "", "", &why]);
            continue;
        }
        let row = case.compare(&plan, &folder.path().join("trace.json"));
        table
            .row(row.unwrap_or_else(|cause| program::fail(format_args!("{}: {cause}", case.name))));
    }
    plan.heading("Predictions against real runs");
    program::line(format_args!(
        "{table}\nJacobi on two ranks. Every link is emulated: shaped TCP by the kernel, and the \
         others by IMBREX_LINK. \"Link alone\" is the steps' latency or their transfer \
         time, whichever is more."
    ));
}
