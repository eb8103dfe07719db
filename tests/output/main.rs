//! Output as a program sees it, through the harness of the runtime's tests.
#![cfg(unix)]

#[path = "../runtime/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the runtime's tests use all of it")]
mod harness;

/// Lists a module's cases for `mpirun`, and makes each a test on the [`rig::jobs`].
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {
        pub(crate) const CASES: &[$crate::harness::Case] = &[$((stringify!($case), $case)),+];

        mod local {$(
            #[test]
            fn $case() {
                $crate::rig::on_each($crate::rig::jobs(), super::$case);
            }
        )+}
    };
}

mod backlog;
mod failures;
mod fields;
mod mistakes;
mod particles;
mod python;
mod random;
mod restarts;
mod rig;
mod topology;

#[test]
fn every_case_under_mpi() {
    let program = harness::Program::new(|job| {
        let cases = [fields::CASES, particles::CASES, random::CASES, restarts::CASES];
        cases.concat().into_iter().try_for_each(|(name, case)| {
            println!("{name}");
            case(job)
        })
    });
    if let Some(job) = harness::Setup::mpi(2) {
        program.on(&job).deadline(rig::PATIENCE).run().assert_succeeded();
    }
}
