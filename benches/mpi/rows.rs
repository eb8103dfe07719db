//! The comparisons. To add one, write a function and name it in `ALL`.

use crate::launch::{Launcher, Link, Run};
use crate::{tasks, updates};
use imbrex_kit::bench::Target::{self, AtLeast, AtMost};
use imbrex_kit::bench::{Samples, Scores, Unit};

type Comparison = fn(&Launcher, &mut Scores);

pub(crate) const ALL: &[(&str, Comparison)] = &[
    ("jacobi-4096-shaped", shaped_jacobi),
    ("jacobi-2048", |mpi, scores| jacobi(mpi, scores, 2048, 4, 400, AtMost(1.05), AtMost(1.2))),
    ("jacobi-256", |mpi, scores| jacobi(mpi, scores, 256, 8, 20_000, AtMost(3.0), Target::None)),
    ("pingpong-8B", |mpi, scores| pingpong(mpi, scores, 8, 500_000, AtMost(1.0))),
    ("pingpong-1MiB", |mpi, scores| pingpong(mpi, scores, 1 << 20, 2000, AtMost(1.1))),
    ("updates-memory", |mpi, scores| updates::compare(mpi, scores, Link::Memory)),
    ("updates-tcp", |mpi, scores| updates::compare(mpi, scores, Link::Tcp)),
    ("metg", tasks::compare),
];

fn actors(size: u64, blocks: u64, steps: u64) -> String {
    format!("jacobi --size {size} --blocks {blocks} --steps {steps}")
}

fn plain(size: u64, exchange: &str, steps: u64) -> String {
    format!("jacobi_mpi --size {size} --exchange {exchange} --steps {steps}")
}

fn step(run: &Run) -> f64 {
    run.number("seconds") / run.number("steps")
}

fn shaped_jacobi(mpi: &Launcher, scores: &mut Scores) {
    let (size, steps) = (4096, mpi.length(100));
    if let Err(why) = (Link::Shaped { megabits: 100.0 }).try_out() {
        return scores.skip(&format!("Jacobi {size}, shaped TCP"), &why);
    }
    let megabits = balanced_rate(mpi, size, steps.div_ceil(2));
    let link = Link::Shaped { megabits };
    let [sixteen, many, blocking, nonblocking, free] = mpi
        .interleave([
            (link, actors(size, 4, steps)),
            (link, actors(size, 16, steps)),
            (link, plain(size, "blocking", steps)),
            (link, plain(size, "nonblocking", steps)),
            (Link::Memory, plain(size, "blocking", steps)),
        ])
        .map(|runs| runs.samples(step));
    for (count, subject) in [(16, &sixteen), (256, &many)] {
        let measure = format!("Jacobi {size}, shaped TCP, {count} actors");
        scores.speedup(&measure, subject, ("blocking", &blocking), AtLeast(1.7));
        scores.speedup(&measure, subject, ("nonblocking", &nonblocking), AtLeast(1.0));
    }
    // This is 2 if the calibration held, and no overlap can gain more than it.
    let measure = format!("Blocking MPI at {megabits:.1} Mbit/s: time");
    scores.ratio(&measure, Unit::Seconds, &blocking, ("shared memory", &free), Target::None);
}

/// The rate in Mbit/s at which a step's halos take as long as its computing.
fn balanced_rate(mpi: &Launcher, size: u64, steps: u64) -> f64 {
    let blocking = |link| (link, plain(size, "blocking", steps));
    let mpi = Launcher { repeats: mpi.repeats.min(3), ..mpi.clone() };
    let [free] = mpi.interleave([blocking(Link::Memory)]).map(|runs| runs.samples(step).median());
    let guess = (size * 64) as f64 / 1e6 / free;
    // Packet headers and the shaper's burst put the guess off. A link four times as slow shows by
    // how much, and is little disturbed by changes in the time of computing.
    let slow = guess / 4.0;
    let [free, slowed] = mpi
        .interleave([blocking(Link::Memory), blocking(Link::Shaped { megabits: slow })])
        .map(|runs| runs.samples(step));
    slow * (slowed.over(&free).median() - 1.0).max(1.0)
}

fn jacobi(
    mpi: &Launcher,
    scores: &mut Scores,
    size: u64,
    blocks: u64,
    steps: u64,
    time: Target,
    memory: Target,
) {
    let steps = mpi.length(steps);
    let programs = [
        actors(size, blocks, steps),
        plain(size, "blocking", steps),
        plain(size, "nonblocking", steps),
    ];
    let runs = mpi.interleave(programs.map(|program| (Link::Memory, program)));
    let mut row = |what, unit, quantity: fn(&Run) -> f64, target| {
        let [subject, blocking, nonblocking] = runs.each_ref().map(|runs| runs.samples(quantity));
        let measure = format!("Jacobi {size}, shared memory, {} actors: {what}", blocks * blocks);
        let best = lower(("blocking", &blocking), ("nonblocking", &nonblocking));
        scores.ratio(&measure, unit, &subject, best, target);
    };
    row("time", Unit::Seconds, step, time);
    row("peak memory", Unit::Bytes, Run::peak_bytes, memory);
}

fn lower<'a>(a: (&'a str, &'a Samples), b: (&'a str, &'a Samples)) -> (&'a str, &'a Samples) {
    if a.1.median() <= b.1.median() { a } else { b }
}

fn pingpong(mpi: &Launcher, scores: &mut Scores, bytes: u64, rounds: u64, target: Target) {
    let flags = format!("--bytes {bytes} --rounds {}", mpi.length(rounds));
    let [subject, raw] = mpi
        .interleave(
            ["pingpong", "pingpong_mpi"].map(|name| (Link::Memory, format!("{name} {flags}"))),
        )
        .map(|runs| runs.samples(|run| run.number("round_trip_us") / 1e6));
    let measure = format!("Round trip of {bytes} B, shared memory: time");
    scores.ratio(&measure, Unit::Seconds, &subject, ("raw MPI", &raw), target);
}
