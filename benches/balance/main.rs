//! How close the balancers come to a perfect share of the work, and what they cost when there is
//! nothing to gain. Ranks are in one process, with a core each.

#[allow(dead_code, reason = "the bench checks no memory")]
#[path = "../../examples/particles/cloud.rs"]
mod cloud;
#[allow(dead_code, reason = "the bench saves no grid")]
#[path = "../../examples/jacobi/grid.rs"]
mod grid;
mod jobs;
#[allow(dead_code, reason = "the bench has one size of grid")]
#[path = "../../examples/particles/physics.rs"]
mod physics;
#[path = "../../examples/jacobi/tile.rs"]
mod tile;

#[path = "../../examples/jacobi/simulation.rs"]
mod jacobi_simulation;
#[path = "../../examples/particles/simulation.rs"]
mod particles_simulation;
/// Each example knows its simulation by this name.
mod simulation {
    pub(crate) use crate::jacobi_simulation::{Block, Limits};
    pub(crate) use crate::particles_simulation::{Cell, Schedule};
}

use clap::{Parser, value_parser};
use cloud::Cloud;
use imbrex_kit::bench::{self, Plan, Rounds, Scores, Target, Unit};
use imbrex_kit::program;
use jobs::{Jacobi, Outcome, Particles};
use simulation::Schedule;

const BALANCERS: [&str; 3] = ["none", "greedy", "refine"];

type Comparison = fn(&Flags, &mut Scores);

const ALL: &[(&str, Comparison)] = &[
    ("drifting-cloud", drifting_cloud),
    ("even-particles", even_particles),
    ("even-jacobi", even_jacobi),
    ("slow-rank", slow_rank),
];

/// Times the `particles` and `jacobi` examples' actors under each balancer.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "balance", bin_name = "cargo bench --bench balance --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// How many ranks; each needs a core
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(2..=64))]
    ranks: u32,
    /// Steps between the syncs of `particles`
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u64).range(1..))]
    sync_every: u64,
}

impl Flags {
    /// On two ranks and for 200 steps, this is the example with no flags.
    fn particles(&self, steps: u64, even: bool) -> Particles {
        let Self { ref plan, ranks, sync_every } = *self;
        Particles {
            cloud: Cloud { particles: plan.sized(50_000, 500) * u64::from(ranks), even, side: 8 },
            schedule: Schedule { steps: plan.sized(steps, 6), sync_every },
            ranks: ranks as usize,
            slow_rank: false,
        }
    }
}

/// Adds a row for each balancer, which are the first contenders, against the threads that follow.
fn against_threads(name: &str, rounds: &Rounds<Outcome>, target: Target, scores: &mut Scores) {
    let threads = rounds.samples(BALANCERS.len(), |run| run.seconds);
    for (k, balancer) in BALANCERS.into_iter().enumerate() {
        let moves = rounds.samples(k, |run| run.migrations as f64).median();
        scores.ratio(
            &format!("{name}: {balancer}, {moves:.0} moves"),
            Unit::Seconds,
            &rounds.samples(k, |run| run.seconds),
            ("plain threads", &threads),
            if balancer == "none" { Target::None } else { target },
        );
    }
}

fn drifting_cloud(flags: &Flags, scores: &mut Scores) {
    let job = flags.particles(200, false);
    let contenders = [&BALANCERS[..], &["plain threads", "one rank"]].concat();
    let rounds = bench::interleave(flags.plan.repeats(5), &contenders, |&name| match name {
        "plain threads" => Ok(job.on_threads()),
        "one rank" => Particles { ranks: 1, ..job }.on_actors("none"),
        balancer => job.on_actors(balancer),
    });
    against_threads("Drifting cloud", &rounds, Target::AtMost(1.15), scores);
    let shared = rounds.samples(4, |run| run.seconds / job.ranks as f64);
    for (k, balancer) in BALANCERS.into_iter().enumerate() {
        scores.ratio(
            &format!("Drifting cloud: {balancer}"),
            Unit::Seconds,
            &rounds.samples(k, |run| run.seconds),
            (&format!("one rank ÷ {}", job.ranks), &shared),
            Target::None,
        );
    }
}

fn slow_rank(flags: &Flags, scores: &mut Scores) {
    let job = Particles { slow_rank: true, ..flags.particles(100, true) };
    let contenders = [&BALANCERS[..], &["plain threads"]].concat();
    let rounds = bench::interleave(flags.plan.repeats(5), &contenders, |&name| match name {
        "plain threads" => Ok(job.on_threads()),
        balancer => job.on_actors(balancer),
    });
    against_threads("One rank half as fast", &rounds, Target::None, scores);
}

/// Adds rows for `refine` against `none`, and for `none` against itself.
fn left_on(
    name: &str,
    flags: &Flags,
    scores: &mut Scores,
    run: impl Fn(&str) -> imbrex::Result<(Outcome, u64)>,
) {
    let contenders = ["refine", "none", "none"];
    let rounds = bench::interleave(flags.plan.repeats(15), &contenders, |balancer| run(balancer));
    let [on, off, again] = [0, 1, 2].map(|k| rounds.samples(k, |run| run.seconds));
    let moves = rounds.samples(0, |run| run.migrations as f64).median();
    let (unit, off) = (Unit::Seconds, ("none", &off));
    let measure = format!("{name}: refine, {moves:.0} moves");
    scores.ratio(&measure, unit, &on, off, Target::AtMost(1.02));
    scores.ratio(&format!("{name}: none (noise)"), unit, &again, off, Target::None);
}

fn even_particles(flags: &Flags, scores: &mut Scores) {
    let job = flags.particles(50, true);
    left_on("Even particles", flags, scores, |balancer| job.on_actors(balancer));
}

fn even_jacobi(flags: &Flags, scores: &mut Scores) {
    let (size, steps) = flags.plan.sized((2048, 300), (64, 60));
    let job = Jacobi { size, steps, sync_every: 20, ranks: flags.ranks as usize };
    let name = format!("Jacobi {size}, a sync every {} steps", job.sync_every);
    left_on(&name, flags, scores, |balancer| job.run(balancer));
}

fn main() {
    let flags: Flags = program::flags();
    let (ranks, cores) = (flags.ranks, bench::cores());
    let mut scores = Scores::default();
    for compare in flags.plan.choose(ALL) {
        compare(&flags, &mut scores);
    }
    flags.plan.heading(format_args!(
        "Load balancing, on {ranks} ranks in one process and {cores} cores of real hardware"
    ));
    program::line(format_args!(
        "{scores}\nPlain threads push the same particles with the same kernel, in shares that match \
         their speeds, and never exchange or wait.\nThe slow rank pushes each of its particles \
         twice. None against none is the least that this bench can tell apart."
    ));
    if cores < ranks as usize {
        program::line("There are fewer cores than ranks, so these figures say nothing of balance.");
    }
}
