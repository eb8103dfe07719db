//! What tracing costs the `jacobi` example.
//!
//! Three runs take turns: one that traces, and two that do not. The ratio of those two is the noise.

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Scores, Target, Unit};
use imbrex_kit::program;
use serde_json::Value;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io};

const LARGE: Job = Job { size: 2048, blocks: 4, steps: 50, ranks: 1, target: Target::AtMost(1.03) };
const SMALL: Job = Job { size: 256, blocks: 8, steps: 400, ranks: 1, target: Target::None };

const ALL: &[(&str, Job)] = &[
    ("jacobi-2048-one-rank", LARGE),
    ("jacobi-2048-two-ranks", Job { ranks: 2, ..LARGE }),
    ("jacobi-256-one-rank", SMALL),
    ("jacobi-256-two-ranks", Job { ranks: 2, ..SMALL }),
];

/// Times the Jacobi example with and without IMBREX_TRACE.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "tracing", bin_name = "cargo bench --bench tracing --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

#[derive(Clone, Copy)]
struct Job {
    size: u32,
    blocks: u32,
    steps: u32,
    ranks: u32,
    target: Target,
}

struct Run {
    step: f64,
    /// From printing the result to exiting, which is when a trace is written.
    ending: f64,
    trace_bytes: f64,
}

impl Job {
    fn run(&self, jacobi: &Path, trace: Option<&Path>) -> Result<(Run, u64), Box<dyn Error>> {
        let Self { size, blocks, steps, ranks, .. } = *self;
        let mut child = Command::new(jacobi)
            .args(format!("--json --size {size} --blocks {blocks} --steps {steps}").split(' '))
            .env("IMBREX_RANKS", ranks.to_string())
            .envs(trace.map(|path| ("IMBREX_TRACE", path)))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().ok_or("it has no output")?).read_line(&mut line)?;
        let printed = Instant::now();
        let output = child.wait_with_output()?;
        let ending = printed.elapsed().as_secs_f64();
        if !output.status.success() {
            Err(format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)))?;
        }

        let json: Value = serde_json::from_str(&line)?;
        let seconds = json["seconds"].as_f64().ok_or("it gave no `seconds`")?;
        let checksum = json["checksum"].as_str().ok_or("it gave no `checksum`")?;
        let bytes =
            trace.map_or(Ok(0), discard).map_err(|cause| format!("it left no trace: {cause}"))?;
        let run = Run { step: seconds / f64::from(steps), ending, trace_bytes: bytes as f64 };
        Ok((run, u64::from_str_radix(checksum, 16)?))
    }

    fn compare(&self, repeats: u32, jacobi: &Path, trace: &Path, scores: &mut Scores) {
        let rounds = bench::interleave(repeats, &["on", "off", "off again"], |&tracing| {
            self.run(jacobi, (tracing == "on").then_some(trace))
        });
        let [on, off, again] = [0, 1, 2].map(|k| rounds.samples(k, |run| run.step));
        let ranks = if self.ranks == 1 { "one rank" } else { "two ranks" };
        let name = format!("Jacobi {}, {} actors, {ranks}", self.size, self.blocks.pow(2));
        let (unit, off) = (Unit::Seconds, ("off", &off));
        scores.ratio(&format!("{name}: step, on"), unit, &on, off, self.target);
        scores.ratio(&format!("{name}: step, off (noise)"), unit, &again, off, Target::None);

        let [on, off] = [0, 1].map(|k| rounds.samples(k, |run| run.ending));
        let size = Unit::Bytes.show(rounds.samples(0, |run| run.trace_bytes).median());
        let name = format!("{name}: writing {} steps, {size}", self.steps);
        scores.value(&name, unit, on.less(&off).median(), Target::None);
    }
}

/// Removes a file, and returns its size.
fn discard(path: &Path) -> io::Result<u64> {
    let bytes = fs::metadata(path)?.len();
    fs::remove_file(path).map(|()| bytes)
}

fn main() {
    let Flags { plan } = program::flags();
    let jobs = plan.choose(ALL);
    let examples = bench::examples(env!("CARGO_MANIFEST_DIR"), imbrex::FEATURES);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))
        .unwrap_or_else(|cause| program::fail(format_args!("no folder for traces: {cause}")));
    let (jacobi, trace) = (examples.join("jacobi"), folder.path().join("trace.json"));

    let mut scores = Scores::default();
    for &job in jobs {
        let job = Job { steps: plan.sized(job.steps, 3), ..job };
        job.compare(plan.repeats(27), &jacobi, &trace, &mut scores);
    }
    plan.heading(format_args!("Tracing, on {} cores of real hardware", bench::cores()));
    program::line(format_args!(
        "{scores}\nA step's time leaves out the writing of the file, which is how much longer a \
         traced run takes to exit.\nOff against off is the least that this bench can tell apart. \
         The ranks are in one process."
    ));
}
