//! What a message, an idle actor and the Jacobi kernel cost, each beside its baseline or target.

mod baselines;
#[path = "../common/mod.rs"]
mod common;
mod idle;
mod rally;

use common::{Contest, Timed, sized};
use criterion::Criterion;
use idle::{Cost, Idle};
use imbrex::{Error, Result};
use imbrex_kit::bench::{self, Scores, Target, Unit};
use imbrex_kit::{heap, jacobi, program};
use rally::Trip;
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use std::{env, mem};

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

impl Timed for Trip {
    fn seconds(&self) -> f64 {
        self.seconds
    }
}

impl Timed for Cost {
    fn seconds(&self) -> f64 {
        self.seconds
    }
}

fn one_worker(criterion: &mut Criterion, scores: &mut Scores) {
    let least = sized(500_000, 1000);
    let contest = Contest { group: "round-trip", name: "one-worker", contenders: 3, least };
    let Some(rounds) = contest.hold(criterion, |contender, trips| match contender {
        0 => rally::play(1, 1, trips),
        1 => baselines::tokio_bounded(trips),
        _ => baselines::tokio_unbounded(trips),
    }) else {
        return;
    };
    let [actors, bounded, unbounded] = [0, 1, 2].map(|k| rounds.samples(k, Timed::seconds));
    let tokio = if bounded.median() < unbounded.median() {
        ("tokio, bounded mpsc", &bounded)
    } else {
        ("tokio, unbounded mpsc", &unbounded)
    };
    scores.ratio("Round trip on one worker", Unit::Seconds, &actors, tokio, Target::AtMost(0.5));
    let most = rounds.results(0).iter().map(|trip| trip.allocations).fold(0.0, f64::max);
    scores.value("Allocations per round trip, worst run", Unit::Count, most, Target::AtMost(0.0));
}

fn two_cores(criterion: &mut Criterion, scores: &mut Scores) {
    for (name, between, ranks, workers) in
        [("two-workers", "two workers", 1, 2), ("two-ranks", "two in-process ranks", 2, 1)]
    {
        let least = sized(100_000, 1000);
        let contest = Contest { group: "round-trip", name, contenders: 2, least };
        let Some(rounds) = contest.hold(criterion, |contender, trips| match contender {
            0 => rally::play(ranks, workers, trips),
            _ => baselines::cache_line(trips),
        }) else {
            continue;
        };
        let [actors, floor] = [0, 1].map(|k| rounds.samples(k, Timed::seconds));
        let (measure, floor) = (format!("Round trip between {between}"), ("a cache line", &floor));
        scores.ratio(&measure, Unit::Seconds, &actors, floor, Target::None);
    }
}

/// In a process of its own, where no memory freed earlier can hide the growth.
fn idle_cost_afresh(idle: Idle, actors: u64) -> Result<Cost> {
    let child =
        Command::new(env::current_exe()?).args(bench::job_arguments(&(idle, actors))).output()?;
    serde_json::from_slice(&child.stdout).map_err(|_| {
        Error::new(format!("{}: {}", child.status, String::from_utf8_lossy(&child.stderr)))
    })
}

fn print_idle_cost((idle, actors): (Idle, usize)) -> Result<()> {
    program::line(serde_json::to_string(&idle::cost(idle, actors)?).map_err(Error::new)?);
    Ok(())
}

fn idle_actors(criterion: &mut Criterion, scores: &mut Scores) {
    for idle in Idle::ALL {
        let (name, least) = (format!("{idle:?}").to_lowercase(), sized(1_000_000, 10_000));
        let contest = Contest { group: "idle-actor", name: &name, contenders: 1, least };
        let Some(rounds) = contest.hold(criterion, |_, actors| idle_cost_afresh(idle, actors))
        else {
            continue;
        };
        let (target, measure) = (Target::AtMost(300.0), format!("Each of {least} {name} actors"));
        let heap = rounds.samples(0, |cost| cost.heap).median();
        scores.value(&format!("{measure}: heap"), Unit::Bytes, heap, target);
        let measure = format!("{measure}: resident");
        match rounds.samples(0, |cost| cost.resident.unwrap_or(f64::NAN)).median() {
            bytes if bytes.is_nan() => scores.skip(&measure, "needs Linux's /proc"),
            bytes => scores.value(&measure, Unit::Bytes, bytes, target),
        }
    }
}

fn kernel(criterion: &mut Criterion, scores: &mut Scores) {
    // Two grids of 268 MB each.
    let (rows, stride) = (sized(8192, 16), 4098);
    let mut grids = None;
    let contest = Contest { group: "kernel", name: "out-of-cache", contenders: 3, least: 4 };
    let Some(rounds) = contest.hold(criterion, |contender, sweeps| {
        let (old, new) = grids.get_or_insert_with(|| {
            let cells = (0..(rows + 2) * stride).map(|k| jacobi::initial(k / stride, k % stride));
            (Vec::from_iter(cells.clone()), Vec::from_iter(cells))
        });
        let began = Instant::now();
        for _ in 0..sweeps {
            let (from, to) = (&old[stride..][..rows * stride], &mut new[stride..][..rows * stride]);
            match contender {
                0 => _ = jacobi::relax(old, stride, 0, to, false),
                1 => to.copy_from_slice(from),
                _ => (to.chunks_mut(stride).zip(from.chunks(stride)))
                    .for_each(|(to, from)| black_box(to).copy_from_slice(from)),
            }
            mem::swap(black_box(&mut *old), new);
        }
        Ok(began.elapsed().as_secs_f64() / sweeps as f64)
    }) else {
        return;
    };
    let moved = (2 * rows * stride * size_of::<f64>()) as f64;
    let [kernel, whole, by_rows] = [0, 1, 2].map(|k| rounds.samples(k, |seconds| moved / seconds));
    // The C library may write a large copy past the cache, and a short one through it.
    for copy in [("one copy", &whole), ("a copy per row", &by_rows)] {
        let measure = "Jacobi kernel out of cache, read + written";
        scores.ratio(measure, Unit::BytesPerSecond, &kernel, copy, Target::AtLeast(0.85));
    }
}

fn main() {
    bench::run_if_asked(|job| print_idle_cost(job).unwrap_or_else(|error| program::fail(error)));
    let (mut criterion, mut scores) = (common::criterion(), Scores::default());
    for bench in [one_worker, two_cores, idle_actors, kernel] {
        bench(&mut criterion, &mut scores);
    }
    criterion.final_summary();
    if !scores.is_empty() {
        common::heading(&format!("Messaging, with {} cores", common::cores()));
        program::line(format_args!("{scores}\nAn actor's bytes are those beyond its own state."));
    }
}
