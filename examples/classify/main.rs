//! An online classifier of collision events. Start reading at `stages.rs`.

mod stages;

use clap::{Parser, value_parser};
use imbrex::stream::{Output, Plan, Route, Size, Stage, Streams};
use imbrex::{Builder, Error, Result, Runtime};
use imbrex_kit::events::{self, Event, Model, Sheet};
use imbrex_kit::program;
use stages::{Confusion, Input, Task};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// Sorts events into signal and background as they are read, by Gaussian naive Bayes.
///
/// The model learns from the first events, and then judges all, those included. `signal` is the
/// number judged to be signal, and `accuracy` the share judged as labelled. `seconds` includes
/// reading, but not training.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// A CSV file that every rank can read, with a label (1 for signal, 0 for background) and 28
    /// numbers in each row, as in the HIGGS data set. A header is optional, and may put `label` in
    /// any column. Commas, semicolons, tabs, bars or spaces separate [default: generated events]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// How many events to generate
    #[arg(long, default_value_t = 2_000_000, conflicts_with = "input")]
    #[arg(value_parser = value_parser!(u64).range(2..1 << 53))]
    events: u64,
    /// Which events to generate
    #[arg(long, default_value_t = 1, conflicts_with = "input")]
    seed: u64,
    /// How many of the first events to learn from, up to 10 million
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(2..=10_000_000))]
    train: u32,
    /// The share of the workers that only classify, between 0 and 1 [default: every worker both
    /// reads and classifies]
    #[arg(long, value_parser = imbrex_kit::flags::share)]
    share: Option<f64>,
    /// The size of the blocks in which the file is dealt to its readers, up to 64 MiB
    #[arg(long, default_value_t = 256 << 10, value_name = "BYTES")]
    #[arg(value_parser = value_parser!(u64).range(1..=64 << 20))]
    block: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn plan(share: Option<f64>) -> Result<(Streams, Output<Confusion>)> {
    let mut plan = Plan::new();
    let sensors = plan.group("sensors", share.map_or(Size::All, |_| Size::Rest));
    let classifiers = plan.group("classifiers", share.map_or(Size::All, Size::Fraction));
    // Where every worker does both, events stay where they were read.
    let route = share.map_or(Route::Fixed, |_| Route::LeastLoaded);
    let events = plan.channel::<Event>("events").route(route).between(sensors, classifiers);
    plan.stage(sensors, async move |stage: Stage| stages::sense(stage, events).await);
    let verdicts =
        plan.stage(classifiers, async move |stage: Stage| stages::classify(stage, events).await);
    Ok((plan.build()?, verdicts))
}

/// The input, and the events to learn from.
fn open(flags: &Flags) -> Result<(Input, Vec<Event>)> {
    let &Flags { events, seed, train, block, .. } = flags;
    let Some(path) = &flags.input else {
        let first = (0..events.min(train.into())).map(|k| events::generate(seed, k));
        return Ok((Input::Generated { events, seed }, first.collect()));
    };
    let sheet = Sheet::survey(path).map_err(Error::usage)?;
    if let Some(name) = sheet.guessed_label() {
        program::note(format_args!(
            "warning: {name:?} is taken for the label; if another column is, name it `label`"
        ));
    }
    let first = sheet.first(train as usize).map_err(Error::usage)?;
    Ok((Input::File { sheet, block }, first))
}

fn run(flags: &Flags, streams: &Streams, verdicts: Output<Confusion>, rt: &Runtime) -> Result<()> {
    let (input, first) = open(flags)?;
    let model = Model::train(&first).ok_or_else(|| {
        Error::usage(format!(
            "the first {} events all have one label, and the model needs both; shuffle the rows, \
             add some, or raise --train",
            first.len()
        ))
    })?;

    let began = Instant::now();
    streams.start(rt, &Task { input, model })?;
    let verdicts = streams.finish(rt)?.of(verdicts)?;
    let seconds = began.elapsed().as_secs_f64();

    let count = |label: usize, verdict: usize| verdicts.iter().map(|it| it[label][verdict]).sum();
    let (right, wrong): ([u64; 2], [u64; 2]) =
        ([count(0, 0), count(1, 1)], [count(1, 0), count(0, 1)]);
    let events: u64 = right.iter().chain(&wrong).sum();
    let result = serde_json::json!({
        "events": events,
        "signal": right[1] + wrong[1],
        "accuracy": (right[0] + right[1]) as f64 / events as f64,
        "trained_on": first.len(),
        "seconds": seconds,
    });
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    let (streams, verdicts) = plan(flags.share).unwrap_or_else(|error| program::refuse(error));
    streams.register(Builder::new()).main(|rt| run(&flags, &streams, verdicts, rt))
}
