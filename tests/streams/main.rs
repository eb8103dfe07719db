//! Streams as a program sees them, over every link, through the harness of the runtime's tests.
#![cfg(unix)]

#[path = "../runtime/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the runtime's tests use all of it")]
mod harness;

/// Lists a module's cases for `mpirun`, and makes each a test on the hosts inside this process:
/// on one rank, where groups share workers, and on four, where they do not.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {
        pub(crate) const CASES: &[$crate::harness::Case] = &[$((stringify!($case), $case)),+];

        mod local {$(
            #[test]
            fn $case() {
                use $crate::harness::{Host, run_locally};
                run_locally(Host::LOCAL, &[1, 4], super::$case);
            }
        )+}
    };
}

mod actors;
mod elements;
mod failures;
mod graphs;
mod pressure;
mod routes;

use harness::{Setup, assert_says};
use imbrex::stream::{Channel, Form, Group, Plan, Results, Size, Stage};
use imbrex::{Result, Runtime};

#[global_allocator]
static HEAP: imbrex_kit::heap::Counting = imbrex_kit::heap::Counting;

/// A plan with a group of producers and a smaller one of consumers.
fn two_groups() -> (Plan, Group, Group) {
    let mut plan = Plan::new();
    let (from, to) = (plan.group("from", Size::Rest), plan.group("to", Size::Fraction(0.4)));
    (plan, from, to)
}

/// Runs `plan`, and shows its results to `check` on rank 0.
fn run(job: &Setup, plan: Plan, check: impl FnOnce(&Runtime, Results) -> Result<()>) -> Result<()> {
    let streams = plan.build()?;
    streams.register(job.builder()).drive(|rt| check(rt, streams.run(rt)?)).map(drop)
}

/// All that comes to this member, each with its source.
async fn drain<F: Form>(stage: &Stage, channel: Channel<F>) -> Result<Vec<(usize, F::Item)>> {
    let (mut input, mut all) = (stage.consumer(channel)?, Vec::new());
    while let Some(item) = input.recv().await? {
        all.push((input.source(), item));
    }
    Ok(all)
}

mod every_case_under_mpi {
    use crate::harness::{Case, run_under_mpi};
    use crate::{actors, elements, graphs, pressure, routes};

    const CASES: &[&[Case]] =
        &[actors::CASES, elements::CASES, graphs::CASES, pressure::CASES, routes::CASES];

    #[test]
    fn on_2_ranks() {
        run_under_mpi(2, true, &CASES.concat());
    }

    #[test]
    fn on_4_ranks_as_if_on_separate_nodes() {
        run_under_mpi(4, false, &CASES.concat());
    }
}
