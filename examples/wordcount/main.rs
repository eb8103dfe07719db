//! MapReduce over streams. Start reading at `job.rs`.

mod job;

use clap::{Parser, ValueEnum, value_parser};
use imbrex::{Error, Result, Runtime};
use imbrex_kit::pieces::Source;
use imbrex_kit::program;
use job::{Form, Job};
use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// By default, one rank in this many reduces.
const RANKS_PER_REDUCER: u32 = 16;

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Every worker maps all of its input, and then all shuffle and reduce
    Coupled,
    /// Mappers stream partial counts to reducers as they go
    Decoupled,
}

/// Counts words: maximal runs of bytes other than space, tab, LF, FF and CR.
///
/// Words are compared and ordered as bytes, in any encoding, so a byte-order mark is part of a
/// file's first word. Bytes that are not UTF-8 are shown as U+FFFD. A word ends with its file, and
/// has at most 256 MiB. `seconds` includes reading.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// Files that every rank can read; a pipe, such as /dev/stdin, is read by one worker
    /// [default: 8 million generated words]
    #[arg(long, num_args = 1.., value_name = "FILE")]
    input: Vec<PathBuf>,
    /// When the counts are brought together
    #[arg(long, value_enum, default_value_t = Mode::Decoupled, ignore_case = true)]
    mode: Mode,
    /// Decoupled: the share of the workers that only reduce, between 0 and 1 [default: 1/16 on 16
    /// ranks or more; on fewer, where they would be mostly idle, every worker does both]
    #[arg(long, value_parser = imbrex_kit::flags::share)]
    share: Option<f64>,
    /// Decoupled: how many different words a mapper gathers before it passes their counts on
    #[arg(long, default_value_t = job::COMBINE, value_name = "WORDS")]
    combine: usize,
    /// The size of the blocks in which the input is dealt to the mappers, up to 64 MiB
    #[arg(long, default_value_t = job::BLOCK, value_name = "BYTES")]
    #[arg(value_parser = value_parser!(u64).range(1..=64 << 20))]
    block: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Groups are declared before the job starts, when only the environment knows its size.
fn default_share() -> Option<f64> {
    let names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "IMBREX_RANKS"];
    let ranks: u32 = names.iter().find_map(|name| env::var(name).ok()?.trim().parse().ok())?;
    (ranks >= RANKS_PER_REDUCER).then_some(1.0 / f64::from(RANKS_PER_REDUCER))
}

fn run(flags: &Flags, job: &Job, rt: &Runtime) -> Result<()> {
    let began = Instant::now();
    let sources = flags.input.iter().map(Source::survey).collect::<Result<Vec<_>, _>>();
    let sources = sources.map_err(Error::usage)?;
    for doubt in sources.iter().filter_map(Source::doubt) {
        program::note(format_args!("warning: {doubt}. Its bytes are counted as they are"));
    }
    let summary = job.run(rt, sources, flags.block)?;
    let seconds = began.elapsed().as_secs_f64();
    let top = summary.top.iter().map(|(word, count)| (String::from_utf8_lossy(word), count));
    let result = serde_json::json!({
        "words": summary.words,
        "distinct": summary.distinct,
        "top": Vec::from_iter(top),
        "seconds": seconds,
    });
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    let form = match flags.mode {
        Mode::Coupled => Form::Coupled,
        Mode::Decoupled => {
            Form::Decoupled { share: flags.share.or_else(default_share), combine: flags.combine }
        }
    };
    let job = Job::new(form).unwrap_or_else(|error| program::refuse(error));
    job.builder().main(|rt| run(&flags, &job, rt))
}
