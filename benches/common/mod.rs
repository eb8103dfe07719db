//! Running a subject under Criterion, in turn with its baselines.

use criterion::{Criterion, SamplingMode};
use imbrex_kit::bench::{self, Rounds};
use imbrex_kit::program;
use std::time::Duration;

pub(crate) use imbrex_kit::bench::cores;

/// Ten samples after one to warm up, unless the command line says otherwise.
pub(crate) fn criterion() -> Criterion {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_micros(1))
        .measurement_time(Duration::from_secs(30))
        .nresamples(10_000)
        .configure_from_args();
    bench::refuse_settings();
    criterion
}

/// `real`, or `small` if the bench need only be seen to work.
pub(crate) fn sized<T>(real: T, small: T) -> T {
    if bench::is_smoke_run() { small } else { real }
}

/// What a contender measured in one run.
pub(crate) trait Timed {
    /// The time of one iteration, without start-up.
    fn seconds(&self) -> f64;
}

impl Timed for f64 {
    fn seconds(&self) -> f64 {
        *self
    }
}

/// One Criterion benchmark.
pub(crate) struct Contest<'a> {
    pub(crate) group: &'a str,
    pub(crate) name: &'a str,
    /// How many take turns. The first is the subject, whose times Criterion is given.
    pub(crate) contenders: usize,
    /// No run is shorter than this many iterations, so that it reaches a steady state.
    pub(crate) least: u64,
}

impl Contest<'_> {
    /// Calls `run(contender, iterations)` for every contender in each of Criterion's samples.
    /// Returns `None` if the benchmark was filtered out or only listed.
    pub(crate) fn hold<T: Timed>(
        self,
        criterion: &mut Criterion,
        mut run: impl FnMut(usize, u64) -> imbrex::Result<T>,
    ) -> Option<Rounds<T>> {
        let Self { group, name, contenders, least } = self;
        let fail = |error| program::fail(format_args!("{group}/{name}: {error}"));
        let mut rounds = Rounds::new(contenders);
        let mut sample = |iterations: u64| {
            rounds.play(|contender| run(contender, iterations.max(least)).unwrap_or_else(fail));
            let seconds = rounds.results(0)[rounds.played() - 1].seconds();
            Duration::from_secs_f64(seconds * iterations as f64)
        };
        criterion
            .benchmark_group(group)
            .sampling_mode(SamplingMode::Flat)
            .bench_function(name, |bencher| bencher.iter_custom(&mut sample));
        (rounds.played() > 0).then_some(rounds)
    }
}

/// Prints a title for the tables that follow.
pub(crate) fn heading(title: &str) {
    let caveat = sized("", " (smoke run: the sizes are tiny, and the figures mean nothing)");
    program::line(format_args!("\n## {title}{caveat}\n"));
}
