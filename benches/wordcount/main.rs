//! `wordcount` on skewed input: decoupled against coupled, against `sort | uniq -c`, and predicted
//! for large jobs.

mod corpus;
mod costs;
#[path = "../../examples/wordcount/job.rs"]
mod job;
mod model;

use clap::{Parser, value_parser};
use corpus::Corpus;
use imbrex::{Error, Result};
use imbrex_kit::bench::{self, Plan, Scores, Target, Unit};
use imbrex_kit::program;
use imbrex_kit::words::Summary;
use job::{Form, Job};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

type Comparison = fn(&Plan, &Corpus) -> Result<()>;

const ALL: &[(&str, Comparison)] = &[("modes", modes), ("sort", sort), ("predicted", model::show)];

/// Counts Zipf-distributed words in files of very different sizes.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if two
/// contenders' counts differ.
#[derive(Parser)]
#[command(name = "wordcount", bin_name = "cargo bench --bench wordcount --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// How many million words to count; each million takes about 6 MB of disk
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    millions: u32,
}

#[derive(Clone, Copy)]
enum Contender {
    Imbrex(&'static str, Form),
    Pipeline,
}

const DECOUPLED: Contender =
    Contender::Imbrex("decoupled", Form::Decoupled { share: None, combine: job::COMBINE });

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Imbrex(name, _) = self { name } else { "tr | sort | uniq -c" })
    }
}

impl Contender {
    /// The seconds from start-up to the end, and a checksum of the counts.
    fn run(&self, corpus: &Corpus) -> Result<(f64, u64)> {
        let (seconds, Summary { words, distinct, top }) = match *self {
            Self::Pipeline => corpus.sort()?,
            Self::Imbrex(_, form) => {
                let (began, job) = (Instant::now(), Job::new(form)?);
                let builder = job.builder().ranks(bench::cores()).workers(1);
                let summary = builder.drive(|rt| job.run(rt, corpus.sources()?, job::BLOCK))?;
                let summary = summary.ok_or_else(|| Error::usage("run this without a launcher"))?;
                (began.elapsed().as_secs_f64(), summary)
            }
        };
        let mut hasher = DefaultHasher::new();
        (words, distinct, top).hash(&mut hasher);
        Ok((seconds, hasher.finish()))
    }
}

fn modes(plan: &Plan, corpus: &Corpus) -> Result<()> {
    let apart = Form::Decoupled { share: Some(0.125), combine: job::COMBINE };
    let contenders =
        [Contender::Imbrex("coupled", Form::Coupled), DECOUPLED, Contender::Imbrex("apart", apart)];
    let rounds = bench::interleave(plan.repeats(9), &contenders, |it| it.run(corpus));
    let [coupled, both, apart] = [0, 1, 2].map(|k| rounds.samples(k, |&seconds| seconds));
    let mut scores = Scores::default();
    for (measure, times) in [
        ("Decoupled, every rank maps and reduces", &both),
        ("Decoupled, an eighth of the ranks (at least one) only reduce", &apart),
    ] {
        scores.speedup(measure, times, ("coupled", &coupled), Target::None);
    }
    let rate = corpus.bytes as f64 / both.median();
    scores.value("Decoupled, text counted", Unit::BytesPerSecond, rate, Target::None);
    plan.heading(format_args!("Measured on {} in-process ranks: {corpus}", bench::cores()));
    program::line(scores);
    Ok(())
}

fn sort(plan: &Plan, corpus: &Corpus) -> Result<()> {
    let contenders = [DECOUPLED, Contender::Pipeline];
    let rounds = bench::interleave(plan.repeats(3), &contenders, |it| it.run(corpus));
    let [ours, theirs] = [0, 1].map(|k| rounds.samples(k, |&seconds| seconds));
    let mut scores = Scores::default();
    scores.speedup("Decoupled", &ours, ("tr | sort | uniq -c", &theirs), Target::AtLeast(5.0));
    plan.heading(format_args!("Measured on {} cores, with LC_ALL=C: {corpus}", bench::cores()));
    program::line(scores);
    Ok(())
}

fn main() {
    let Flags { plan, millions } = program::flags();
    let mut chosen = plan.choose(ALL);
    let words = plan.sized(millions as usize * 1_000_000, 200_000);
    let done = Corpus::write(words).and_then(|corpus| chosen.try_for_each(|it| it(&plan, &corpus)));
    done.unwrap_or_else(|error| program::fail(error));
}
