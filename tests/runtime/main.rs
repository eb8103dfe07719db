//! The runtime as a program sees it, over every link.
//!
//! A *case* is a function of a [`harness::Setup`], listed in its module's `cases!`. It runs on
//! every host, rank count and layout. A job that must fail goes through [`harness::fails`], and one
//! that needs a process to itself is a [`harness::Program`].
#![cfg(unix)]

#[macro_use]
mod harness;

mod arrays;
mod calls;
mod driver;
mod failures;
mod faults;
mod floods;
mod live;
#[cfg(target_os = "linux")]
mod machine;
mod mistakes;
mod moving;
mod order;
mod outside;
mod pace;
mod ports;
mod processes;
mod reductions;
mod spmd;
mod spread;
mod steps;
#[cfg(feature = "tokio")]
mod tokio_bridge;
mod watch;

/// What each `mpirun` goes through.
const CASES: &[&[harness::Case]] = &[
    arrays::CASES,
    calls::CASES,
    driver::CASES,
    faults::CASES,
    floods::CASES,
    moving::checkpoints::CASES,
    moving::faults::CASES,
    moving::meshes::CASES,
    moving::migration::CASES,
    moving::tiers::CASES,
    order::CASES,
    outside::CASES,
    pace::CASES,
    ports::CASES,
    reductions::CASES,
    spmd::CASES,
    spread::CASES,
    steps::CASES,
    #[cfg(feature = "tokio")]
    tokio_bridge::CASES,
    watch::CASES,
];

mod every_case_under_mpi {
    use crate::{CASES, harness::run_under_mpi};

    #[test]
    fn on_1_rank() {
        run_under_mpi(1, true, &CASES.concat());
    }

    #[test]
    fn on_2_ranks() {
        run_under_mpi(2, true, &CASES.concat());
    }

    #[test]
    fn on_3_ranks_as_if_on_separate_nodes() {
        run_under_mpi(3, false, &CASES.concat());
    }

    #[test]
    fn on_5_ranks() {
        run_under_mpi(5, true, &CASES.concat());
    }
}
