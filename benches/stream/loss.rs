//! Transmission loss: how much of one stage's sustained injection rate more stages give up.
//!
//! A stage is one hop, so three of them join four levels of ranks. The last level applies the scale
//! kernel, and so does each relay before it sends on.
//!
//! With a core for each rank, a pipeline runs at the rate of its slowest rank. Where cores are too
//! few, that rate is predicted from two runs on two ranks: one stage as it is, and a relay that has
//! one core to itself while the other feeds it and takes delivery. A tree's relays get two streams
//! and send on half of what they get, so that every rank past the producers has as much to read.

use crate::Flags;
use crate::job::Job;
use crate::kernel::Kernel;
use crate::pipeline::{Case, Element, Layout, Outcome, Pipeline};
use imbrex_kit::bench::{self, Rounds, Samples, Scores, Table, Target, Unit};
use imbrex_kit::program;

const LARGE: Element = Element::Written(256 << 10);

pub(crate) fn small_chain(flags: &Flags, scores: &mut Scores) {
    compare(flags, scores, "chain", Element::Sliced, [1, 1, 1, 1]);
}

pub(crate) fn large_chain(flags: &Flags, scores: &mut Scores) {
    compare(flags, scores, "chain", LARGE, [1, 1, 1, 1]);
}

pub(crate) fn tree(flags: &Flags, scores: &mut Scores) {
    compare(flags, scores, "tree", LARGE, [8, 4, 2, 1]);
}

fn compare(flags: &Flags, scores: &mut Scores, shape: &str, element: Element, levels: [usize; 4]) {
    let job = |layout, kernel| {
        Job::Streams(Pipeline {
            layout,
            halves: levels[0] > levels[1],
            cases: vec![Case { element, kernel }],
            length: 2 * flags.length(),
            tuning: flags.tuning,
        })
    };
    let play = |jobs: &[Job]| {
        let mut rounds = Rounds::new(jobs.len());
        (0..flags.repeats()).for_each(|_| rounds.play(|n| jobs[n].launch::<Outcome>().remove(0)));
        rounds
    };
    let injection = |rounds: &Rounds<Outcome>, n| rounds.samples(n, |run| run.injection.sustained);
    let (cores, ranks) = (bench::cores(), levels.iter().sum::<usize>());

    let (how, rates, grounds) = if cores >= ranks || flags.oversubscribe {
        let whole = |stages: usize| job(Layout::Levels(levels[..=stages].into()), Kernel::Scale);
        let rounds = play(&[1, 2, 3].map(whole));
        let how = if cores >= ranks { "measured" } else { "measured on shared cores" };
        (how, [0, 1, 2].map(|n| injection(&rounds, n)), String::new())
    } else {
        let one_stage = job(Layout::Levels(vec![1, 1]), Kernel::Scale);
        let rounds = play(&[one_stage, job(Layout::Folded, Kernel::Deliver)]);
        let slowest = |(ends, relay): (&Outcome, &Outcome)| {
            ends.injection.sustained.min(relay.injection.sustained)
        };
        let relayed =
            Samples::from_iter(rounds.results(0).iter().zip(rounds.results(1)).map(slowest));
        let rates = [injection(&rounds, 0), relayed.clone(), relayed];
        ("predicted", rates.map(|rates| rates.map(|rate| rate * levels[1] as f64)), costs(&rounds))
    };

    let mut table = Table::new(["Stages", "Ranks", &format!("Sustained injection, {how}"), "Loss"]);
    for (stages, rate) in (1..).zip(&rates) {
        table.row([
            stages.to_string(),
            Vec::from_iter(levels[..=stages].iter().map(usize::to_string)).join("-"),
            Unit::BytesPerSecond.show(rate.median()),
            format!("{:.1}%", 100.0 * (1.0 - rate.over(&rates[0]).median())),
        ]);
    }
    flags.plan.heading(format_args!("Loss in a {shape} of {element}: {how}, on {cores} cores"));
    program::line(format_args!("{table}{grounds}"));
    scores.ratio(
        &format!("Three stages, {shape} of {element}, {how}"),
        Unit::BytesPerSecond,
        &rates[2],
        ("one stage", &rates[0]),
        // Ranks that share cores say nothing about the target.
        if cores < ranks && flags.oversubscribe { Target::None } else { Target::AtLeast(0.9) },
    );
}

/// What a prediction rests on. `rounds` has the run of one stage, and then the folded one.
fn costs(rounds: &Rounds<Outcome>) -> String {
    let mut table =
        Table::new(["Measured, per MB", "In its stage", "Transfer and waiting", "In all"]);
    for (role, run, level) in [("producer", 0, 0), ("relay", 1, 1), ("consumer", 0, 1)] {
        let all = rounds.samples(run, |run| run.elapsed);
        let busy = rounds.samples(run, |run| run.busy[level]);
        let show = |per_byte: &Samples| Unit::Seconds.show(per_byte.median() * 1e6);
        table.row([role.into(), show(&busy), show(&all.less(&busy)), show(&all)]);
    }
    format!(
        "\n{table}\nThere are too few cores for the whole pipeline, so it is predicted to run at \
         the rate of its slowest rank, which makes a second relay free. The relay was measured on a \
         core of its own, with its producer and consumer sharing the other; any wait for them \
         counts against it. Contention for memory among more cores is not predicted."
    )
}
